"""Simulated frames on disk, as an ordinary dataset with a `joints.csv`."""

import io
import json
import os
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from gpuforest import checks
from gpuforest.body import joint_files
from gpuforest.body.parts import JOINT_NAMES, PART_NAMES, PART_PAIRS
from gpuforest.body.simulator import Simulator, SimulatorSettings
from gpuforest.data import description
from gpuforest.data.classes import Declared
from gpuforest.errors import InputError
from gpuforest.files import check_writable, write_atomically
from gpuforest.parallel import map_ahead

#: Says that a folder's frames are simulated, and with which settings.
RECORD_NAME = "simulation.json"
MOST_FRAMES = 1_000_000  # names have six digits, so that they sort in order
_MOST_THREADS = 1024
_FRAME_FILE = re.compile(r"\d{6}_(depth|label)\.png")
_OTHER_FILES = (description.FILE_NAME, joint_files.FILE_NAME, RECORD_NAME)


def _recorded_settings(folder: Path) -> object:
    try:
        return json.loads((folder / RECORD_NAME).read_bytes())["settings"]
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _clear(folder: Path, record: dict[str, object], overwrite: bool) -> None:
    """Empties `folder` of an earlier simulation, and refuses one that holds anything else."""
    names = [name for name in os.listdir(folder) if name[0] != "."] if folder.is_dir() else []
    if not names:
        return
    earlier = _recorded_settings(folder)
    foreign = [name for name in names if not (_FRAME_FILE.fullmatch(name) or name in _OTHER_FILES)]
    if foreign or earlier is None:
        raise InputError(
            f"{folder} holds {min(foreign or names)}, which the simulator did not write; "
            "give a new or empty folder"
        )
    if earlier != record and not overwrite:
        raise InputError(
            f"{folder} holds frames simulated with other settings ({json.dumps(earlier)}); "
            "give another folder, or replace them with --overwrite"
        )
    # The record goes last, so that an interrupted run leaves a folder that is still known as ours.
    for name in sorted(names, key=lambda name: name == RECORD_NAME):
        (folder / name).unlink()


def _write_png(path: Path, image: Image.Image) -> None:
    content = io.BytesIO()
    image.save(content, "PNG", compress_level=3)
    write_atomically(path, content.getvalue())


def _describe(simulator: Simulator, focal_px: dict[str, float]) -> description.Description:
    classes = zip(simulator.class_names, simulator.class_colours, strict=True)
    return description.Description(
        tuple(Declared(name, value, f"#{bytes(rgb).hex()}") for value, (name, rgb) in enumerate(classes)),
        tuple((PART_NAMES[left], PART_NAMES[right]) for left, right in PART_PAIRS),
        frame_focal_px=focal_px,
    )


def write_dataset(
    settings: SimulatorSettings,
    folder: str | os.PathLike[str],
    n_frames: int,
    threads: int | None = None,
    on_frame: Callable[[int], None] | None = None,
    *,
    overwrite: bool = False,
) -> Simulator:
    """Writes frames 0 to `n_frames` − 1, calling `on_frame` with the number done. Returns their simulator.

    The folder must be new, empty, or the result of the same call. With `overwrite` it may hold any earlier
    simulation, which is removed. Files that the simulator did not write are never touched.
    """
    folder = Path(folder)
    n_frames = checks.whole_number("frames", n_frames, 1, MOST_FRAMES)
    threads = None if threads is None else checks.whole_number("threads", threads, 1, _MOST_THREADS)
    check_writable(folder / RECORD_NAME)
    simulator = Simulator(settings)
    record = simulator.describe() | {"frames": n_frames}
    _clear(folder, record, overwrite)
    write_atomically(folder / RECORD_NAME, json.dumps({"settings": record}, indent=1).encode() + b"\n")
    palette = np.zeros((256, 3), np.uint8)
    palette[: len(simulator.class_colours)] = simulator.class_colours

    def write_frame(index: int) -> tuple[str, float, str]:
        name, frame = f"{index:06d}", simulator.frame(index)
        mask = Image.fromarray(frame.parts)
        mask.putpalette(palette.tobytes())
        _write_png(folder / f"{name}_depth.png", Image.fromarray(frame.depth_mm))
        _write_png(folder / f"{name}_label.png", mask)
        joints = zip(JOINT_NAMES, frame.joints_m.tolist(), frame.visible.tolist(), strict=True)
        rows = [f"{name},{joint},{x:.4f},{y:.4f},{z:.4f},{seen:d}\n" for joint, (x, y, z), seen in joints]
        return name, frame.focal_px, "".join(rows)

    focal_px: dict[str, float] = {}
    # Until the last frame is there, the description is one that `open_dataset` refuses.
    write_atomically(folder / description.FILE_NAME, b'"an unfinished simulation: run it again"\n')
    with (folder / joint_files.FILE_NAME).open("w", encoding="utf-8", newline="") as joints_file:
        joints_file.write(",".join((*joint_files.COLUMNS, "visible")) + "\n")
        for name, focal, rows in map_ahead(write_frame, range(n_frames), threads):
            focal_px[name] = focal
            joints_file.write(rows)
            if on_frame:
                on_frame(len(focal_px))
    write_atomically(folder / description.FILE_NAME, _describe(simulator, focal_px).to_json().encode())
    return simulator
