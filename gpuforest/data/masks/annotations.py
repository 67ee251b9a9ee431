"""Masks that have to be drawn: from outlines, from a picture for each object, or by renumbering."""

import base64
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image, ImageDraw

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.extras import import_extra
from gpuforest.core.limits import NO_LABEL
from gpuforest.data.channels import read_picture
from gpuforest.data.formats.images import check_size, reading
from gpuforest.data.masks.stored import UNLABELLED, read_mask

UNPAINTED = ""  # among the names of classes, it stands for whichever is the background
_LABELME_LINE_PX = 10
_LABELME_POINT_PX = 5

Shape: TypeAlias = tuple[int, ...]
Values: TypeAlias = Mapping[str, int]


@dataclass(frozen=True)
class Annotation:
    files: tuple[Path, ...]  # all that it is drawn from
    numbers: Mapping[str, int | None]  # the names of its classes, and any numbers that the tool gave them
    draw: Callable[[Shape, Values], Array]  # from the frame's shape and each name's value
    background: str | None = "background"  # what to call unpainted pixels, or None if it has none
    values: Values = field(default_factory=dict)  # the dataset's own, once all its frames are known

    def mask(self, shape: Shape) -> Array:
        """(H, W) values, at the size at which it was annotated if that is known."""
        with reading(self.files[0], LookupError, OverflowError):
            return self.draw(shape, self.values)


def _blank(shape: Shape, values: Values, source: object) -> Array:
    check_size(shape, source)
    return np.full(shape, values[UNPAINTED], np.int32)


def _labelme_region(entry: dict[str, Any], shape: Shape, path: Path) -> Array:
    """(H, W) bool, with lines and points as thick as labelme's own export makes them."""
    canvas = Image.new("1", (shape[1], shape[0]))
    pen = ImageDraw.Draw(canvas)
    points = [(float(x), float(y)) for x, y in entry["points"]]
    kind = entry.get("shape_type") or "polygon"
    if kind in ("polygon", "oriented_rectangle"):
        pen.polygon(points, fill=1, outline=1)
    elif kind == "rectangle":
        pen.rectangle([*np.min(points, axis=0), *np.max(points, axis=0)], fill=1)
    elif kind in ("line", "linestrip"):
        pen.line(points, fill=1, width=_LABELME_LINE_PX)
    elif kind == "circle":
        pen.circle(points[0], math.dist(*points), fill=1)
    elif kind in ("point", "points"):
        for point in points:
            pen.circle(point, _LABELME_POINT_PX, fill=1)
    elif kind == "mask":
        patch = read_picture(base64.b64decode(entry["mask"]), path)
        inside = patch.reshape(*patch.shape[:2], -1).any(axis=2)
        canvas.paste(Image.fromarray(inside), (int(points[0][0]), int(points[0][1])))
    else:
        raise InputError(f"{path} has a shape of the type {kind!r}, which is not read; draw it as a polygon")
    return np.asarray(canvas)


def draw_labelme(
    path: Path, entries: list[dict[str, Any]], own_shape: Shape | None, shape: Shape, values: Values
) -> Array:
    mask = _blank(own_shape or shape, values, path)
    for entry in entries:
        mask[_labelme_region(entry, mask.shape, path)] = values[str(entry["label"]).strip()]
    return mask


def _coco_region(outline: Any, shape: Shape, path: Path) -> Array:
    """(H, W) bool from polygons, or from run lengths as numbers or as text."""
    coco = import_extra("pycocotools.mask", "formats", f"reading {path}")
    if isinstance(outline, list):
        outline = outline if isinstance(outline[0], list | np.ndarray) else [outline]  # as VIA has written it
        polygons = [np.asarray(polygon, float) for polygon in outline if len(polygon) >= 6]
        if not polygons:
            return np.zeros(shape, bool)
        # The library walks each edge pixel by pixel, into a buffer of that length.
        if not all((np.abs(polygon) <= 4 * max(shape)).all() for polygon in polygons):
            raise ValueError("a polygon lies far outside its image")
        runs = coco.merge(coco.frPyObjects([polygon.tolist() for polygon in polygons], *shape))
    elif tuple(outline["size"]) != shape:
        raise ValueError(f"run lengths are for the size {outline['size']}, which is not their image's")
    else:
        runs = coco.frPyObjects(outline, *shape) if isinstance(outline["counts"], list) else outline
    return np.asarray(coco.decode(runs), bool)


def draw_coco(
    path: Path, outlines: list[tuple[str, Any]], own_shape: Shape, _: Shape, values: Values
) -> Array:
    """COCO gives no order, so where objects overlap the smaller is on top."""
    mask = _blank(own_shape, values, path)
    area_on_top = np.full(own_shape, mask.size, np.int32)
    for name, outline in outlines:
        region = _coco_region(outline, own_shape, path)
        area = np.count_nonzero(region)
        region &= area <= area_on_top
        mask[region] = values[name]
        area_on_top[region] = area
    return mask


def draw_yolo(path: Path, outlines: list[tuple[str, list[float]]], shape: Shape, values: Values) -> Array:
    """Its polygons are COCO's, as shares of the frame's width and height."""
    scaled = [(name, [(np.reshape(xy, (-1, 2)) * shape[::-1]).ravel()]) for name, xy in outlines]
    return draw_coco(path, scaled, shape, shape, values)


def draw_pieces(pieces: Sequence[tuple[str, Path]], shape: Shape, values: Values) -> Array:
    """From a picture for each class or object, which is white or opaque where that lies."""
    mask = None
    for name, path in pieces:
        stored = read_mask(path)[0]
        level = stored[:, :, -1] if stored.ndim == 3 else stored
        mask = _blank(level.shape, values, path) if mask is None else mask
        if level.shape != mask.shape:
            raise InputError(f"{path} is not the size of {pieces[0][1]}, which is part of the same mask")
        mask[level > level.max() / 2] = values[name]
    return _blank(shape, values, "the frame") if mask is None else mask


def draw_renumbered(path: Path, names: Mapping[int, str], list_path: Path, _: Shape, values: Values) -> Array:
    """From a mask whose numbers are those of its own list of names."""
    stored = read_mask(path)[0]
    if stored.ndim == 3 and (stored[:, :, :3] == stored[:, :, :1]).all():
        stored = stored[:, :, 0]
    held, which = np.unique(stored, return_inverse=True)
    table = {UNLABELLED: UNLABELLED, NO_LABEL: UNLABELLED} | {n: values[name] for n, name in names.items()}
    if stored.ndim == 3 or not table.keys() >= set(held.tolist()):
        found = "colours" if stored.ndim == 3 else max(set(held.tolist()) - table.keys())
        raise InputError(f"{path} holds {found}, which {list_path} does not name; correct one of them")
    return np.array([table[number] for number in held.tolist()], np.int32)[which]
