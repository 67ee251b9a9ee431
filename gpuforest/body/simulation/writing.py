"""Simulated frames on disk, as an ordinary dataset with a `joints.csv`."""

import io
import json
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from gpuforest.base import checks
from gpuforest.base.errors import InputError
from gpuforest.base.files import check_writable, write_atomically
from gpuforest.base.limits import MAX_THREADS
from gpuforest.base.parallel import Result, blocks_of, map_ahead
from gpuforest.body import joint_files
from gpuforest.body.parts import JOINT_NAMES, PART_NAMES, PART_PAIRS
from gpuforest.body.simulation.simulator import Simulator, SimulatorSettings
from gpuforest.data import description
from gpuforest.data.classes import Declared
from gpuforest.data.dataset import Dataset
from gpuforest.data.depth import MILLIMETRE
from gpuforest.data.folders import SIMULATED_STORE
from gpuforest.data.frames import Frame
from gpuforest.data.reading import read_store
from gpuforest.data.storefile import write_store
from gpuforest.training import cluster

#: Says that a folder's frames are simulated, and with which settings.
RECORD_NAME = "simulation.json"
MOST_FRAMES = 1_000_000  # names have six digits, so that they sort in order
_TASK_FRAMES = 100
_FRAME_FILE = re.compile(r"\d{6}_(depth|label)\.png")
_OTHER_FILES = (description.FILE_NAME, joint_files.FILE_NAME, RECORD_NAME, SIMULATED_STORE)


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
            "give another folder, or replace them with `overwrite=True`"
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


@dataclass(frozen=True)
class _FrameRecord:
    name: str
    focal_px: float
    joint_rows: str
    arrays: tuple[np.ndarray, np.ndarray] | None  # depth and parts, unless they went into files


def _make(simulator: Simulator, folder: Path | None, index: int) -> _FrameRecord:
    name = f"{index:06d}"
    frame = simulator.frame(index)
    if folder:
        mask = Image.fromarray(frame.parts)
        mask.putpalette(b"".join(map(bytes, simulator.class_colours)).ljust(3 * 256, b"\0"))
        _write_png(folder / f"{name}_depth.png", Image.fromarray(frame.depth_mm))
        _write_png(folder / f"{name}_label.png", mask)
    joints = zip(JOINT_NAMES, frame.joints_m.tolist(), frame.visible.tolist(), strict=True)
    rows = [f"{name},{joint},{x:.4f},{y:.4f},{z:.4f},{seen:d}\n" for joint, (x, y, z), seen in joints]
    return _FrameRecord(
        name, frame.focal_px, "".join(rows), None if folder else (frame.depth_mm, frame.parts)
    )


def _make_on_worker(simulator: Simulator, folder: Path | None, indices: range) -> list[_FrameRecord]:
    if folder and not (folder / RECORD_NAME).is_file():
        raise InputError(f"a worker cannot see {folder}; give a folder that every worker shares")
    return [_make(simulator, folder, index) for index in indices]


@dataclass(frozen=True)
class _StreamedDataset(Dataset):
    """A dataset whose frames can be read only once, as the simulator makes them."""

    count: int = 0
    made: Iterable[_FrameRecord] = ()

    def __len__(self) -> int:
        return self.count

    @property
    def names(self) -> list[str]:
        return [""] * self.count

    def map(
        self, work: Callable[[Frame], Result], resolution_m: float, threads: int | None
    ) -> Iterator[Result]:
        for each in self.made:
            one = Dataset.from_arrays(*each.arrays or (), each.focal_px)  # type: ignore[call-arg]
            yield work(one.frame(0, resolution_m))


def write_dataset(
    settings: SimulatorSettings,
    folder: str | os.PathLike[str],
    n_frames: int,
    threads: int | None = None,
    on_frame: Callable[[int], None] | None = None,
    *,
    overwrite: bool = False,
    store: bool = False,
    client: Any = None,
) -> Simulator:
    """Writes frames 0 to `n_frames` − 1, calling `on_frame` with the number done. Returns their simulator.

    The folder must be new, empty, or the result of the same call. With `overwrite` it may hold any earlier
    simulation, which is removed. Files that the simulator did not write are never touched. With `store`, the
    frames go into one frame store and not into PNG files. `client` is a Dask Client or a scheduler's address.
    """
    folder = Path(folder)
    n_frames = checks.whole_number("n_frames", n_frames, 1, MOST_FRAMES)
    threads = None if threads is None else checks.whole_number("threads", threads, 1, MAX_THREADS)
    check_writable(folder / RECORD_NAME)
    simulator = Simulator(settings)
    files_in = None if store else folder.resolve()
    record = simulator.describe() | {"frames": n_frames}
    focal_px: dict[str, float] = {}

    def noted(made: Iterable[_FrameRecord]) -> Iterator[_FrameRecord]:
        with (folder / joint_files.FILE_NAME).open("w", encoding="utf-8", newline="") as joints_file:
            joints_file.write(",".join((*joint_files.COLUMNS, "visible")) + "\n")
            for each in made:
                focal_px[each.name] = each.focal_px
                joints_file.write(each.joint_rows)
                if on_frame:
                    on_frame(len(focal_px))
                yield each

    with cluster.connected(client) as opened:
        _clear(folder, record, overwrite)
        write_atomically(folder / RECORD_NAME, json.dumps({"settings": record}, indent=1).encode() + b"\n")
        # Until the last frame is there, the description is one that `open_dataset` refuses.
        write_atomically(folder / description.FILE_NAME, b'"an unfinished simulation: run it again"\n')
        made: Iterable[_FrameRecord] = map_ahead(
            partial(_make, simulator, files_in), range(n_frames), threads
        )
        if opened:
            blocks = blocks_of(range(n_frames), _TASK_FRAMES)
            work = partial(_make_on_worker, simulator, files_in)
            made = chain.from_iterable(cluster.in_order(opened, work, blocks))
        if store:
            data = _StreamedDataset(
                str(folder), (), _describe(simulator, {}), count=n_frames, made=noted(made)
            )
            write_store(folder / SIMULATED_STORE, read_store(data, MILLIMETRE, scratch=folder), None)
            (folder / description.FILE_NAME).unlink()
        else:
            deque(noted(made), maxlen=0)
            write_atomically(
                folder / description.FILE_NAME, _describe(simulator, focal_px).to_json().encode()
            )
    return simulator
