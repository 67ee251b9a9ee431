"""Frames made ready for painting: depth as a dataset's files, and previews that painting tools can open."""

import json
from collections.abc import Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.core import checks
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.families import DEPTH, check_families, in_order
from gpuforest.core.frame import Frame
from gpuforest.core.provenance import PICTURE, Kind
from gpuforest.core.writer import Writer
from gpuforest.data.cameras.intrinsics import known_centre
from gpuforest.data.depth.units import MILLIMETRE, depth_in, unit_of
from gpuforest.data.layouts.description import FILE_NAME, Overrides
from gpuforest.models.labelling.pictures import draw_preview, encode_png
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
    that `features` names go into folders of those names.
    """
    every = checks.whole_number("every", every, 1, 2**31)
    limit = None if frames is None else checks.whole_number("frames", frames, 1, 2**31)
    writer = writer or Writer()
    for folder in filter(None, (dataset, previews)):
        writer.check_folder(folder)
    origin = Path(source.origin)
    if dataset is not None and origin.is_dir() and dataset.resolve().is_relative_to(origin.resolve()):
        raise InputError(
            f"{dataset} is within {origin}, whose frames it would repeat; give a folder beside it"
        )
    count = 0
    with closing(source.using(in_order([DEPTH, *check_families("features", features)])).read()) as given:
        for frame in islice(islice(given, 0, None, every), limit):
            if dataset is not None:
                _add_to_dataset(frame, dataset, writer)
            if previews is not None:
                preview = encode_png(draw_preview(depth_in(frame)))
                writer.write(previews / f"{frame.name}.png", preview, PICTURE)
            count += 1
    if not count:
        raise InputError(f"{source.origin} gave no frames")
    return count


def _add_to_dataset(frame: Frame, folder: Path, writer: Writer) -> None:
    # 16-bit counts are kept as they are, since a finer unit than the millimetre may be wanted later.
    is_16_bit = frame.depth.dtype.kind == "u" and frame.depth.dtype.itemsize == 2
    unit_m = unit_of(frame) if is_16_bit else MILLIMETRE
    images = {name: image[..., 0] if image.shape[2] == 1 else image for name, image in frame.images.items()}
    images[DEPTH] = depth_in(frame, unit_m).astype(np.uint16)
    contents = {folder / name / f"{frame.name}.png": _encode(image) for name, image in images.items()}
    changed = [path for path in contents if not (path.is_file() and path.read_bytes() == contents[path])]
    for path in changed:
        writer.check(path, _EXPORTED)
    _describe(frame, unit_m, folder, writer)
    for path in changed:
        writer.write(path, contents[path], _EXPORTED)


def _encode(image: Array) -> bytes:
    """Pillow writes colour with 8 bits only."""
    return encode_png((image >> 8).astype(np.uint8) if image.ndim == 3 and image.itemsize == 2 else image)


def _describe(frame: Frame, unit_m: float, folder: Path, writer: Writer) -> None:
    """Writes `dataset.json`, or checks that the one there would have this frame read rightly."""
    path = folder / FILE_NAME
    camera = frame.camera
    if not (path.is_file() and path.stat().st_size):
        document: dict[str, Any] = {"depth_unit": f"{unit_m * 1000:g}mm"}
        if camera and known_centre(camera):
            x, y = camera.cx, camera.cy
            height, width = frame.depth.shape
            lens = {"fx": camera.fx, "fy": camera.fx, "cx": x, "cy": y}
            document["camera"] = lens | {"width": width, "height": height}
        elif camera:
            document["focal_px"] = camera.fx
        writer.write(path, (json.dumps(document, indent=1) + "\n").encode(), _EXPORTED)
    described = Overrides().describe(folder)
    theirs = described.camera_of(f"depth/{frame.name}", frame.depth.shape, frame.origin)
    has_same_unit = np.isclose(described.depth_unit_m or MILLIMETRE, unit_m, atol=0)
    fits = has_same_unit and described.depth_encoding != "sun-rgbd"
    if not fits or (camera and not (theirs and np.isclose(theirs.fx, camera.fx, rtol=0.01))):
        focal_text = f" and a focal length of {camera.fx:g} px" if camera else ""
        raise InputError(
            f"{frame.origin} has a unit of {unit_m * 1000:g} mm{focal_text}, which {path} does not give; "
            "export to another folder"
        )
