"""The package works away from its checkout. Dependencies are borrowed from the tests' own environment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gpuforest as gf

CHECKOUT = Path(__file__).parents[1]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def source(tmp_path):
    """A copy of the working tree, so that changes are tested before they are committed."""
    ignored = shutil.ignore_patterns(".git", ".venv*", ".*_cache", "__pycache__", "demo", "dist", "tests")
    return shutil.copytree(CHECKOUT, tmp_path / "source", ignore=ignored)


def wheel(source):
    run(sys.executable, "-m", "build", "--no-isolation", source)  # builds the wheel from the source archive
    return next((source / "dist").glob("*.whl"))


def git_url(source):
    git = [
        "git",
        "-C",
        source,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
        "-c",
        "commit.gpgsign=false",
    ]
    for step in (["init"], ["add", "."], ["commit", "-m", "test"]):
        run(*git, *step)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_trains_and_labels(package, source, shapes_folder, tmp_path):
    site = tmp_path / "site"
    flags = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]
    run(sys.executable, "-m", "pip", "install", *flags, "--target", site, package(source))
    shutil.rmtree(source)
    plain = "--device", "numpy"  # a fresh copy would compile every kernel again, and once shows that it can
    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    run(
        site / "bin" / "gpuforest",
        "train",
        shapes_folder,
        "-o",
        "m",
        "--trees",
        1,
        "--pixels",
        100,
        *plain,
        **away,
    )
    run(
        site / "bin" / "gpuforest",
        "label",
        "m",
        shapes_folder,
        "-o",
        "out",
        *(plain if package is git_url else ()),
        **away,
    )
    assert len(list((tmp_path / "out").glob("*_label.png"))) == 12
    run(site / "bin" / "gpuforest", "export", "m", "-o", "installed", **away)
    gf.export_model(gf.load(tmp_path / "m"), tmp_path / "checkout")
    assert files_in(tmp_path / "installed") == files_in(tmp_path / "checkout")
    assert files_in(site / "gpuforest/paint/page") == files_in(CHECKOUT / "gpuforest/paint/page") != {}
    run(
        site / "bin" / "gpuforest",
        "track",
        shapes_folder,
        "--joints",
        "people.csv",
        "--frames",
        1,
        *plain,
        **away,
    )
    script = "from gpuforest.backends.cuda.sources import *; print(KERNEL_FOLDER, kernel_source('respond'))"
    found = run(sys.executable, "-c", script, **away)
    assert found.startswith(str(site / "gpuforest" / "kernels"))
    assert "struct Pixel" in found
    assert sorted(path.name for path in site.iterdir() if path.suffix != ".dist-info") == ["bin", "gpuforest"]
