"""The files of a simulation's folder, and which of them a later simulation may replace."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from gpuforest.body import joint_files
from gpuforest.core.errors import InputError
from gpuforest.core.provenance import Kind, png_kind
from gpuforest.core.writer import Writer
from gpuforest.data.layouts import description
from gpuforest.data.layouts.folders import SIMULATED_STORE
from gpuforest.data.store.file import is_intact_store

Record: TypeAlias = dict[str, Any]  # the settings, with the number of "frames"

#: Says that a folder's frames are simulated, and with which settings.
RECORD_NAME = "simulation.json"
#: The description until the last frame is there. `open_dataset` refuses it.
PLACEHOLDER = b'"an unfinished simulation: run it again"\n'
MOST_FRAMES = 1_000_000  # names have six digits, so that they sort in order
_LARGEST = {"frames": MOST_FRAMES}
_NAME = "part of this simulation"
_FRAME_FILE = re.compile(r"(\d{6})_[a-z]+\.png")
_OTHER_FILES = description.FILE_NAME, joint_files.FILE_NAME, RECORD_NAME, SIMULATED_STORE


TEXT = Kind(_NAME)
_STORE = Kind(_NAME, False, is_intact_store)


def kind_of(name: str, record: Record) -> Kind:
    """A frame's seal covers its name and settings, so one that the user brings from elsewhere is not ours."""
    if name in _OTHER_FILES:
        return _STORE if name == SIMULATED_STORE else TEXT
    return png_kind(_NAME, json.dumps([name, record | {"frames": None}], sort_keys=True).encode())


def _recorded(folder: Path) -> Record:
    try:
        record = json.loads((folder / RECORD_NAME).read_bytes())["settings"]
        return record if isinstance(record["frames"], int) else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _belongs(name: str, record: Record) -> bool:
    found = _FRAME_FILE.fullmatch(name)
    return bool(record) and (int(found[1]) < record["frames"] if found else name in _OTHER_FILES)


def _names_in(folder: Path) -> list[str]:
    return sorted(name for name in os.listdir(folder) if name[0] != ".") if folder.is_dir() else []


def check_folder(folder: Path, writer: Writer, record: Record | None = None) -> None:
    """Refuses a folder that holds anything but an earlier simulation which `writer` may replace.

    Given a `record`, that simulation must have the same settings.
    """
    writer.check_folder(folder)
    earlier = _recorded(folder)
    names = _names_in(folder)
    for name in names:
        is_empty = (folder / name).is_file() and not (folder / name).stat().st_size
        if not (_belongs(name, earlier) or (is_empty and _belongs(name, _LARGEST))):
            raise InputError(
                f"{folder} holds {name}, which the simulator did not write; give a new or empty folder"
            )
    for name in names:
        writer.check(folder / name, kind_of(name, earlier))
    if record and earlier and earlier != record:
        raise InputError(
            f"{folder} holds frames simulated with other settings ({json.dumps(earlier)}); "
            "give another folder, or replace them with `overwrite=True`"
        )


@contextmanager
def replacing(folder: Path, writer: Writer, record: Record | None) -> Iterator[Path]:
    """Gives the folder in which to simulate. An earlier simulation stays whole until the block has ended.

    Raises InputError as `check_folder` does.
    """
    batch = writer.reserve_folder(folder)
    check_folder(folder, writer, record)
    if not _names_in(folder):
        yield folder
        return
    work = batch.hidden_folder / "simulation"
    yield work
    check_folder(folder, writer, record)
    earlier = _recorded(folder)
    made = _recorded(work)
    names = set(_names_in(work))
    for path in (folder / name for name in _names_in(folder)):
        if path.is_symlink():
            path.unlink()
    # In this order, a run that is killed here leaves a folder that is refused as data, and known as ours.
    writer.write(folder / description.FILE_NAME, PLACEHOLDER, TEXT)
    others = {*_names_in(folder)} - names - {description.FILE_NAME}
    in_between = sorted(names - {RECORD_NAME, description.FILE_NAME})
    for name in (*others, RECORD_NAME, *in_between, description.FILE_NAME):
        if name in names:
            batch.move(work / name, folder / name, kind_of(name, made))
        else:
            batch.remove(folder / name, kind_of(name, earlier))
        batch.commit()
