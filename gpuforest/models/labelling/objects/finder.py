"""From a frame's labels to its objects, each with a mask, a centre, a 3D box and a confidence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
import scipy  # which loads its parts at first use

from gpuforest.core import checks
from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError
from gpuforest.data.masks.classes import Classes, PixelClass
from gpuforest.models.labelling.objects import boxes
from gpuforest.models.labelling.objects.boxes import Box
from gpuforest.models.labelling.objects.cells import Cells, cell_side_px, keep_only, largest_first
from gpuforest.models.labelling.objects.cutting import cut, find_smooth
from gpuforest.models.labelling.objects.joining import join

Wanted: TypeAlias = str | int | Sequence[str | int]

_FEWEST_CELLS = 40  # in an object, by default
_MOST_OBJECTS = 2**16 - 1


@dataclass(frozen=True, eq=False)
class FoundObject:
    """One thing in one frame. A model that sees no depth gives no centre and no box."""

    number: int  # from 1, in this frame alone
    class_name: str
    class_value: int
    pixel_count: int
    confidence: float  # the mean over its pixels of their class's probability
    centre_px: tuple[float, float]  # the mean (x, y) of its pixels
    centre_m: Array | None  # (3,) mean of its points: x right, y down, z forward
    box: Box | None  # around its points, so it leaves out what the camera cannot see
    _numbers: Array = field(repr=False)

    @property
    def mask(self) -> Array:
        """(H, W) bool."""
        return self._numbers == self.number

    def to_dict(self) -> dict[str, Any]:
        box = self.box and {
            "centre_m": _rounded(self.box.centre_m),
            "size_m": _rounded(self.box.size_m),
            "quaternion_xyzw": _rounded(self.box.quaternion),
        }
        return {
            "number": self.number,
            "class": self.class_name,
            "pixels": self.pixel_count,
            "confidence": round(self.confidence, 4),
            "centre_px": [round(value, 1) for value in self.centre_px],
            "centre_m": None if self.centre_m is None else _rounded(self.centre_m),
            "box": box,
        }


def _rounded(values: Array) -> list[float]:
    return [round(value, 4) for value in values.tolist()]


class Objects(list[FoundObject]):
    """A frame's objects, a class at a time and the largest first."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.numbers = np.zeros(shape, np.uint16)  # each pixel's object, or 0


def _choose(classes: Classes, wanted: Wanted) -> list[PixelClass]:
    """A name is tried before a value, since renumbered classes are named by what their masks held."""
    table = {str(member.value): member for member in classes} | {member.name: member for member in classes}
    names = [str(item) for item in np.atleast_1d(np.asarray(wanted, object))]
    if not names or set(names) - table.keys():
        known = ", ".join(c.name if c.name == str(c.value) else f"{c.value} ({c.name})" for c in classes)
        unknown = next((repr(name) for name in names if name not in table), "no class")
        raise InputError(f"`objects` names {unknown}; choose from the model's classes: {known}")
    return list(dict.fromkeys(table[name] for name in names))


class ObjectFinder:
    """Splits the pixels of the classes that `objects` names. `Labeller.objects` explains the options."""

    def __init__(
        self, classes: Classes, objects: Wanted, creases: bool = True, min_pixels: int | None = None
    ) -> None:
        self.classes = _choose(classes, objects)
        self._creases = checks.switch("creases", creases)
        self._min_pixels = None if min_pixels is None else checks.whole_number("min_pixels", min_pixels, 1)
        for module in "scipy.ndimage", "scipy.spatial.transform":  # so that the first frame does not wait
            import_module(module)

    def __call__(self, labels: Array, confidence: Array, depth_m: Array | None, camera: Camera) -> Objects:
        """All are (H, W). The depth is float32 with 0 for no reading, or None for a model that sees none."""
        found = Objects(labels.shape)
        min_pixels = self._min_pixels or _FEWEST_CELLS * cell_side_px(labels.shape) ** 2
        for member in self.classes:
            mask = labels == member.value
            if depth_m is None:
                parts = _connected(mask)
            else:
                parts = self._split(depth_m, mask & (depth_m > 0), camera, min_pixels)
            kept = sorted((part for part in parts if len(part.index) >= min_pixels), key=_largest_first)
            for part in kept[: _MOST_OBJECTS - len(found)]:
                centre_m = box = None
                if depth_m is not None and part.axes is not None:
                    pixels = part.columns.astype(np.float32), part.rows.astype(np.float32)
                    points_m = camera.points(*pixels, depth_m.take(part.index), axis=0)
                    centre_m = points_m.mean(axis=1).astype(float)
                    box = Box.around(points_m, part.axes)
                number = len(found) + 1
                found.numbers.ravel()[part.index] = number
                sureness = float(confidence.take(part.index).mean())
                centre_px = float(part.columns.mean()), float(part.rows.mean())
                facts = member.name, member.value, len(part.index), sureness, centre_px
                found.append(FoundObject(number, *facts, centre_m, box, found.numbers))
        return found

    def _split(self, depth_m: Array, mask: Array, camera: Camera, min_pixels: int) -> Iterator["_Part"]:
        if not mask.any():
            return
        cells = Cells.of(depth_m, mask, camera)
        fewest_cells = min_pixels / cells.side_px**2
        is_smooth = find_smooth(cells, self._creases)
        numbers = cut(cells, is_smooth)
        if numbers.any():
            numbers = join(cells, numbers, is_smooth, fewest_cells)
            numbers = keep_only(numbers, largest_first(numbers, fewest_cells))
        if not numbers.any():
            return
        all_axes = boxes.find_axes(*cells.sample(numbers, boxes.SAMPLES))
        image = np.zeros(mask.shape, np.uint16)
        image[cells.box] = cells.to_pixels(numbers)
        for number, (place, axes) in enumerate(zip(cells.places(numbers), all_axes, strict=True), 1):
            yield _Part.of(image, number, place, axes)


@dataclass(frozen=True)
class _Part:
    """The pixels of what may be an object."""

    rows: Array
    columns: Array
    index: Array  # in the flattened frame
    axes: Array | None

    @classmethod
    def of(cls, image: Array, number: int, place: tuple[slice, ...], axes: Array | None = None) -> "_Part":
        """The pixels of `image` that hold `number`, all of which lie in `place`."""
        is_own = image[place] == number
        rows = np.arange(len(is_own), dtype=np.int32).repeat(is_own.sum(axis=1))
        columns = np.flatnonzero(is_own).astype(np.int32) - rows * is_own.shape[1] + place[1].start
        rows += place[0].start
        return cls(rows, columns, (rows * image.shape[1] + columns).astype(np.intp), axes)


def _largest_first(part: _Part) -> int:
    return -len(part.index)


def _connected(mask: Array) -> Iterator[_Part]:
    image = scipy.ndimage.label(mask)[0]
    return (
        _Part.of(image, number, place) for number, place in enumerate(scipy.ndimage.find_objects(image), 1)
    )
