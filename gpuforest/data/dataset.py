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
from gpuforest.base import checks
from gpuforest.base.arrays import Array
from gpuforest.base.errors import InputError, InputWarning
from gpuforest.base.families import Families, channels_of, needs_depth
from gpuforest.base.parallel import Result, blocks_of, map_ahead
from gpuforest.data.channels import (
    FLAT_DEPTH,
    FLAT_FOCAL_PX,
    ChannelSource,
    as_channel,
    named_channels,
    read_channel,
    require_channels,
    sole_image_first,
)
from gpuforest.data.classes import Declared, ignored_codes
from gpuforest.data.colours import PaletteCheck, check_hard_edges, named_by_colour, snap_colours
from gpuforest.data.depth import MILLIMETRE, read_depth, to_units
from gpuforest.data.description import Description, Overrides, check_distinct
from gpuforest.data.folders import SIMULATED_STORE, FrameFiles, find_frames, no_masks
from gpuforest.data.frames import Frame, Source, Stored
from gpuforest.data.images import check_size
from gpuforest.data.masks import Mask, index_mask, read_mask
from gpuforest.data.scans import scans_for
from gpuforest.data.store import FrameStore
from gpuforest.data.storefile import open_store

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


@dataclass(frozen=True)
class Dataset:
    """Make one with `open_dataset` or `Dataset.from_arrays`. Slices and index lists give datasets."""

    origin: str
    sources: tuple[Source, ...]
    description: Description
    ignore: tuple[int | str, ...] = ()
    store: FrameStore | None = None  # these very frames, ready to train on
    channels: tuple[str, ...] = ()  # the images that are read beside each frame's depth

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
        if len(leading) and np.ndim(leading[0]) == 1:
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
        return cls("the dataset", sources, description, _as_tuple(ignore))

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
        return replace(self, sources=tuple(map(_mirrored_source, self.sources)), store=None)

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
        unit_m = self.description.depth_unit_m
        names = self.channels or (() if source.has_depth else source.channels)
        images = {name: source.channels[name].read() for name in names}
        if stored is None or not source.has_depth:
            stored = np.full(next(iter(images.values())).shape[:2], FLAT_DEPTH, np.uint16)
            source = replace(source, focal_px=FLAT_FOCAL_PX, camera=None)
            unit_m = resolution_m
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
        depth = to_units(stored, unit_m, resolution_m, source.depth_origin)
        scans = scans_for(len(self))
        depth, has_depth = scans.find_readings(depth)
        if source.camera is not None:
            camera = source.camera.fitted(depth.shape, source.depth_origin)
            source = replace(source, focal_px=camera.focal_px, camera=camera)
        n_snapped = 0
        if self._mask_colours:
            mask, n_snapped = snap_colours(mask, self._mask_colours, has_depth, source.mask_origin)
        indexed = index_mask(mask, palette, has_depth, source.mask_origin, scans)
        if self.description.by_colour:
            indexed = named_by_colour(indexed, self._mask_colours)
        elif source.is_file and not self.description.classes:
            check_hard_edges(indexed, has_depth, source.mask_origin, scans)
        channels = {
            name: as_channel(name, image, depth.shape, source.channels[name].origin)
            for name, image in images.items()
        }
        return Frame(source, depth, indexed, n_snapped, channels)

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
            summary = _MaskSummary(frame.depth.size, mask, frame.source.mask_origin, frame.n_snapped)
            return summary, work(frame)

        def read_all() -> Iterator[tuple[_MaskSummary, Result]]:
            summary, result = read(0)
            yield summary, result
            task_frames = min(max(_TASK_PIXELS // summary.n_pixels, 1), _MOST_TASK_FRAMES)
            tasks = blocks_of(range(1, len(self)), task_frames)
            yield from chain.from_iterable(map_ahead(lambda task: [*map(read, task)], tasks, threads))

        palettes = PaletteCheck(self.description.classes)
        snapped = []
        for summary, result in read_all():
            palettes.add(summary.mask, summary.mask_origin)
            if summary.n_snapped:
                snapped.append(summary.n_snapped)
            yield result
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


def _fetched(array: Any) -> Array:
    """Frames are sampled on the host, so arrays on a GPU are fetched."""
    return np.asarray(on_host(array))


def _read_arrays(depth: Any, labels: Any) -> Stored:
    return None if depth is None else _fetched(depth), _fetched(labels), []


def _read_mirrored(read: Callable[[], Stored]) -> Stored:
    depth, mask, palette = read()
    return None if depth is None else depth[:, ::-1], mask[:, ::-1], palette


def _read_mirrored_image(read: Callable[[], Array]) -> Array:
    return read()[:, ::-1]


def _mirrored_source(source: Source) -> Source:
    channels = {
        name: replace(each, read=partial(_read_mirrored_image, each.read))
        for name, each in source.channels.items()
    }
    return replace(source, read=partial(_read_mirrored, source.read), channels=channels)


def _read_files(files: FrameFiles, description: Description) -> Stored:
    assert files.mask is not None
    can_snap = any(entry.colour for entry in description.classes)
    depth = read_depth(files.depth, description.depth_encoding) if files.depth else None
    return depth, *read_mask(files.mask, can_snap)


def _as_tuple(ignore: Ignore) -> tuple[int | str, ...]:
    if ignore is None:
        return ()
    return tuple(ignore) if isinstance(ignore, Iterable) and not isinstance(ignore, str) else (ignore,)


def dataset_of(
    folder: Path, frames: Sequence[FrameFiles], description: Description, ignore: Ignore
) -> Dataset:
    """A dataset of those of a folder's frames that have a mask."""
    sources = []
    for files in frames:
        if files.mask is not None:
            camera = description.camera_of(files.name)
            read = partial(_read_files, files, description)
            focal_px = camera.focal_px if camera else None
            channels = {
                name: ChannelSource(str(path), partial(read_channel, path))
                for name, path in files.channels.items()
            }
            origins = str(files.origin), str(files.mask)
            sources.append(
                Source(files.name, *origins, focal_px, read, camera, True, channels, bool(files.depth))
            )
    return Dataset(str(folder), tuple(sources), description, description.ignore + _as_tuple(ignore))


def _stored_dataset(folder: Path, overrides: Overrides, ignore: tuple[int | str, ...]) -> Dataset:
    """The frames that the simulator wrote straight into a store."""
    path = folder / SIMULATED_STORE
    store = open_store(path)
    given = overrides.describe(None)
    assert store is not None
    declared = tuple(Declared(member.name, member.value, member.colour) for member in store.classes)
    description = replace(given, classes=declared, mirror_pairs=store.classes.mirror_pairs)
    description = replace(description, depth_unit_m=given.depth_unit_m or store.resolution_m)
    sources = []
    for i, focal_px in enumerate(store.focal_px.tolist()):
        name = f"{i:06d}"
        origin = f"{path}[{i}]"
        if camera := given.camera_of(name):
            focal_px = camera.focal_px
        sources.append(Source(name, origin, origin, focal_px, partial(store.whole_frame, i)))
    is_as_stored = given == Description() and not ignore
    return Dataset(str(folder), tuple(sources), description, ignore, store if is_as_stored else None)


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
) -> Dataset:
    """The depth and mask pairs in a folder and below it. What is given here overrides `dataset.json`.

    Args:
        path: The folder.
        focal: The focal length in pixels.
        depth_unit: What one stored count measures, such as "0.25mm".
        ignore: Mask values, class names or colours to leave out.
        camera: An Open3D, BOP, RealSense or ROS camera file.
        depth_encoding: "sun-rgbd" for depth whose bits are rotated as that set's are.
        descriptor: The name of a public set, or a file, to read in place of `dataset.json`.
        depth_files: A pattern below the folder, such as "scans/*_d.png", for a layout that is not found.
        mask_files: The masks' pattern. Files pair where the stars stand for the same text.
    """
    folder = Path(path)
    overrides = Overrides(focal, depth_unit, camera, depth_encoding, descriptor, depth_files, mask_files)
    if (folder / SIMULATED_STORE).is_file():
        return _stored_dataset(folder, overrides, _as_tuple(ignore))
    description = overrides.describe(folder)
    frames = find_frames(folder, description.depth_files, description.mask_files)
    dataset = dataset_of(folder, frames, description, ignore)
    if not dataset.sources:
        raise no_masks(folder, len(frames))
    if n_unpaired := len(frames) - len(dataset):
        message = f"{folder}: skipping {n_unpaired:,} depth frame(s) with no mask"
        warnings.warn(message, InputWarning, stacklevel=2)
    return dataset
