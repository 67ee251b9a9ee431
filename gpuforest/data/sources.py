"""How a frame is read, as it is stored: from its files, from a store, from memory, or mirrored."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from gpuforest.backends.base import on_host
from gpuforest.core import checks
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.families import COLOUR, DEPTH, DEPTH_ONLY, INFRARED, Families, channels_of, needs_depth
from gpuforest.core.frame import Frame
from gpuforest.data.cameras.intrinsics import PartialCamera
from gpuforest.data.channels import read_as_shown, read_channel, read_onto
from gpuforest.data.depth.checks import CHECK_EVERY
from gpuforest.data.depth.units import depth_component, depth_has_components, unit_by_name
from gpuforest.data.formats.images import check_size, orientation_of, same_proportions, turned
from gpuforest.data.layouts.description import OBJECTS, Description
from gpuforest.data.layouts.folders import FrameFiles
from gpuforest.data.layouts.own_planes import own_plane_files, read_own
from gpuforest.data.masks.stored import UNLABELLED, as_one_class, merged, read_mask
from gpuforest.data.store.frames import FrameStore

Stored: TypeAlias = tuple[Frame, list[int]]  # with its mask as stored, and that mask's flat palette


@dataclass(frozen=True)
class Source:
    """Where one of a dataset's frames comes from. `read` gives it with what some families need."""

    name: str
    images: Mapping[str, str]  # the origin of each that it has, by family; the depth is first
    mask_origin: str
    read: Callable[[Families], Stored] = field(repr=False)
    is_file: bool = False
    other_files: tuple[str, ...] = ()  # that it is read from, such as a camera file
    is_unnamed: bool = False  # its one image serves as depth or as a picture, whichever is needed

    @property
    def origin(self) -> str:
        return next(iter(self.images.values()))

    @property
    def origins(self) -> tuple[str, ...]:
        return *self.images.values(), self.mask_origin, *self.other_files

    def using(self, families: Families) -> "Source":
        needed = DEPTH if needs_depth(families) else channels_of(families)[0]
        is_changed = self.is_unnamed and needed not in self.images and needed in (DEPTH, COLOUR, INFRARED)
        source = replace(self, images={needed: self.origin}) if is_changed else self
        own = own_plane_files(self.origin, families) if self.is_file else {}
        return (
            replace(source, images={**source.images, **{name: str(own[name]) for name in own}})
            if own
            else source
        )

    def mirrored(self) -> "Source":
        return replace(self, read=partial(_read_mirrored, self.read))


def _read_mirrored(read: Callable[[Families], Stored], families: Families) -> Stored:
    frame, palette = read(families)
    mirrored = replace(
        frame,
        depth=None if frame.depth is None else frame.depth[:, ::-1],
        camera=frame.camera and frame.camera.mirrored(),
        mask=frame.mask[:, ::-1],
        gravity=None if frame.gravity is None else (-frame.gravity[0], *frame.gravity[1:]),
    )
    return mirrored.with_images({name: image[:, ::-1] for name, image in frame.images.items()}), palette


def read_frame(
    files: FrameFiles, description: Description, families: Families = DEPTH_ONLY, check: bool = False
) -> Frame:
    """With those of the families' images that the frame has.

    `check` is that its numbers look like depth.
    """
    return Frame(**_frame_fields(files, description, families, check))


def _frame_fields(files: FrameFiles, description: Description, families: Families, check: bool) -> Any:
    names = channels_of(families)
    files = files.using(families)
    fields: dict[str, Any] = {"name": files.name, "origin": str(files.origin), "time_s": files.time_s}
    fields["gravity"] = description.gravity_of(files.name)
    if needs_depth(families):
        if files.depth is None:
            raise InputError(
                f"{files.origin} has no depth frame beside it; only a model without depth can label it"
            )
        depth = description.read_depth(files.depth, check, files.page)
        camera = description.camera_for(files, depth.shape)
        unit_m = description.unit_for(files) or unit_by_name(depth, files.depth)
        fields |= {"depth": depth, "camera": camera, "depth_unit": unit_m}
        read: Callable[[Path, int | None], Array] = partial(read_onto, depth)
    else:  # a mask lies as its depth does
        read = read_channel if files.depth else read_as_shown
    fields["planes"] = {
        name: read_own(path) for name, path in own_plane_files(files.origin, families).items()
    }
    return fields | {name: read(files.channels[name], files.page) for name in names if name in files.channels}


def _read_files(files: FrameFiles, description: Description, check: bool, families: Families) -> Stored:
    assert files.mask is not None
    fields = _frame_fields(files, description, families, check)
    shape = next(fields[name] for name in (DEPTH, *channels_of(families)) if name in fields).shape[:2]
    palette: list[int] = []
    if files.annotation:
        mask = files.annotation.mask(shape)
    else:
        can_snap = any(entry.colour for entry in description.classes)
        mask, palette = read_mask(files.mask, can_snap, description.mask_array, files.page)
    for path in files.more_masks:
        mask = merged(mask, files.mask, path)
    if description.mask_values == OBJECTS and not files.annotation:
        mask, palette = as_one_class(mask), []
    if files.depth is None:  # most tools save a mask as its photo is shown, and some as it is stored
        mask = turned(mask, orientation_of(files.mask))
        mask = mask if same_proportions(mask.shape, shape) else turned(mask, orientation_of(files.origin))
    return Frame(**fields, mask=np.ascontiguousarray(mask)), palette


def file_sources(frames: Sequence[FrameFiles], description: Description, check: bool) -> tuple[Source, ...]:
    """For frames that have masks. With `check`, some of them are checked for looking like depth."""
    return tuple(
        Source(
            files.name,
            {name: str(path) for name, path in {DEPTH: files.depth, **files.channels}.items() if path},
            str(files.mask),
            partial(_read_files, files, description, check and number % CHECK_EVERY == 0),
            is_file=True,
            other_files=tuple(map(str, files.others)),
            is_unnamed=files.is_unnamed,
        )
        for number, files in enumerate(frames)
    )


def _read_stored(
    store: FrameStore, i: int, name: str, origin: str, given: Description, _: Families
) -> Stored:
    depth, mask = store.whole_frame(i)[:2]
    camera = given.camera_of(name, depth.shape, origin, PartialCamera(float(store.focal_px[i])))
    frame = Frame(depth, camera=camera, mask=mask, depth_unit=given.depth_unit_m, gravity=given.gravity)
    return replace(frame, name=name, origin=origin), []


def stored_sources(store: FrameStore, path: Path, description: Description) -> tuple[Source, ...]:
    """A store keeps no names, so its frames are numbered."""
    sources = []
    for number, i in enumerate(np.flatnonzero(store.is_original).tolist()):
        name = f"{number:06d}"
        origin = f"{path}[{number}]"
        read = partial(_read_stored, store, i, name, origin, description)
        sources.append(Source(name, {DEPTH: origin}, origin, read))
    return tuple(sources)


def _fetched(array: Any) -> Array:
    """Frames are sampled on the host, so arrays on a GPU are fetched. What is masked becomes 0."""
    return np.asarray(array.filled(0) if np.ma.isMaskedArray(array) else on_host(array))


def _fetched_mask(labels: Any) -> Array:
    """What is masked has no label."""
    mask = _fetched(labels)
    if not np.ma.is_masked(labels):
        return mask
    if mask.ndim == 3 and mask.shape[2] > 1:
        is_shown = ~labels.mask.any(axis=2) & (mask[:, :, 3:] != 0).all(axis=2)
        return np.dstack([mask[:, :, :3], np.uint8(255) * is_shown])
    return np.where(labels.mask, UNLABELLED, mask.astype(np.result_type(mask, np.int16)))


def _read_memory(frame: Frame, focal_px: float | None, mask_origin: str, families: Families) -> Stored:
    mask = _fetched_mask(frame.mask)
    depth = _fetched(frame.depth) if needs_depth(families) else None
    camera = frame.camera
    if depth is not None:
        if depth.ndim == 3 and depth_has_components(depth.shape):
            depth = depth_component(depth, frame.origin)
        if depth.ndim != 2:
            shapes = f"{frame.origin} has shape {depth.shape} and {mask_origin} {mask.shape}"
            raise InputError(f"{shapes}; each must be one frame, (height, width)")
        if focal_px:
            check_size(depth.shape, frame.origin)
            camera = PartialCamera(focal_px).fitted(depth.shape, frame.origin)
    images = {name: _fetched(frame.images[name]) for name in channels_of(families)}
    return frame.with_images(images, depth=depth, camera=camera, mask=mask), []


def frame_source(frame: Frame, number: int, focal_px: float | None = None) -> Source:
    """For a frame in memory, which messages call by its number. `focal_px` takes the place of its camera."""
    if not isinstance(frame, Frame):
        raise InputError(f"frames[{number}] is a {type(frame).__name__}; give a gpuforest.Frame")
    if frame.mask is None:
        raise InputError(f"frames[{number}] has no mask; give it one, as in Frame(depth, mask=labels)")
    images = {name: f"{name}[{number}]" for name in [*[DEPTH] * (frame.depth is not None), *frame.images]}
    if not images:
        raise InputError(f"frames[{number}] has only a mask; give it depth, `colour`, `infrared` or `planes`")
    named = replace(frame, name=frame.name or str(number), origin=next(iter(images.values())))
    mask_origin = f"labels[{number}]"
    return Source(named.name, images, mask_origin, partial(_read_memory, named, focal_px, mask_origin))


def array_sources(
    depth: Any, labels: Any, focal: Any, unit_m: float | None, images: Mapping[str, Any], gravity: Any
) -> tuple[Source, ...]:
    """From what `Dataset.from_arrays` takes."""
    if depth is None and not images:
        raise InputError("`depth` is None; give it, or else `colour`, `infrared` or `planes`")
    leading = labels if depth is None else depth
    if len(leading) and (np.ndim(leading[0]) == 1 or _is_one_frame(leading)):
        depth = None if depth is None else [depth]
        labels = [labels]
        images = {name: [image] for name, image in images.items()}
    depth = [None] * len(labels) if depth is None else depth
    focals = [focal] * len(depth) if focal is None or np.ndim(focal) == 0 else focal
    if not 0 < len(depth) == len(labels) == len(focals):
        counts = f"{len(depth)} depth frames, {len(labels)} masks and {len(focals)} focal lengths"
        raise InputError(f"found {counts}; give the same number of each, and at least one")
    for name, each in images.items():
        if len(each) != len(labels):
            raise InputError(f"found {len(each)} {name} images for {len(labels)} masks; give one for each")
    sources = []
    for i in range(len(depth)):
        frame = Frame(depth[i], mask=labels[i], depth_unit=unit_m, gravity=gravity)
        frame = frame.with_images({name: each[i] for name, each in images.items()}) if images else frame
        sources.append(frame_source(frame, i, None if focals[i] is None else checks.focal_px(focals[i])))
    return tuple(sources)


def _is_one_frame(array: Any) -> bool:
    """Whether an array is one frame with a last axis for each pixel's numbers, and not a stack."""
    shape = tuple(getattr(array, "shape", ()))
    return len(shape) == 3 and depth_has_components(shape)
