"""Three builds of the exported project. Each is made once, however many processes the tests run in."""

import fcntl
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import gpuforest as gf
from tests.needs import need

CHECKOUT = Path(__file__).parents[2]
SANITIZERS = "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
DRIVER = f"""
enable_language(C)
add_executable(driver "{Path(__file__).with_name("driver.c")}")
target_compile_options(driver PRIVATE -std=c99 -Wall -Wextra -Wpedantic -Werror)
target_link_libraries(driver PRIVATE gpuforest::gpuforest)
"""


def example(language):
    (text,) = re.findall(rf"```{language}\n(.*?)```", (CHECKOUT / "docs/robots.md").read_text("utf-8"), re.S)
    return text


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """With `as_part`, the project is built inside the manual's example, along with driver.c."""
    need(shutil.which("cmake") and shutil.which("g++"), "CMake or g++ is not installed")
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if os.environ.get("PYTEST_XDIST_WORKER") else shared

    def make(folder, options, as_part):
        gf.export_model(gf.load(CHECKOUT / "tests/formats/1/forest.model", "numpy"), folder / "labelling")
        (folder / "CMakeLists.txt").write_text(example("cmake") + DRIVER)
        (folder / "count_classes.cpp").write_text(example("cpp"))
        source = folder if as_part else folder / "labelling"
        for words in (["-S", source, "-B", folder / "build", *options], ["--build", folder / "build"]):
            done = subprocess.run(["cmake", *words], capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr

    def built(name, *options, as_part=True):
        folder = shared / f"exported-{name}"
        with open(shared / f"exported-{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / "finished").exists():
                make(folder, options, as_part)
                (folder / "finished").touch()
        return folder / "build"

    return built


@pytest.fixture(scope="session")
def native(build):
    """The flags are those of a careless parent project, which must change no label."""
    flags = "-Werror -Wall -Wextra -ffast-math -ffp-contract=fast"
    return build("native", f"-DCMAKE_CXX_FLAGS={flags}", "-DGPUFOREST_BUILD_PROGRAM=ON")


@pytest.fixture(scope="session")
def sanitized(build):
    flags = f"-DCMAKE_CXX_FLAGS=-Werror {SANITIZERS} -D_GLIBCXX_ASSERTIONS", f"-DCMAKE_C_FLAGS={SANITIZERS}"
    return build("sanitized", *flags, "-DGPUFOREST_BUILD_PROGRAM=ON", "-DGPUFOREST_OPTIMISATION=-O0")


@pytest.fixture
def label_program(request, build):
    """The words that start the program `label`."""
    if request.param in ("native", "sanitized"):
        return [request.getfixturevalue(request.param) / "labelling" / "label"]
    if platform.machine() != "x86_64":
        pytest.skip("other processors are emulated only from x86-64")
    need(shutil.which("qemu-aarch64"), "qemu-user is not installed")
    if request.param != "aarch64":
        return ["qemu-x86_64", "-cpu", "qemu64", request.getfixturevalue("native") / "labelling" / "label"]
    need(shutil.which("aarch64-linux-gnu-g++"), "g++-aarch64-linux-gnu is not installed")
    cross = "-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++"
    folder = build("aarch64", *cross, "-DCMAKE_CXX_FLAGS=-Werror", as_part=False)
    return ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", folder / "label"]
