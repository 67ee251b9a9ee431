"""Which files reading a source would open, so that no output replaces one of them."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gpuforest.core.errors import InputError
from gpuforest.data.dataset import as_ignored
from gpuforest.data.layouts import description
from gpuforest.data.layouts.folders import find_depth, find_one
from gpuforest.data.layouts.labelled import find_labelled_frames
from gpuforest.data.masks import class_lists, labelmap

_DESCRIPTIONS = description.FILE_NAME, labelmap.FILE_NAME, *class_lists.FILE_NAMES


def files_read(source: str | os.PathLike[str], masks: bool = False, **reading: Any) -> Iterator[Path]:
    """The frames of a source, their `masks` if wanted, and the files that describe them.

    `reading` holds the options of `open_dataset`. No folder is listed until the result is iterated over.
    """
    path = Path("/dev/stdin" if source == "-" else source)
    yield path
    yield from (Path(reading[name]) for name in ("camera", "descriptor") if reading.get(name))
    if not path.exists():
        return
    folder = path.resolve() if path.is_dir() else path.resolve().parent
    for name in _DESCRIPTIONS:
        above = (place / name for place in (folder, *folder.parents[:2]))
        yield from filter(class_lists.may_be_list, (*above, *folder.glob(f"*/{name}")))
    ignore = as_ignored(reading.pop("ignore", None))
    try:
        described = description.Overrides(**reading).describe(folder)
        cameras = described.calibration.cameras.values() if described.calibration else ()
        yield from {Path(camera.origin) for camera in cameras}
        if not path.is_dir():
            frames = [find_one(path)]
        elif masks:
            frames = find_labelled_frames(path, described, ignore)[0]
        else:
            frames = find_depth(path, described.depth_files)
    except InputError:  # a recording or a frame store, which is all that its folder holds
        yield from path.iterdir() if path.is_dir() else ()
        return
    for frame in frames:
        yield from filter(None, (frame.depth, frame.mask, *frame.channels.values(), *frame.others))
