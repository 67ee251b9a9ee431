"""A dataset: depth frames with masks, from a folder or from arrays, read when they are needed."""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError
from gpuforest.core.families import (
    COLOUR,
    DEPTH,
    DEPTH_ONLY,
    Families,
    channels_of,
    default_families,
    in_order,
    needs_depth,
)
from gpuforest.core.frame import Frame
from gpuforest.core.parallel import Result, blocks_of, map_ahead
from gpuforest.data.cameras.intrinsics import KINECT
from gpuforest.data.cameras.rectification import Rectification, gravity_for, roll_degrees
from gpuforest.data.canonical import CanonicalFrame, canonical
from gpuforest.data.channels import (
    as_given,
    named_channels,
    require_channels,
    sole_image_first,
)
from gpuforest.data.depth.units import MILLIMETRE, depth_in, readings_of
from gpuforest.data.formats.images import check_size
from gpuforest.data.layouts.description import COLOURS, Description, Overrides
from gpuforest.data.levels import MEASURED_8_BIT_FRAMES, MEASURED_FRAMES, UNKNOWN_LEVELS, Levels
from gpuforest.data.masks.classes import Classes, Declared, check_distinct, ignored_codes, is_background
from gpuforest.data.masks.indexing import MaskIndexer
from gpuforest.data.masks.stored import UNLABELLED, Code, Mask, resized
from gpuforest.data.setups import Expectations, Setups
from gpuforest.data.sources import Source, array_sources, frame_source
from gpuforest.data.store.frames import FrameStore

Ignore: TypeAlias = int | str | Iterable[int | str] | None
# A thread takes several frames at a time, because handing each over alone costs a good share of reading it.
_TASK_PIXELS = 1 << 20
_MOST_TASK_FRAMES = 16


@dataclass(frozen=True)
class Dataset:
    """Make one with `open_dataset`, `from_frames` or `from_arrays`. Slices and index lists give datasets."""

    origin: str
    sources: tuple[Source, ...]
    description: Description
    ignore: tuple[int | str, ...] = ()
    store: FrameStore | None = None  # these very frames, ready to train on
    families: Families = ()  # that frames are read for; by default depth, or the images of those with none
    recoding: tuple[tuple[Code, Code], ...] = ()  # what masks hold, and what that is read as
    setups: Setups | None = None  # once `set_up` has worked them out
    is_chosen: bool = False  # by a slice or a list, so that all are learnt from, even those in a test folder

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
        rotate: float | None = None,
    ) -> "Dataset":
        """From one (H, W) frame, an (N, H, W) stack, or a list of frames, with masks to match.

        Integer depth is millimetres and float depth metres, unless `depth_unit` says otherwise.
        Labels of 255 or −1 are not learnt from. `focal` is in pixels, for all frames or for each.
        `colour` (RGB or grey), `infrared` and each of your own `planes` have an image for each frame,
        aligned with its depth. With any of them, `depth` may be None. `rotate` is as for `open_dataset`.
        """
        description = _described(class_names, depth_unit)
        images = named_channels(colour, infrared, planes)
        sources = array_sources(depth, labels, focal, description.depth_unit_m, images, gravity_for(rotate))
        return cls("the dataset", sources, description, as_ignored(ignore))

    @classmethod
    def from_frames(
        cls, frames: Iterable[Frame], *, ignore: Ignore = None, class_names: Mapping[int, str] | None = None
    ) -> "Dataset":
        """From `Frame`s that have masks. Each keeps its own camera and depth unit."""
        sources = tuple(frame_source(frame, number) for number, frame in enumerate(frames))
        if not sources:
            raise InputError("`frames` is empty; give at least one Frame with a mask")
        return cls("the dataset", sources, _described(class_names), as_ignored(ignore))

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def shape(self) -> tuple[int]:
        """By this, scikit-learn indexes a dataset as it would an array, so that its folds are datasets."""
        return (len(self),)

    def __getitem__(self, which: int | slice | Sequence[int] | Array) -> "Dataset":
        numbers = np.atleast_1d(np.arange(len(self))[which])
        store = self.store if np.array_equal(numbers, range(len(self))) else None
        return replace(self, sources=tuple(self.sources[i] for i in numbers), store=store, is_chosen=True)

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} frames from {self.origin}>"

    @property
    def names(self) -> list[str]:
        return [source.name for source in self.sources]

    def mirrored(self) -> "Dataset":
        """With each frame and its mask turned left to right. The masks keep their classes."""
        return replace(self, sources=tuple(map(Source.mirrored, self.sources)), store=None, setups=None)

    def set_up(self, expected: Expectations | None = None) -> "Dataset":
        """With each recording's turn and unit worked out, from its geometry and what a model expects."""
        if self.setups or self.store:
            return self
        setups = Setups(expected or Expectations(levels=self.levels))
        recordings: dict[str, list[int]] = {}
        for i, source in enumerate(self.sources):
            recordings.setdefault(posixpath.dirname(source.name), []).append(i)
        for numbers in recordings.values():
            if expected or len(numbers) > 2:  # geometry alone is never sure from fewer
                setups.survey(numbers, lambda i: self._read(i)[0])
        return replace(self, setups=setups)

    def using(self, families: Families | None) -> "Dataset":
        """Set to read what these features need, or the default ones. It raises if a frame lacks that."""
        families = families or default_families({name for source in self.sources for name in source.images})
        wants_depth = needs_depth(families)
        sources = tuple(source.using(families) for source in self.sources)
        for source in sources:
            if wants_depth and DEPTH not in source.images:
                raise InputError(
                    f"{self.origin} has no depth frames, and the features {','.join(families)} need them; "
                    f"to learn from its images alone, train with `features={','.join(source.images)!r}`"
                )
            require_channels(channels_of(families), source.images, source.origin if source.is_file else None)
        return replace(self, sources=sources, families=families, store=self.store if wants_depth else None)

    def named_as(self, classes: Classes) -> "Dataset":
        """If a tool numbered its classes, set to give each the code that its name has in `classes`."""
        declared = self.description.classes
        codes = {member.name: member.code for member in classes}
        if not (declared or self.description.mask_values) and all(isinstance(c, str) for c in codes.values()):
            return replace(self, description=replace(self.description, mask_values=COLOURS))
        is_painted = self.description.is_painted
        if not (self.description.names_from or is_painted) or codes.keys().isdisjoint(
            entry.name for entry in declared
        ):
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
        coloured = tuple(replace(entry, value=None) for entry in declared if entry.colour and not is_painted)
        return replace(
            self,
            description=replace(self.description, classes=coloured, names_from=None, is_painted=False),
            ignore=tuple(code for code in ignored if isinstance(code, str)),
            recoding=tuple(recoding.items()),
        )

    @cached_property
    def levels(self) -> Levels:
        """Of its colour: those of the model that it is `set_up` for, or else its own."""
        if self.setups:
            return self.setups.expected.levels
        if not self.sources or COLOUR not in channels_of(self._families_of(self.sources[0])):
            return UNKNOWN_LEVELS
        first = self._read(0)[0].colour
        most = MEASURED_8_BIT_FRAMES if first.dtype == np.uint8 else MEASURED_FRAMES
        others = (self._read(i)[0].colour for i in range(0, len(self), -(-len(self) // most))[1:])
        return Levels.of(each for each in chain([first], others) if each is not None)

    def _families_of(self, source: Source) -> Families:
        return self.families or (DEPTH_ONLY if DEPTH in source.images else in_order(source.images))

    @cached_property
    def indexer(self) -> MaskIndexer:
        description = self.description
        return MaskIndexer(
            origin=self.origin,
            declared=description.classes,
            by_colour=description.by_colour,
            by_palette=description.mask_values == COLOURS,
            ignore=self.ignore,
            recoding=self.recoding,
            n_frames=len(self),
        )

    def _read(self, i: int) -> tuple[Frame, Families, Callable[[Array, Array], Mask]]:
        """Frame `i` as stored, the families that it was read for, and `index(mask, has_reading)`."""
        source = self.sources[i]
        families = self._families_of(source)
        frame, palette = source.read(families)
        frame = self.setups.apply(frame) if self.setups else frame
        shape = frame.shape
        check_size(shape, source.origin)
        mask = _fitted_mask(frame.mask, shape, source)
        is_resized = mask is not frame.mask
        if is_resized or families != DEPTH_ONLY:
            images = frame.images.items()
            frame = frame.with_images(
                {n: as_given(n, image, shape, source.images[n]) for n, image in images}, mask=mask
            )
        index = partial(
            self.indexer.index,
            palette=palette,
            origin=source.mask_origin,
            is_file=source.is_file,
            is_resized=is_resized,
        )
        return frame, families, index

    def frame(self, i: int, resolution_m: float = MILLIMETRE) -> Frame:
        """Read and check frame `i`. Its depth is (H, W) uint16 multiples of `resolution_m`, 0 for no reading.

        Its mask holds class values, with 255 for no label; or RGBA, if nothing gives its colours values.
        It has the images that `using` asked for, or all of them if it has no depth.
        """
        frame = self.stored(i, resolution_m)
        if frame.depth is not None:
            frame = replace(frame, depth=depth_in(frame, resolution_m), depth_unit=resolution_m)
        return replace(frame, mask=self.indexer.pixels(frame.mask, readings_of(frame, resolution_m)))

    def stored(self, i: int, resolution_m: float = MILLIMETRE) -> Frame:
        """Frame `i` with its depth as it is stored, and a `Mask`."""
        frame, _, index = self._read(i)
        return replace(frame, mask=index(frame.mask, readings_of(frame, resolution_m)))

    def indexed(self, i: int, resolution_m: float = MILLIMETRE, like: Camera = KINECT) -> CanonicalFrame:
        """Frame `i` as it is learnt from and scored: `canonical`, with 0 for no reading and a `Mask`."""
        stored, families, index = self._read(i)
        frame = canonical(self.levels.apply(stored), families, resolution_m, like)
        depth, has_reading = self.indexer.scans.find_readings(frame.depth)
        return frame.with_images(frame.images, depth=depth, mask=index(frame.mask, has_reading))

    def as_canonical(self, maps: Iterable[Any]) -> list[Any]:
        """Each frame's (H, W) map on the pixels of its `indexed` frame. Anything else is left as it is."""
        moved = list(maps)
        for i, each in enumerate(moved[: len(self)]):
            if np.ndim(each) == 2:
                frame = self._read(i)[0]
                if np.shape(each) == frame.shape:
                    camera = frame.camera or Camera(*frame.shape[::-1], KINECT.fx)
                    moved[i] = Rectification.of(camera, roll_degrees(frame.gravity)).apply(np.asarray(each))
        return moved

    def map(
        self,
        work: Callable[[CanonicalFrame], Result],
        resolution_m: float,
        threads: int | None,
        like: Camera = KINECT,
    ) -> Iterator[Result]:
        """`work` of each `indexed` frame, in order, read on several threads."""
        if not self.sources:
            raise InputError(f"no frames of {self.origin} were selected")

        def read(i: int) -> tuple[Mask, Result]:
            frame = self.indexed(i, resolution_m, like)
            return frame.mask.without_pixels(), work(frame)

        def read_all() -> Iterator[tuple[Mask, Result]]:
            first = self.indexed(0, resolution_m, like)
            task_frames = min(max(_TASK_PIXELS // first.depth.size, 1), _MOST_TASK_FRAMES)
            yield first.mask.without_pixels(), work(first)
            del first
            tasks = blocks_of(range(1, len(self)), task_frames)
            yield from chain.from_iterable(map_ahead(lambda task: [*map(read, task)], tasks, threads))

        return self.indexer.watched(read_all())


def _described(class_names: Mapping[int, str] | None, depth_unit: str | float | None = None) -> Description:
    declared = tuple(Declared(str(name), int(value)) for value, name in sorted((class_names or {}).items()))
    check_distinct(declared)
    return replace(Overrides(depth_unit=depth_unit).describe(None), classes=declared)


def _fitted_mask(mask: Array, shape: tuple[int, ...], source: Source) -> Array:
    """Tools annotate the colour image, which may be larger. Arrays of another size are a slip."""
    if mask.ndim not in (2, 3):
        shapes = f"{source.origin} has shape {shape} and {source.mask_origin} {mask.shape}"
        raise InputError(f"{shapes}; each must be one frame, (height, width)")
    if mask.shape[:2] == shape:
        return mask
    fitted = resized(mask, shape) if source.is_file else None
    if fitted is None:
        or_else = ", or have its proportions" if source.is_file else ""
        raise InputError(
            f"{source.mask_origin} is {mask.shape[1]}×{mask.shape[0]} but {source.origin} is "
            f"{shape[1]}×{shape[0]}; a mask must be the size of its frame{or_else}"
        )
    return fitted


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
    """From what `fit` and `score` take: a Dataset or Frames alone, or depth with masks and other `images`."""
    frames = [data] if isinstance(data, Frame) else data
    if isinstance(frames, list | tuple) and any(isinstance(each, Frame) for each in frames):
        data = Dataset.from_frames(frames)
    if not isinstance(data, Dataset):
        if masks is None:
            raise InputError(
                "give depth and its masks, or a Dataset from open_dataset or Dataset.from_arrays"
            )
        depth, images = sole_image_first(data, images, families)
        return Dataset.from_arrays(depth, masks, focal, depth_unit=depth_unit, planes=images)
    if images or not (masks is None and focal is None and depth_unit is None):
        raise InputError(
            "a Dataset or a Frame has its own masks, images, focal length and unit; give those to it"
        )
    return data


def nothing_labelled(data: Dataset, purpose: str) -> InputError:
    return InputError(
        f"{data.origin} has no pixel with both depth and a label, so there is nothing to {purpose}"
    )


def files_of(*datasets: Dataset) -> list[str]:
    sources = (source for data in datasets for source in data.sources)
    return [name for source in sources for name in source.origins]


def as_ignored(ignore: Ignore) -> tuple[int | str, ...]:
    if ignore is None:
        return ()
    return tuple(ignore) if isinstance(ignore, Iterable) and not isinstance(ignore, str) else (ignore,)
