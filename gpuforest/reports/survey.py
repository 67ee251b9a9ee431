"""A look at every frame of a dataset, to find trouble before training."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.families import default_families
from gpuforest.core.frame import Frame
from gpuforest.core.limits import NO_LABEL
from gpuforest.core.parallel import map_ahead
from gpuforest.core.progress import stage
from gpuforest.core.tables import format_table, some_of
from gpuforest.data.channels import content_hash, fits
from gpuforest.data.dataset import Dataset, Ignore, as_ignored
from gpuforest.data.depth.checks import find_doubt, refuse_swapped_bytes
from gpuforest.data.depth.units import (
    MILLIMETRE,
    PLAUSIBLE_RATIOS,
    depth_in,
    far_note,
    may_be_packed,
    median_reading,
    unit_of,
    warn_if_implausible,
)
from gpuforest.data.layouts.description import Description, Overrides
from gpuforest.data.layouts.folders import FrameFiles
from gpuforest.data.layouts.labelled import find_labelled_frames
from gpuforest.data.layouts.unpaired import note_on_unpaired
from gpuforest.data.mask_checks import doubt_about_classes
from gpuforest.data.masks.classes import Classes
from gpuforest.data.masks.colours import PaletteCheck
from gpuforest.data.masks.stored import Code, Mask
from gpuforest.data.opening import dataset_of, store_at, stored_dataset
from gpuforest.data.sources import read_frame
from gpuforest.reports.duplicates import Duplicate, find_duplicates, split_of, thumbnail

_RARE_SHARE = 0.001
_FEW_READINGS = 0.2  # of the usual frame's


@dataclass(frozen=True, eq=False)
class _FrameStats:
    """All that is kept of a frame."""

    files: FrameFiles
    size: str
    unit_m: float | None  # None for a frame with no depth
    focal_px: float | None
    median_m: float
    valid_share: float
    content_hash: bytes
    thumbnail: Array
    mask: Mask | None  # without its pixels
    misaligned: list[str]  # the channels whose images have other proportions than the depth
    doubt: str | None  # that it is what it is read as


@dataclass(frozen=True)
class ClassShare:
    name: str
    value: int
    colour: str
    pixels: int
    share: float  # of the labelled pixels
    frames: int


@dataclass(frozen=True, repr=False)
class Survey:
    """What a dataset holds, and what may be wrong with it. `print` it, or take `to_dict`."""

    frames: int
    pairs: int
    splits: dict[str, int]
    sizes: dict[str, int]
    focal_px: list[float]  # the least and the greatest, or empty if none is given
    depth_units_m: list[float]
    median_m: float
    hole_share: float
    unlabelled_share: float  # of the pixels with depth, in frames with a mask
    classes: list[ClassShare]
    duplicates: list[Duplicate]
    notes: list[str]
    errors: list[str]  # each would stop training
    images: dict[str, int] = field(default_factory=dict)  # how many frames have colour, and infrared
    names_from: str | None = None  # the file that names the classes, if a tool wrote it

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        def counted(counts: dict[str, int]) -> str:
            return some_of([f"{key} ({count:,})" for key, count in counts.items()], 6)

        facts = [
            ["Frames", f"{self.frames:,}, of which {self.pairs:,} have a mask"],
            ["Splits", counted(self.splits)],
            ["Sizes", counted(self.sizes)],
            ["Images", counted(self.images)],
            ["Class names", f"from {self.names_from}" if self.names_from else ""],
        ]
        depth_facts = [
            ["Focal", " to ".join(f"{focal:g} px" for focal in sorted(set(self.focal_px))) or "not given"],
            ["Depth unit", ", ".join(f"{unit * 1000:g} mm" for unit in self.depth_units_m)],
            ["Median depth", f"{self.median_m:.3f} m"],
            ["Holes", f"{self.hole_share:.1%} of pixels have no reading"],
        ]
        features = ",".join(default_families(self.images))
        facts += (
            depth_facts
            if self.depth_units_m
            else [["Depth", f"none, so training takes `features={features!r}`"]]
        )
        if self.pairs:
            pixels = "pixels with depth" if self.depth_units_m else "pixels"
            facts.append(["Unlabelled", f"{self.unlabelled_share:.1%} of the masks' {pixels}"])
        parts = [format_table([fact for fact in facts if fact[1]], n_left=2)]
        if self.classes:
            rows = [
                [c.name, str(c.value), c.colour, f"{c.pixels:,}", f"{c.share:.2%}", f"{c.frames:,}"]
                for c in self.classes
            ]
            parts.append(format_table([["class", "value", "colour", "pixels", "share", "frames"], *rows]))
        trouble = [f"- {line}" for line in (*self.errors, *self.notes)]
        return "\n\n".join([*parts, "\n".join(["To check:", *trouble]) if trouble else "No trouble found."])


def _stats(files: FrameFiles, frame: Frame, check: bool) -> _FrameStats:
    """From a frame as it is stored. `check` is that its numbers look like depth."""
    doubt = None
    unit_m = None
    median_m = 0.0
    if frame.depth is None:  # its first image stands for it, with no pixel at 0
        picture = next(iter(frame.images.values()))
        image = np.atleast_3d(picture).sum(axis=2, dtype=np.float32) + 1
        doubt = may_be_packed(picture) if files.is_unnamed else None
    else:
        image = depth_in(frame)
        unit_m = unit_of(frame)
        median_m = median_reading(image) * MILLIMETRE
        if check:
            refuse_swapped_bytes(frame.depth, frame.origin)
            doubt = find_doubt(frame.depth)
    return _FrameStats(
        files,
        f"{image.shape[1]}×{image.shape[0]}",
        unit_m,
        frame.camera.fx if frame.camera else None,
        median_m,
        np.count_nonzero(image) / image.size,
        content_hash(image),
        thumbnail(image),
        frame.mask and frame.mask.without_pixels(),
        [name for name, path in files.channels.items() if not fits(path, image.shape)],
        doubt,
    )


def _open(
    folder: Path, overrides: Overrides, ignore: Ignore
) -> tuple[list[FrameFiles], Dataset, Callable[[FrameFiles], _FrameStats]]:
    """The frames of a folder or a store, a dataset of those with masks, and what reads one."""
    if store := store_at(folder):
        data = stored_dataset(store, overrides, ignore)
        frames = [FrameFiles(name, store, store) for name in data.names]
    else:
        frames, description = find_labelled_frames(folder, overrides.describe(folder), as_ignored(ignore))
        data = dataset_of(folder, frames, description, ignore, check=False)
    numbers = {(files.name, files.origin): i for i, files in enumerate(each for each in frames if each.mask)}

    def read(files: FrameFiles) -> _FrameStats:
        if files.mask:
            frame = data.stored(numbers[files.name, files.origin])
        else:
            frame = read_frame(files, data.description, files.families)
        return _stats(files, frame, check=not store and data.description.depth_encoding is None)

    return frames, data, read


def _count_classes(
    masked: Sequence[Mask],
    description: Description,
    ignore: Sequence[int | str],
    errors: list[str],
) -> tuple[Classes, Array]:
    """The classes and (masks, 256) pixels by class number.

    A mask that holds an unknown code adds its message to `errors`.
    """
    found: dict[Code, str] = {}
    palette: dict[Code, str] = {}
    palettes = PaletteCheck(description.classes)
    for mask in masked:
        found = dict.fromkeys(mask.codes, mask.origin) | found
        palette = mask.palette | palette
        palettes.add(mask)
    classes = Classes.discover(found, description.classes, ignore, palette, names_from=description.names_from)
    counts = np.zeros((len(masked), 256), int)
    for row, mask in zip(counts, masked, strict=True):
        try:
            np.add.at(row, classes.lookup(mask.codes, mask.origin)[: len(mask.codes)], mask.counts)
        except InputError as error:
            errors.append(str(error))
    return classes, counts


def _depth_notes(
    seen: Sequence[_FrameStats], median_m: float, duplicates: Sequence[Duplicate]
) -> dict[str, list[str]]:
    usual_share = np.median([frame.valid_share for frame in seen])

    def copies(exact: bool, crossing: bool) -> list[str]:
        chosen = (d for d in duplicates if (d.exact, d.crosses_splits) == (exact, crossing))
        return [f"{d.second} {'=' if exact else '≈'} {d.first}" for d in chosen]

    return {
        "Frames repeated in another split, which makes scores too high": copies(True, True),
        "Near-copies of a frame in another split, which may make scores too high": copies(False, True),
        "Repeated frames": copies(True, False),
        "Frames with few readings or none": [
            f.files.name for f in seen if f.valid_share <= _FEW_READINGS * usual_share
        ],
        "Frames far nearer or farther than the rest, perhaps in another unit": [
            f"{f.files.name} ({f.median_m:.3g} m)"
            for f in seen
            if f.median_m and not PLAUSIBLE_RATIOS[0] <= f.median_m / median_m <= PLAUSIBLE_RATIOS[1]
        ],
    }


def _image_notes(seen: Sequence[_FrameStats], images: Iterable[str]) -> dict[str, list[str]]:
    notes = {}
    for name in images:
        notes[f"Frames with no {name} image"] = [f.files.name for f in seen if name not in f.files.channels]
        notes[f"Frames whose {name} is unreadable or of other proportions, and cannot be learnt from"] = [
            f.files.name for f in seen if name in f.misaligned
        ]
    return notes


def _mask_notes(masked: Sequence[_FrameStats], classes: Classes, counts: Array) -> dict[str, list[str]]:
    """Each kind of trouble with the masks, and the names that it affects. `counts` is (masks, classes)."""
    totals = counts.sum(axis=0)
    splits = np.array([split_of(frame.files.name) for frame in masked])
    is_rare = (totals > 0) & (totals < _RARE_SHARE * totals.sum())

    def named(chosen: Array) -> list[str]:
        return [classes.names[k] for k in np.flatnonzero(chosen)]

    return {
        "Masks with nothing to learn from": [
            f.files.name for f, row in zip(masked, counts, strict=True) if not row.any()
        ],
        "Masks with pixels snapped to their classes' colours": [
            f"{f.files.name} ({f.mask.n_snapped:,})" for f in masked if f.mask and f.mask.n_snapped
        ],
        "Masks of another size, which are resized to their frames by nearest neighbour": [
            f.files.name for f in masked if f.mask and f.mask.is_resized
        ],
        "Classes with no pixel": named(totals == 0),
        f"Classes under {_RARE_SHARE:.1%} of the pixels, which `balanced` may help": named(is_rare),
    } | {
        f"Classes missing from {split}": named((totals > 0) & ~counts[splits == split].any(axis=0))
        for split in sorted(set(splits) - {""})
    }


def survey_dataset(
    path: str | Path, *, ignore: Ignore = None, progress: bool = False, **reading: Any
) -> Survey:
    """Sum up every frame of a folder or a store. A bad file is listed, and the rest are still read.

    `reading` takes the options of `open_dataset`.
    """
    folder = Path(path)
    frames, data, read = _open(folder, Overrides(**reading), ignore)
    description = data.description

    def look(files: FrameFiles) -> _FrameStats | str:
        try:
            return read(files)
        except InputError as error:
            return str(error)

    results = []
    with stage("Reading frames", len(frames), progress) as advance:
        for result in map_ahead(look, frames, None):
            results.append(result)
            advance(len(results))
    seen = [r for r in results if isinstance(r, _FrameStats)]
    errors = [r for r in results if isinstance(r, str)]
    if not seen:
        raise InputError(errors[0])

    masked = [frame for frame in seen if frame.mask]
    masks = [frame.mask for frame in masked if frame.mask]
    classes, counts = _count_classes(masks, description, data.ignore, errors)
    by_class = counts[:, : len(classes)]
    n_labelled = max(by_class.sum(), 1)
    median_m = float(np.median([frame.median_m for frame in seen if frame.median_m] or [0]))
    warn_if_implausible(median_m, folder)
    with_depth = [frame for frame in seen if frame.valid_share]
    duplicates = find_duplicates(
        [f.files.name for f in with_depth],
        [f.content_hash for f in with_depth],
        [f.thumbnail for f in with_depth],
    )
    findings = {"Frames with no mask, which training skips": [f.name for f in frames if not f.mask]}
    findings |= _depth_notes(seen, median_m, duplicates)
    images = dict(sorted(Counter(name for files in frames for name in files.channels).items()))
    findings |= _image_notes(seen, images)
    if masked:
        findings |= _mask_notes(masked, classes, by_class)
    notes = [f"{title} ({len(names):,}): {some_of(names)}" for title, names in findings.items() if names]
    if doubted := [frame for frame in seen if frame.doubt]:
        names = some_of([frame.files.name for frame in doubted])
        unlike = "depth" if doubted[0].unit_m else "photos"
        notes.append(f"Frames unlike {unlike} ({len(doubted):,}): {names}. The first {doubted[0].doubt}")
    is_unit_assumed = not (description.depth_unit_m or frames[0].camera)
    if is_unit_assumed and (note := far_note(median_m, seen[0].unit_m or 0)):
        notes.append(note)
    try:
        doubt = doubt_about_classes(data, classes, by_class.sum(axis=0), masks)
    except InputError as error:
        errors.append(str(error))
    else:
        notes += [doubt[0].upper() + doubt[1:]] if doubt else []
    if not any(files.mask for files in frames):
        notes += filter(None, [note_on_unpaired(folder, frames)])
    focals = [frame.focal_px for frame in seen if frame.focal_px]
    if len(focals) < len(seen) and any(files.depth for files in frames):
        notes.append(
            "No focal length is given, and only some sizes of frame allow a guess; give `focal` or `camera`"
        )
    if [member.code for member in classes] == [0, NO_LABEL]:
        notes.append("The masks hold only 0 and 255, so these are taken as two classes")
    elif renumbering := classes.describe_renumbering():
        notes.append(renumbering)
    return Survey(
        frames=len(frames),
        pairs=sum(files.mask is not None for files in frames),
        splits=dict(Counter(filter(None, (split_of(files.name) for files in frames)))),
        sizes=dict(Counter(frame.size for frame in seen).most_common()),
        focal_px=[min(focals), max(focals)] if focals else [],
        depth_units_m=sorted({frame.unit_m for frame in seen if frame.unit_m}),
        median_m=round(median_m, 6),
        hole_share=1 - float(np.mean([frame.valid_share for frame in seen])),
        unlabelled_share=float(counts[:, NO_LABEL].sum() / max(counts.sum(), 1)),
        classes=[
            ClassShare(
                c.name, c.value, c.colour, int(n.sum()), float(n.sum() / n_labelled), int((n > 0).sum())
            )
            for c, n in zip(classes, by_class.T, strict=True)
        ],
        duplicates=duplicates,
        notes=notes,
        errors=errors,
        images=images,
        names_from=description.names_from,
    )
