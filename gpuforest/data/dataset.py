"""A dataset: depth frames with masks, from a folder or from arrays, read when they are needed."""

import hashlib
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from gpuforest import checks
from gpuforest.backends.layout import Array
from gpuforest.data.classes import Declared
from gpuforest.data.depth import MILLIMETRE, has_reading, read_depth, to_units
from gpuforest.data.description import Description, check_distinct, read_description
from gpuforest.data.folders import FrameFiles, find_pairs
from gpuforest.data.images import check_size
from gpuforest.data.masks import Mask, index_mask, read_mask
from gpuforest.errors import InputError, InputWarning
from gpuforest.parallel import map_ahead

Ignore: TypeAlias = int | str | Iterable[int | str] | None
Result = TypeVar("Result")
HASH_BYTES = 16


@dataclass(frozen=True)
class Source:
    """Where one frame comes from. `read` gives its stored depth, stored mask and palette."""

    name: str
    depth_origin: str
    mask_origin: str
    focal_px: float | None
    read: Callable[[], tuple[Array, Array, list[int]]]


@dataclass(frozen=True)
class Frame:
    source: Source
    depth: Array  # (H, W) uint16 in the units that were asked for; 0 where there is no reading
    mask: Mask

    def content_hash(self) -> bytes:
        return hashlib.sha256(repr(self.depth.shape).encode() + self.depth.tobytes()).digest()[:HASH_BYTES]


@dataclass(frozen=True)
class Dataset:
    """Make one with `open_dataset` or `Dataset.from_arrays`. Slices and index lists give datasets."""

    origin: str
    sources: tuple[Source, ...]
    description: Description
    ignore: tuple[int | str, ...] = ()

    @classmethod
    def from_arrays(
        cls,
        depth: Any,
        labels: Any,
        focal: float | Sequence[float] | None = None,
        *,
        depth_unit: str | float | None = None,
        ignore: Ignore = None,
        class_names: Mapping[int, str] | None = None,
    ) -> "Dataset":
        """From one (H, W) frame, an (N, H, W) stack, or a list of frames, with masks to match.

        Integer depth is millimetres and float depth metres, unless `depth_unit` says otherwise.
        Labels of 255 or −1 are not learnt from. `focal` is in pixels, for all frames or for each.
        """
        if len(depth) and np.ndim(depth[0]) == 1:
            depth, labels = [depth], [labels]
        focals: Any = [focal] * len(depth) if np.ndim(focal) == 0 else focal
        if not 0 < len(depth) == len(labels) == len(focals):
            counts = f"{len(depth)} depth frames, {len(labels)} masks and {len(focals)} focal lengths"
            raise InputError(f"found {counts}; give the same number of each, and at least one")
        sources = tuple(
            Source(
                str(i),
                f"depth[{i}]",
                f"labels[{i}]",
                None if focals[i] is None else checks.focal_px(focals[i]),
                partial(_read_arrays, depth[i], labels[i]),
            )
            for i in range(len(depth))
        )
        declared = tuple(
            Declared(str(name), int(value)) for value, name in sorted((class_names or {}).items())
        )
        check_distinct(declared)
        return cls("the dataset", sources, with_unit(Description(declared), depth_unit), _as_tuple(ignore))

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, which: int | slice | Sequence[int] | Array) -> "Dataset":
        numbers = np.atleast_1d(np.arange(len(self))[which])  # type: ignore[index]
        return replace(self, sources=tuple(self.sources[i] for i in numbers))

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} frames from {self.origin}>"

    @property
    def names(self) -> list[str]:
        return [source.name for source in self.sources]

    def frame(self, i: int, resolution_m: float = MILLIMETRE) -> Frame:
        source = self.sources[i]
        stored, mask, palette = source.read()
        if stored.ndim == 3 and stored.shape[2] == 1:
            stored = stored[:, :, 0]
        if stored.ndim != 2 or mask.ndim not in (2, 3):
            shapes = f"{source.depth_origin} has shape {stored.shape} and {source.mask_origin} {mask.shape}"
            raise InputError(f"{shapes}; each must be one frame, (height, width)")
        check_size(stored.shape, source.depth_origin)
        if mask.shape[:2] != stored.shape:
            raise InputError(
                f"{source.mask_origin} is {mask.shape[1]}×{mask.shape[0]} but {source.depth_origin} is "
                f"{stored.shape[1]}×{stored.shape[0]}; a mask must be the size of its depth frame"
            )
        depth = to_units(stored, self.description.depth_unit_m, resolution_m, source.depth_origin)
        has_depth = has_reading(depth)
        return Frame(source, depth * has_depth, index_mask(mask, palette, has_depth, source.mask_origin))

    def map(
        self, work: Callable[[Frame], Result], resolution_m: float, threads: int | None
    ) -> Iterator[Result]:
        """`work` of each frame, in order, read on several threads."""
        if not self.sources:
            raise InputError(f"no frames of {self.origin} were selected")
        return map_ahead(lambda i: work(self.frame(i, resolution_m)), range(len(self)), threads)


def _read_arrays(depth: Any, labels: Any) -> tuple[Array, Array, list[int]]:
    # Frames are sampled on the host, so CuPy arrays are fetched.
    depth, labels = (
        np.asarray(a.get() if hasattr(a, "__cuda_array_interface__") else a) for a in (depth, labels)
    )
    return depth, labels, []


def _read_files(files: FrameFiles) -> tuple[Array, Array, list[int]]:
    assert files.mask is not None
    return read_depth(files.depth), *read_mask(files.mask)


def _as_tuple(ignore: Ignore) -> tuple[int | str, ...]:
    return (
        ()
        if ignore is None
        else tuple(ignore)
        if isinstance(ignore, Iterable) and not isinstance(ignore, str)
        else (ignore,)
    )


def with_unit(description: Description, depth_unit: str | float | None) -> Description:
    if depth_unit is None:
        return description
    return replace(description, depth_unit_m=checks.length_m("depth_unit", depth_unit))


def describe_folder(folder: Path, focal: float | None, depth_unit: str | float | None) -> Description:
    """The folder's `dataset.json`, overridden by what the caller gave, with names counted from `folder`."""
    description, place = read_description(folder)
    if focal is not None:
        description = replace(description, focal_px=checks.focal_px(focal), frame_focal_px={})
    elif place != folder.resolve():
        prefix = f"{folder.resolve().name}/"
        focals = {
            n.removeprefix(prefix): f for n, f in description.frame_focal_px.items() if n.startswith(prefix)
        }
        description = replace(description, frame_focal_px=focals)
    return with_unit(description, depth_unit)


def open_dataset(
    path: str | os.PathLike[str],
    focal: float | None = None,
    *,
    depth_unit: str | float | None = None,
    ignore: Ignore = None,
) -> Dataset:
    """The depth and mask pairs in a folder and below it.

    `focal` is in pixels. `depth_unit` is what one stored count measures, such as "0.25mm". `ignore`
    gives mask values, class names or colours to leave out. The first two override `dataset.json`.
    """
    folder = Path(path)
    pairs, n_unpaired = find_pairs(folder)
    if n_unpaired:
        warnings.warn(
            f"{folder}: skipping {n_unpaired} depth frame(s) with no mask", InputWarning, stacklevel=2
        )
    description = describe_folder(folder, focal, depth_unit)
    sources = tuple(
        Source(
            files.name,
            str(files.depth),
            str(files.mask),
            description.frame_focal_px.get(files.name, description.focal_px),
            partial(_read_files, files),
        )
        for files in pairs
    )
    return Dataset(str(folder), sources, description, _as_tuple(ignore))
