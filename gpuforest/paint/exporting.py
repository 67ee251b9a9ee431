"""Frames made ready for painting: depth as a dataset's files, and previews that painting tools can open."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from gpuforest.core import checks
from gpuforest.core.errors import InputError
from gpuforest.core.families import DEPTH, check_families, in_order, needs_depth
from gpuforest.core.frame import Frame
from gpuforest.core.provenance import PICTURE, Kind
from gpuforest.core.writer import Batch, Writer
from gpuforest.data.depth.units import MILLIMETRE, depth_in, unit_of
from gpuforest.data.formats.images import encode_png
from gpuforest.data.layouts.description import FILE_NAME, Overrides
from gpuforest.data.writing import DatasetWriter, camera_keys, storable
from gpuforest.models.labelling.pictures import as_picture, draw_preview
from gpuforest.streams.sources.base import FrameSource

# Masks may have been painted for what is there, so an exported file is never replaced by a different one.
_EXPORTED = Kind("frame", is_listed=False, refusal="is another frame")


def export_frames(
    source: FrameSource,
    dataset: Path | None = None,
    previews: Path | None = None,
    every: int = 1,
    frames: int | None = None,
    features: str | Sequence[str] = DEPTH,
    writer: Writer | None = None,
) -> int:
    """Writes `dataset/depth/<name>.png` with a `dataset.json`, and 8-bit `previews/<name>.png`.

    Takes every n-th frame until there are `frames`, and returns how many it took. The colour and infrared
    that `features` names go into folders of those names, as do the pictures of a source with no depth.
    """
    every = checks.whole_number("every", every, 1, 2**31)
    limit = None if frames is None else checks.whole_number("frames", frames, 1, 2**31)
    writer = writer or Writer()
    origin = Path(source.origin)
    if dataset is not None and origin.is_dir() and dataset.resolve().is_relative_to(origin.resolve()):
        raise InputError(
            f"{dataset} is within {origin}, whose frames it would repeat; give a folder beside it"
        )
    count = 0
    families = check_families("features", features)
    given = (source.using(in_order([DEPTH, *families])) if needs_depth(source.families) else source).read()
    with writer, closing(given):
        names = source.names[::every][:limit]
        if previews is not None:
            writer.reserve_folder(previews, [f"{name}.png" for name in names] or ["*.png"])
        if dataset is not None:
            batch = writer.reserve_folder(dataset, [f"{DEPTH}/{name}.png" for name in names] or ["*.png"])
        for frame in islice(islice(given, 0, None, every), limit):
            if dataset is not None:
                _add_to_dataset(storable(frame), dataset, writer, batch)
            if previews is not None:
                picture = as_picture(frame.images) if frame.depth is None else draw_preview(depth_in(frame))
                preview = encode_png(picture)
                writer.write(previews / f"{frame.name}.png", preview, PICTURE)
            count += 1
    if not count:
        raise InputError(f"{source.origin} gave no frames")
    return count


def _add_to_dataset(frame: Frame, folder: Path, writer: Writer, batch: Batch) -> None:
    dataset = DatasetWriter(folder, partial(writer.write, kind=_EXPORTED), in_folders=True)
    contents = dataset.encode(frame.name, frame, MILLIMETRE if frame.depth is None else unit_of(frame))
    changed = [path for path in contents if not (path.is_file() and path.read_bytes() == contents[path])]
    for path in changed:
        writer.check(path, _EXPORTED)
    if frame.depth is not None:
        if not ((folder / FILE_NAME).is_file() and (folder / FILE_NAME).stat().st_size):
            dataset.describe(camera_keys(frame))
        _check_described(frame, folder)
    batch.add({path: (contents[path], _EXPORTED) for path in changed})
    batch.commit()


def _check_described(frame: Frame, folder: Path) -> None:
    """Raises InputError unless the folder's `dataset.json` would have this frame read rightly."""
    camera = frame.camera
    unit_m = unit_of(frame)
    described = Overrides().describe(folder)
    theirs = described.camera_of(f"depth/{frame.name}", frame.shape, frame.origin) if camera else None
    has_same_unit = np.isclose(described.depth_unit_m or MILLIMETRE, unit_m, atol=0)
    fits = has_same_unit and described.depth_encoding != "sun-rgbd"
    if not fits or (camera and not (theirs and np.isclose(theirs.fx, camera.fx, rtol=0.01))):
        focal_text = f" and a focal length of {camera.fx:g} px" if camera else ""
        raise InputError(
            f"{frame.origin} has a unit of {unit_m * 1000:g} mm{focal_text}, which {folder / FILE_NAME} does "
            "not give; export to another folder"
        )
