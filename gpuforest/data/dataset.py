"""A dataset: depth frames with masks, from a folder or from arrays, read when they are needed."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from gpuforest.backends.base import on_host
from gpuforest.core import checks
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.core.families import Families, channels_of, needs_depth
from gpuforest.core.parallel import Result, blocks_of, map_ahead
from gpuforest.data.cameras.focal import checked_focal
from gpuforest.data.channels import (
    FLAT_DEPTH,
    FLAT_FOCAL_PX,
    ChannelSource,
    as_channel,
    named_channels,
    require_channels,
    sole_image_first,
)
from gpuforest.data.depth.units import MILLIMETRE, depth_component, depth_has_components, to_units
from gpuforest.data.frames import Frame, Source, Stored
from gpuforest.data.images import check_size
from gpuforest.data.layouts.description import Description, Overrides, check_distinct
from gpuforest.data.layouts.folders import SIMULATED_STORE, FrameFiles
from gpuforest.data.layouts.labelled import find_labelled_frames
from gpuforest.data.layouts.unpaired import no_masks
from gpuforest.data.masks.classes import Classes, Declared, as_values, ignored_codes, is_background
from gpuforest.data.masks.colours import (
    PaletteCheck,
    check_hard_edges,
    greys_as_values,
    named_by_colour,
    shown_in_grey,
    snap_colours,
)
from gpuforest.data.masks.stored import UNLABELLED, Code, Mask, index_mask, resized
from gpuforest.data.scans import scans_for
from gpuforest.data.sources import file_sources, mirrored_source, store_at, stored_sources
from gpuforest.data.store.file import open_store
from gpuforest.data.store.frames import FrameStore

Ignore: TypeAlias = int | str | Iterable[int | str] | None
# A thread takes several frames at a time, because handing each over alone costs a good share of reading it.
_TASK_PIXELS = 1 << 20
_MOST_TASK_FRAMES = 16


@dataclass(frozen=True)
class _MaskSummary:
    """What the checks of a whole dataset need from a frame, so that its pixels need not be kept."""

    n_pixels: int
    mask: Mask  # with an empty index
    mask_origin: str
    n_snapped: int
    is_resized: bool


@dataclass(frozen=True)
class Dataset:
    """Make one with `open_dataset` or `Dataset.from_arrays`. Slices and index lists give datasets."""

    origin: str
    sources: tuple[Source, ...]
    description: Description
    ignore: tuple[int | str, ...] = ()
    store: FrameStore | None = None  # these very frames, ready to train on
    channels: tuple[str, ...] = ()  # the images that are read beside each frame's depth
    recoding: tuple[tuple[Code, Code], ...] = ()  # what masks hold, and what that is read as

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
        colour: Any = None,
        infrared: Any = None,
        planes: Mapping[str, Any] | None = None,
    ) -> "Dataset":
        """From one (H, W) frame, an (N, H, W) stack, or a list of frames, with masks to match.

        Integer depth is millimetres and float depth metres, unless `depth_unit` says otherwise.
        Labels of 255 or −1 are not learnt from. `focal` is in pixels, for all frames or for each.
        `colour` (RGB or grey), `infrared` and each of your own `planes` have an image for each frame,
        aligned with its depth. With any of them, `depth` may be None.
        """
        images = named_channels(colour, infrared, planes)
        if depth is None and not images:
            raise InputError("`depth` is None; give it, or else `colour`, `infrared` or `planes`")
        leading = labels if depth is None else depth
        if len(leading) and (np.ndim(leading[0]) == 1 or _is_one_frame(leading)):
            depth = None if depth is None else [depth]
            labels = [labels]
            images = {name: [image] for name, image in images.items()}
        has_depth = depth is not None
        depth = depth if has_depth else [None] * len(labels)
        focals: Any = [focal] * len(depth) if focal is None or np.ndim(focal) == 0 else focal
        if not 0 < len(depth) == len(labels) == len(focals):
            counts = f"{len(depth)} depth frames, {len(labels)} masks and {len(focals)} focal lengths"
            raise InputError(f"found {counts}; give the same number of each, and at least one")
        for name, each in images.items():
            if len(each) != len(labels):
                raise InputError(
                    f"found {len(each)} {name} images for {len(labels)} masks; give one for each"
                )
        sources = tuple(
            Source(
                str(i),
                f"{'depth' if has_depth else next(iter(images))}[{i}]",
                f"labels[{i}]",
                None if focals[i] is None else checks.focal_px(focals[i]),
                partial(_read_arrays, depth[i], labels[i]),
                channels={
                    n: ChannelSource(f"{n}[{i}]", partial(_fetched, each[i])) for n, each in images.items()
                },
                has_depth=has_depth,
            )
            for i in range(len(depth))
        )
        declared = tuple(
            Declared(str(name), int(value)) for value, name in sorted((class_names or {}).items())
        )
        check_distinct(declared)
        description = replace(Overrides(depth_unit=depth_unit).describe(None), classes=declared)
        return cls("the dataset", sources, description, as_ignored(ignore))

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, which: int | slice | Sequence[int] | Array) -> "Dataset":
        numbers = np.atleast_1d(np.arange(len(self))[which])
        return replace(self, sources=tuple(self.sources[i] for i in numbers), store=None)

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} frames from {self.origin}>"

    @property
    def names(self) -> list[str]:
        return [source.name for source in self.sources]

    def mirrored(self) -> "Dataset":
        """With each frame and its mask turned left to right. The masks keep their classes."""
        return replace(self, sources=tuple(map(mirrored_source, self.sources)), store=None)

    def using(self, families: Families) -> "Dataset":
        """Set to read what these families of features need. Raises InputError if a frame lacks any of it."""
        channels = channels_of(families)
        for source in self.sources:
            if needs_depth(families) and not source.has_depth:
                raise InputError(
                    f"{self.origin} has no depth frames, and the features {','.join(families)} need them; "
                    f"to learn from its images alone, train with `features={','.join(source.channels)!r}`"
                )
            require_channels(channels, source.channels, source.depth_origin if source.is_file else None)
        if needs_depth(families):
            return replace(self, channels=channels) if channels != self.channels else self
        sources = tuple(replace(source, has_depth=False) for source in self.sources)
        return replace(self, sources=sources, channels=channels, store=None)

    def named_as(self, classes: Classes) -> "Dataset":
        """If a tool numbered its classes, set to give each the code that its name has in `classes`."""
        declared = self.description.classes
        codes = {member.name: member.code for member in classes}
        if not self.description.names_from or codes.keys().isdisjoint(entry.name for entry in declared):
            return self
        background = next((code for name, code in codes.items() if is_background(name)), None)
        recoding: dict[Code, Code] = {}
        for entry in declared:
            otherwise = (background or 0) if is_background(entry.name) else entry.name
            recoding[str(entry.colour) if entry.value is None else entry.value] = codes.get(
                entry.name, otherwise
            )
        # A class that only the model has is not in these masks, whatever its number is here.
        ignore = [
            item for item in self.ignore if item not in codes or item in (each.name for each in declared)
        ]
        ignored = ignored_codes(ignore, declared)
        recoding |= dict.fromkeys(ignored, UNLABELLED)
        coloured = tuple(replace(entry, value=None) for entry in declared if entry.colour)
        return replace(
            self,
            description=replace(self.description, classes=coloured, names_from=None),
            ignore=tuple(code for code in ignored if isinstance(code, str)),
            recoding=tuple(recoding.items()),
        )

    @cached_property
    def _mask_colours(self) -> list[str]:
        """The declared colours and then the ignored ones, or none if none is declared."""
        declared = self.description.classes
        colours = [entry.colour for entry in declared if entry.colour]
        if colours:
            colours += sorted(code for code in ignored_codes(self.ignore, declared) if isinstance(code, str))
        return colours

    def frame(self, i: int, resolution_m: float = MILLIMETRE) -> Frame:
        """Read and check frame `i`. Its depth is (H, W) uint16 multiples of `resolution_m`.

        A frame with no depth gets FLAT_DEPTH, and all its images if none was asked for.
        """
        source = self.sources[i]
        stored, mask, palette = source.read()
        unit_m = source.unit_m or self.description.depth_unit_m
        names = self.channels or (() if source.has_depth else source.channels)
        images = {name: source.channels[name].read() for name in names}
        if stored is None or not source.has_depth:
            stored = np.full(next(iter(images.values())).shape[:2], FLAT_DEPTH, np.uint16)
            source = replace(source, focal_px=FLAT_FOCAL_PX, camera=None)
            unit_m = resolution_m
        if stored.ndim == 3 and depth_has_components(stored.shape):
            stored = depth_component(stored, source.depth_origin)
        if stored.ndim != 2 or mask.ndim not in (2, 3):
            shapes = f"{source.depth_origin} has shape {stored.shape} and {source.mask_origin} {mask.shape}"
            raise InputError(f"{shapes}; each must be one frame, (height, width)")
        check_size(stored.shape, source.depth_origin)
        is_resized = mask.shape[:2] != stored.shape
        if is_resized:
            mask = _fitted_mask(mask, stored.shape, source)
        depth = to_units(stored, unit_m, resolution_m, source.depth_origin)
        depth, has_depth = scans_for(len(self)).find_readings(depth)
        if source.camera is not None:
            camera = source.camera.fitted(depth.shape, source.depth_origin)
            source = replace(source, focal_px=camera.focal_px, camera=camera)
        elif source.focal_px and source.has_depth:
            checked_focal(source.focal_px, depth.shape[1])
        indexed, n_snapped = self._indexed(mask, palette, has_depth, source)
        channels = {
            name: as_channel(name, image, depth.shape, source.channels[name].origin)
            for name, image in images.items()
        }
        return Frame(source, depth, indexed, n_snapped, channels, is_resized)

    def _indexed(
        self, stored: Array, palette: list[int], has_depth: Array, source: Source
    ) -> tuple[Mask, int]:
        """A frame's mask with the codes that it means, and how many of its pixels were snapped."""
        scans = scans_for(len(self))
        declared = self.description.classes
        origin = source.mask_origin
        n_snapped = 0
        if self._mask_colours:
            stored = greys_as_values(stored, declared, self._mask_colours)
            stored, n_snapped = snap_colours(stored, self._mask_colours, has_depth, origin)
        mask = index_mask(stored, palette, has_depth, origin, scans)
        if self.description.by_colour:
            mask = named_by_colour(mask, self._mask_colours)
        mask = shown_in_grey(mask, palette, declared) if mask.palette else mask
        if source.is_file and not (declared or self.recoding):
            check_hard_edges(mask, has_depth, origin, scans)
        if recoding := dict(self.recoding):
            values = as_values(mask.codes) or {}
            mask = replace(mask, codes=[recoding.get(values.get(code, code), code) for code in mask.codes])
        return mask, n_snapped

    def map(
        self, work: Callable[[Frame], Result], resolution_m: float, threads: int | None
    ) -> Iterator[Result]:
        """`work` of each frame, in order, read on several threads."""
        if not self.sources:
            raise InputError(f"no frames of {self.origin} were selected")
        return self._map(work, resolution_m, threads)

    def _map(
        self, work: Callable[[Frame], Result], resolution_m: float, threads: int | None
    ) -> Iterator[Result]:
        def read(i: int) -> tuple[_MaskSummary, Result]:
            frame = self.frame(i, resolution_m)
            mask = replace(frame.mask, index=np.empty(0, np.uint8))
            origin = frame.source.mask_origin
            summary = _MaskSummary(frame.depth.size, mask, origin, frame.n_snapped, frame.is_resized)
            return summary, work(frame)

        def read_all() -> Iterator[tuple[_MaskSummary, Result]]:
            summary, result = read(0)
            yield summary, result
            task_frames = min(max(_TASK_PIXELS // summary.n_pixels, 1), _MOST_TASK_FRAMES)
            tasks = blocks_of(range(1, len(self)), task_frames)
            yield from chain.from_iterable(map_ahead(lambda task: [*map(read, task)], tasks, threads))

        palettes = PaletteCheck(self.description.classes)
        snapped = []
        n_resized = 0
        for summary, result in read_all():
            palettes.add(summary.mask, summary.mask_origin)
            if summary.n_snapped:
                snapped.append(summary.n_snapped)
            n_resized += summary.is_resized
            yield result
        if n_resized:
            message = f"resized {n_resized:,} mask(s) to their frames by nearest neighbour"
            warnings.warn(f"{self.origin}: {message}", InputWarning, stacklevel=2)
        if snapped:
            message = f"snapped {sum(snapped):,} pixels in {len(snapped):,} mask(s) to the declared colours"
            warnings.warn(f"{self.origin}: {message}", InputWarning, stacklevel=2)


def require_dataset(data: object) -> None:
    if not isinstance(data, Dataset):
        raise InputError("`data` must be a Dataset; make one with open_dataset or Dataset.from_arrays")


def as_dataset(
    data: Any,
    masks: Any,
    focal: Any,
    depth_unit: str | float | None,
    images: Mapping[str, Any],
    families: Families,
) -> Dataset:
    """From what `fit` and `score` take: a Dataset alone, or depth with masks and any other `images`."""
    if isinstance(data, list) and data and all(isinstance(each, Dataset) for each in data):
        # scikit-learn's splits hand a Dataset on as a list of its frames.
        if any((each.description, each.ignore) != (data[0].description, data[0].ignore) for each in data):
            raise InputError("these datasets are read in different ways, so they cannot be used as one")
        data = replace(data[0], sources=tuple(chain.from_iterable(each.sources for each in data)), store=None)
    if not isinstance(data, Dataset):
        if masks is None:
            raise InputError(
                "give depth and its masks, or a Dataset from open_dataset or Dataset.from_arrays"
            )
        depth, images = sole_image_first(data, images, families)
        return Dataset.from_arrays(depth, masks, focal, depth_unit=depth_unit, planes=images)
    if images or not (masks is None and focal is None and depth_unit is None):
        raise InputError(
            "a Dataset has its own masks, images, focal length and unit; give those when you open it"
        )
    return data


def nothing_labelled(data: Dataset, purpose: str) -> InputError:
    return InputError(
        f"{data.origin} has no pixel with both depth and a label, so there is nothing to {purpose}"
    )


def files_of(*datasets: Dataset) -> list[str]:
    sources = (source for data in datasets for source in data.sources)
    return [name for source in sources for name in source.origins]


def _is_one_frame(array: Any) -> bool:
    """Whether an array is one frame with a last axis for each pixel's numbers, and not a stack."""
    shape = tuple(getattr(array, "shape", ()))
    return len(shape) == 3 and depth_has_components(shape)


def _fitted_mask(mask: Array, shape: tuple[int, ...], source: Source) -> Array:
    """Tools annotate the colour image, which may be larger. Arrays of another size are a slip."""
    fitted = resized(mask, shape) if source.is_file else None
    if fitted is None:
        raise InputError(
            f"{source.mask_origin} is {mask.shape[1]}×{mask.shape[0]} but {source.depth_origin} is "
            f"{shape[1]}×{shape[0]}; a mask must be the size of its depth frame"
            + ", or have its proportions"
            * source.is_file
        )
    return fitted


def _fetched(array: Any) -> Array:
    """Frames are sampled on the host, so arrays on a GPU are fetched. What is masked becomes 0."""
    return np.asarray(array.filled(0) if np.ma.isMaskedArray(array) else on_host(array))


def _read_arrays(depth: Any, labels: Any) -> Stored:
    mask = _fetched(labels)
    if np.ma.is_masked(labels) and mask.ndim == 3 and mask.shape[2] > 1:
        is_shown = ~labels.mask.any(axis=2) & (mask[:, :, 3:] != 0).all(axis=2)
        mask = np.dstack([mask[:, :, :3], np.uint8(255) * is_shown])
    elif np.ma.is_masked(labels):
        mask = np.where(labels.mask, UNLABELLED, mask.astype(np.result_type(mask, np.int16)))
    return None if depth is None else _fetched(depth), mask, []


def as_ignored(ignore: Ignore) -> tuple[int | str, ...]:
    if ignore is None:
        return ()
    return tuple(ignore) if isinstance(ignore, Iterable) and not isinstance(ignore, str) else (ignore,)


def dataset_of(
    folder: Path, frames: Sequence[FrameFiles], description: Description, ignore: Ignore, check: bool = True
) -> Dataset:
    """A dataset of those of a folder's frames that have a mask. `check` is that they look like depth."""
    sources = file_sources([files for files in frames if files.mask], description, check)
    return Dataset(str(folder), sources, description, description.ignore + as_ignored(ignore))


def stored_dataset(path: Path, overrides: Overrides, ignore: Ignore = None) -> Dataset:
    """The frames of a store, without any altered copies that training added."""
    store = open_store(path)
    given = overrides.describe(None)
    assert store is not None
    declared = tuple(Declared(member.name, member.value, member.colour) for member in store.classes)
    description = replace(given, classes=declared, mirror_pairs=store.classes.mirror_pairs)
    description = replace(description, depth_unit_m=given.depth_unit_m or store.resolution_m)
    sources = stored_sources(store, path, given)
    is_simulated = path.name == SIMULATED_STORE
    is_as_stored = is_simulated and given == Description() and not as_ignored(ignore)
    description = replace(description, names_from=None if is_simulated else str(path))
    origin = str(path.parent if is_simulated else path)
    return Dataset(origin, sources, description, as_ignored(ignore), store if is_as_stored else None)


def open_dataset(
    path: str | os.PathLike[str],
    focal: float | None = None,
    *,
    depth_unit: str | float | None = None,
    ignore: Ignore = None,
    camera: str | os.PathLike[str] | None = None,
    depth_encoding: str | None = None,
    descriptor: str | os.PathLike[str] | None = None,
    depth_files: str | None = None,
    mask_files: str | None = None,
    no_reading: float | None = None,
    depth_array: str | None = None,
    mask_array: str | None = None,
) -> Dataset:
    """The depth and mask pairs in a folder and below it. What is given here overrides `dataset.json`.

    Args:
        path: The folder, or a frame store.
        focal: The focal length in pixels.
        depth_unit: What one stored count measures, such as "0.25mm".
        ignore: Mask values, class names or colours to leave out.
        camera: A camera file, such as those of OpenCV, Open3D, BOP, RealSense and ROS.
        depth_encoding: "sun-rgbd", "kinect-player", "nyu-hand" or "swapped"; or "plain" to be trusted.
        descriptor: The name of a public set, or a file, to read in place of `dataset.json`.
        depth_files: A pattern below the folder, such as "scans/*_d.png", for a layout that is not found.
        mask_files: The masks' pattern. Files pair where the stars stand for the same text.
        no_reading: A stored value that stands for no reading, such as ICVL's 32001.
        depth_array: The name of the depth in files that hold several arrays, channels or fields.
        mask_array: The name of the mask in such files. With no mask files, it is read from the depth's.
    """
    folder = Path(path)
    patterns = depth_files, mask_files
    overrides = Overrides(
        focal, depth_unit, camera, depth_encoding, descriptor, *patterns, no_reading, depth_array, mask_array
    )
    if store := store_at(folder):
        return stored_dataset(store, overrides, ignore)
    frames, description = find_labelled_frames(folder, overrides.describe(folder), as_ignored(ignore))
    dataset = dataset_of(folder, frames, description, ignore)
    if not dataset.sources:
        raise no_masks(folder, [files.origin for files in frames])
    if n_unpaired := len(frames) - len(dataset):
        message = f"{folder}: skipping {n_unpaired:,} depth frame(s) with no mask"
        warnings.warn(message, InputWarning, stacklevel=2)
    return dataset
