"""Simulated frames on disk, as an ordinary dataset with a `joints.csv`."""

import json
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.body import joint_files
from gpuforest.body.parts import JOINT_NAMES, PART_NAMES, PART_PAIRS
from gpuforest.body.simulation.folder import (
    MOST_FRAMES,
    PLACEHOLDER,
    RECORD_NAME,
    TEXT,
    Record,
    kind_of,
    replacing,
)
from gpuforest.body.simulator import Simulator, SimulatorSettings
from gpuforest.core import checks
from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError
from gpuforest.core.frame import Frame
from gpuforest.core.parallel import Result, blocks_of, check_threads, map_ahead
from gpuforest.core.writer import Writer
from gpuforest.data.cameras.intrinsics import KINECT
from gpuforest.data.canonical import CanonicalFrame
from gpuforest.data.dataset import Dataset
from gpuforest.data.depth.units import MILLIMETRE
from gpuforest.data.layouts import description
from gpuforest.data.layouts.folders import SIMULATED_STORE
from gpuforest.data.masks.classes import Declared
from gpuforest.data.opening import files_read
from gpuforest.data.reading import read_store
from gpuforest.data.store.file import write_store
from gpuforest.data.writing import DatasetWriter, class_keys
from gpuforest.training import cluster

_TASK_FRAMES = 100


def _write_sealed(record: Record, path: Path, content: bytes) -> None:
    Writer(overwrite=True).write(path, content, kind_of(path.name, record))


def _writer(folder: Path, record: Record) -> DatasetWriter:
    return DatasetWriter(folder, partial(_write_sealed, record), compression=3)


def _describe(simulator: Simulator) -> description.Description:
    classes = zip(simulator.class_names, simulator.class_colours, strict=True)
    return description.Description(
        tuple(Declared(name, value, f"#{bytes(rgb).hex()}") for value, (name, rgb) in enumerate(classes)),
        tuple((PART_NAMES[left], PART_NAMES[right]) for left, right in PART_PAIRS),
    )


@dataclass(frozen=True)
class _FrameRecord:
    name: str
    focal_px: float
    joint_rows: str
    arrays: tuple[np.ndarray, np.ndarray] | None  # depth and parts, unless they went into files


def _joint_rows(start: str, joints_m: np.ndarray, visible: np.ndarray) -> str:
    joints = zip(JOINT_NAMES, joints_m.tolist(), visible.tolist(), strict=True)
    return "".join(f"{start},{joint},{x:.4f},{y:.4f},{z:.4f},{seen:d}\n" for joint, (x, y, z), seen in joints)


def _make(simulator: Simulator, folder: Path | None, record: Record, index: int) -> _FrameRecord:
    name = f"{index:06d}"
    frame = simulator.frame(index)
    if folder:
        writer = _writer(folder, record)
        palette = np.zeros((256, 3), np.uint8)
        palette[: len(simulator.class_colours)] = simulator.class_colours
        writer.write_mask(writer.write_frame(name, Frame(frame.depth_mm)), frame.parts, palette)
    if frame.people is None:
        rows = _joint_rows(name, frame.joints_m, frame.visible)
    else:
        people = enumerate(zip(frame.joints_m, frame.visible, strict=True), 1)
        rows = "".join(_joint_rows(f"{name},{number}", *person) for number, person in people)
    return _FrameRecord(name, frame.focal_px, rows, None if folder else (frame.depth_mm, frame.parts))


def _make_on_worker(
    simulator: Simulator, folder: Path | None, record: Record, indices: range
) -> list[_FrameRecord]:
    if folder and not (folder / RECORD_NAME).is_file():
        raise InputError(f"a worker cannot see {folder}; give a folder that every worker shares")
    return [_make(simulator, folder, record, index) for index in indices]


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
        self,
        work: Callable[[CanonicalFrame], Result],
        resolution_m: float,
        threads: int | None,
        like: Camera = KINECT,
    ) -> Iterator[Result]:
        for each in self.made:
            one = Dataset.from_arrays(*each.arrays or (), each.focal_px)  # type: ignore[call-arg]
            yield work(one.indexed(0, resolution_m))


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

    The folder must be new, empty, or the unchanged result of the same call. With `overwrite` it may hold any
    earlier simulation, edited or not, which it replaces. A folder with any other file in it is refused. With
    `store`, the frames go into one frame store and not into PNG files. `client` is a Dask Client or a
    scheduler's address.
    """
    folder = Path(folder)
    n_frames = checks.whole_number("n_frames", n_frames, 1, MOST_FRAMES)
    threads = check_threads(threads)
    if settings.backgrounds and Path(os.path.realpath(folder)).is_relative_to(
        os.path.realpath(settings.backgrounds)
    ):
        raise InputError(f"{folder} is among the `backgrounds`, which are read; give a folder beside them")
    simulator = Simulator(settings)
    record = simulator.describe() | {"frames": n_frames}
    focal_px: dict[str, float] = {}

    def noted(made: Iterable[_FrameRecord]) -> Iterator[_FrameRecord]:
        first, *others = joint_files.COLUMNS
        person = [joint_files.PERSON_COLUMN] * simulator.has_several_people
        header = ",".join((first, *person, *others, "visible")) + "\n"
        with closing(writer.growing(place / joint_files.FILE_NAME, TEXT, header.encode())) as joints_file:
            for each in made:
                focal_px[each.name] = each.focal_px
                joints_file.append(each.joint_rows.encode())
                if on_frame:
                    on_frame(len(focal_px))
                yield each

    with (
        cluster.connected(client) as opened,
        Writer(overwrite, files_read(settings.backgrounds) if settings.backgrounds else ()) as writer,
        replacing(folder, writer, None if overwrite else record) as place,
    ):
        files_in = None if store else place.resolve()
        writer.write(place / RECORD_NAME, json.dumps({"settings": record}, indent=1).encode() + b"\n", TEXT)
        writer.write(place / description.FILE_NAME, PLACEHOLDER, TEXT)
        made: Iterable[_FrameRecord] = map_ahead(
            partial(_make, simulator, files_in, record), range(n_frames), threads
        )
        if opened:
            blocks = blocks_of(range(n_frames), _TASK_FRAMES)
            work = partial(_make_on_worker, simulator, files_in, record)
            made = chain.from_iterable(cluster.in_order(opened, work, blocks))
        if store:
            data = _StreamedDataset(str(folder), (), _describe(simulator), count=n_frames, made=noted(made))
            write_store(place / SIMULATED_STORE, read_store(data, MILLIMETRE, scratch=place), None)
            (place / description.FILE_NAME).unlink()
        else:
            deque(noted(made), maxlen=0)
            described = _describe(simulator)
            keys = class_keys(described.classes, described.mirror_pairs)
            _writer(place, record).describe(keys | {"frame_focal_px": focal_px})
    return simulator
