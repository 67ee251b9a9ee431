"""The command's time from start to exit, with a warm compile cache."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from deep_forest import FOCAL_PX, deep_forest
from PIL import Image
from timing import median_seconds

from gpuforest.core.tables import format_table


def _run(*args: object) -> None:
    settings = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode
    command = sys.executable, "-m", "gpuforest", *map(str, args)
    subprocess.run(command, check=True, capture_output=True, env=settings)


def table(work: Path, threads: int, repeats: int) -> str:
    model, frames, *_ = deep_forest(threads, "cpu")
    model.save(model_file := work / "deep.gpuforest")
    Image.fromarray(frames[0]).save(frame_file := work / "frame.png")
    label = "label", model_file, frame_file, "-o", work / "labels", "--focal", FOCAL_PX
    works = {"--help": partial(_run, "--help"), "label, one 640×480 frame": partial(_run, *label)}
    rows = zip(works, median_seconds(list(works.values()), 2 * repeats + 1), strict=True)
    return format_table([["", "seconds"], *([name, f"{seconds:.2f}"] for name, seconds in rows)])
