"""scripts/check-gpu runs on a machine where nothing can be installed."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
EXTRAS = (
    *("bvhio", "OpenEXR", "h5py", "imagecodecs", "pycocotools", "pypcd4", "rvl", "tifffile", "trimesh"),
    *(
        "rosbags",
        "pyrealsense2",
        "dask",
        "distributed",
        "starlette",
        "uvicorn",
        "rerun",
        "httpx",
        "playwright",
    ),
)


def test_it_finds_every_test_that_needs_a_card_with_no_extra_installed(request):
    """It is held to the tests of this run. `new_cuda` fails any test that uses a card without the mark."""
    arguments = runpy.run_path(CHECKOUT / "scripts" / "check-gpu")["CARD_TESTS"]
    script = f"import sys, pytest; sys.modules.update(dict.fromkeys({EXTRAS})); sys.exit(pytest.main())"
    done = subprocess.run(
        [sys.executable, "-c", script, "--collect-only", "-q", "-p", "no:cacheprovider", *arguments],
        cwd=CHECKOUT,
        env=os.environ | {"GPUFOREST_GPU": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    found = {line for line in done.stdout.splitlines() if "::" in line}
    marked = {item.nodeid for item in request.session.items if item.get_closest_marker("on_card")}
    assert len(found) > 200
    assert not marked - found
