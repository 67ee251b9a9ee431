"""Runs `checks.py` against real rclpy, which lives in an environment and a network of its own."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import gpuforest as gf
from gpuforest.streams.sources.topic import LARGE_BUFFERS
from tests.labelling.tabletops import FOCAL_PX, pile, render, table_model
from tests.needs import need
from tests.streams.bodies import body_files

CHECKOUT = Path(__file__).parents[2]


def test_with_real_rclpy(tmp_path, tmp_path_factory):
    need(
        (platform.system(), platform.machine()) == ("Linux", "x86_64"), "the ROS wheels are for x86-64 Linux"
    )
    need(shutil.which("unshare") and shutil.which("ip"), "unshare or ip is not installed")
    isolated = subprocess.run(["unshare", "--map-root-user", "--net", "--mount", "true"], check=False)
    need(isolated.returncode == 0, "this system does not let a user make a private network")

    depth = render(*pile(0))[0]
    table_model().save(tmp_path / "table.gpuforest")
    np.savez(tmp_path / "table.npz", depth=depth, labels=table_model().predict(depth, FOCAL_PX))
    masks = np.arange(4)[:, None, None] % 2 * np.ones((24, 32), np.uint8)
    colour = np.eye(3, dtype=np.uint8)[2 * masks] * 200  # class 0 is red and class 1 is blue
    data = gf.Dataset.from_arrays(np.full(masks.shape, 1000), masks, focal=30, colour=colour)
    for name, features in ("both", "depth,colour"), ("colour", "colour"):
        gf.RandomForest(1, 4, features=features, device="cpu").fit(data).save(tmp_path / f"{name}.gpuforest")
    body_model, body_folder = body_files(tmp_path_factory.getbasetemp())
    shutil.copy(body_model, tmp_path / "body.gpuforest")
    shutil.copytree(body_folder, tmp_path / "body")

    checks = (
        "python",
        "-m",
        "pytest",
        "tests/ros2/checks.py",
        "--quiet",
        "--tb=short",
        "-p",
        "no:cacheprovider",
    )
    outcome = subprocess.run(
        [CHECKOUT / "scripts/with-ros", *checks, "--basetemp", tmp_path / "checks"],
        cwd=CHECKOUT,
        env=os.environ | {"GPUFOREST_ROS_FILES": str(tmp_path), "FASTDDS_BUILTIN_TRANSPORTS": LARGE_BUFFERS},
        capture_output=True,
        text=True,
        timeout=900,
        check=False,
    )
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr


def test_without_ros_the_way_to_get_it_is_given(command, forest_file, shapes_folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    command("label", forest_file, "ros2:/depth", "--json").assert_refused("rclpy", "setup.bash")
    command("label", forest_file, shapes_folder, "--publish").assert_refused("setup.bash")
