"""Folders of photos or micrographs with no depth: which files are the pictures, and whose each mask is.

Such sets name their masks in more ways than a table could list, so a word in a name is taken as a hint, and
the pixels decide.
"""

import re
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice, product
from pathlib import Path

from gpuforest.core.errors import InputWarning
from gpuforest.core.families import COLOUR, DEPTH, INFRARED
from gpuforest.core.tables import some_of
from gpuforest.data.formats import CONTAINER_EXTENSIONS, JPEG_EXTENSIONS, PICTURE_EXTENSIONS
from gpuforest.data.formats.images import is_picture
from gpuforest.data.layouts.contents import looks_like_mask, looks_like_picture
from gpuforest.data.layouts.depth_files import without_results
from gpuforest.data.layouts.names import MASK, Named, Sureness

_MASK_WORDS = (
    r"masks?|label(?:s|l?ed|_?ids)?|gts?|ground[_ -]?truths?|truths?|annot(?:ations?)?|anns?|targets?|"
    r"trimaps?|segs?|(?:simple )?segment(?:ations?|ed)?|semantics?|manual\d?"
)
_IMAGE_WORDS = r"images?|imgs?|inputs?"
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_MASK_FOLDER = re.compile(rf"\b(?:(?:train|val|test)?(?:{_MASK_WORDS}))\b")
_ROLE_FOLDER = re.compile(rf"{_MASK_FOLDER.pattern}|\b(?:{_IMAGE_WORDS})\b")
_MASK_IN_STEM = re.compile(
    rf"(?:^|[_. -])(?:{_MASK_WORDS})$|^(?:{_MASK_WORDS})(?:[_. -]|(?=\d))", re.IGNORECASE
)
_IMAGE_IN_STEM = re.compile(rf"^(?:{_IMAGE_WORDS})(?:[_. -]|(?=\d)|$)", re.IGNORECASE)
_LAST_WORD = re.compile(r"[_. -](?:[a-zA-Z][a-zA-Z0-9]*|0000)$")  # nnU-Net numbers a picture's channel
CELLPOSE_PICKLE = "_seg.npy"
_FEWEST_NOT_STRAY = 8  # files that may be depth


@cache
def _words(folder_name: str) -> str:
    return " ".join(_WORD.findall(folder_name)).lower()


def _stem(each: Named) -> str:
    return each.key.rpartition("/")[2]


def _hinted_masks(folder: Path, unnamed: Sequence[Named]) -> list[Named]:
    """Such as train_masks/X.png, X_gt.png or X.png beside X.jpg, if a sort's first looks like a mask."""
    jpegs = {each.key: each for each in unnamed if each.file.ends_with(JPEG_EXTENSIONS)}
    sorts: dict[tuple[object, ...], list[Named]] = {}
    for each in unnamed:
        word = _MASK_IN_STEM.search(each.file.stem)
        is_beside_jpeg = jpegs.get(each.key, each) != each
        if word or is_beside_jpeg or any(_MASK_FOLDER.search(_words(name)) for name in each.file.folders):
            extension = each.file.parts[-1].rpartition(".")[2]
            sorts.setdefault((each.file.folders, word and word[0], extension), []).append(each)
    return [each for sort in sorts.values() if looks_like_mask(sort[0].file.below(folder)) for each in sort]


def _is_cellposes(each: Named, named: Sequence[Named]) -> bool:
    """It takes X_img with X_masks."""
    stem = each.file.stem
    return stem.endswith("_img") and any(other.file.stem == f"{stem[:-3]}masks" for other in named)


def _pictures_among(folder: Path, unnamed: Sequence[Named], named: Sequence[Named]) -> list[Named]:
    """None are, unless all that may be depth are pictures too, or are a few strays among many pictures."""
    deep = [*islice((n for n in unnamed if not is_picture(n.file.below(folder))), _FEWEST_NOT_STRAY)]
    images = [each for each in unnamed if not each.file.ends_with(CONTAINER_EXTENSIONS)]
    if not deep:
        return images
    keys = {each.key for each in deep}
    has_previews = any(each.key in keys and each not in deep for each in images)
    if not has_previews and (_is_cellposes(deep[0], named) or looks_like_picture(deep[0].file.below(folder))):
        return images
    stems = tuple(map(_stem, deep))
    unrelated = {_stem(each) for each in images if not _stem(each).startswith(stems)}
    if len(deep) == _FEWEST_NOT_STRAY or len(unrelated) <= 2 * len(deep):
        return []
    names = some_of([str(each.file) for each in deep])
    message = f"leaving out {len(deep)} file(s) among the pictures: {names}. For depth, give `depth_files`"
    warnings.warn(f"{folder}: {message}", InputWarning, stacklevel=5)
    return [each for each in images if each not in deep]


def _spellings(stems: Sequence[str]) -> list[Callable[[str], str]]:
    """Ways to take from these stems what says only what kind of file each is."""
    ways: list[Callable[[str], str]] = [str, lambda stem: _IMAGE_IN_STEM.sub("", stem)]
    if len({found and found[0] for found in map(_LAST_WORD.search, stems)}) == 1:
        ways.append(lambda stem: _LAST_WORD.sub("", stem))
    return ways


@cache
def _closeness(one: tuple[str, ...], other: tuple[str, ...]) -> int | None:
    """The words that two files' folders share, or None if they lie in different recordings."""
    own, others = (
        {name for name in folders if not _ROLE_FOLDER.search(_words(name))} for folders in (one, other)
    )
    if not (own <= others or others <= own):
        return None
    return len({*" ".join(map(_words, one)).split()} & {*" ".join(map(_words, other)).split()})


def _owners(
    pictures: Sequence[Named], masks: Sequence[Named], *spellings: Callable[[str], str]
) -> dict[Named, str]:
    """The key of each mask's picture: that of the same stem, and of several that in the closest folder."""

    def spelt(each: Named, spelling: Callable[[str], str]) -> str:
        """A frame that has a folder of its own goes by that."""
        stem = spelling(_MASK_IN_STEM.sub("", _stem(each)) if each.role == MASK else _stem(each))
        return stem or "".join(each.file.folders[-1:]).removesuffix("_json")

    by_stem: dict[str, list[Named]] = {}
    for each in pictures:
        by_stem.setdefault(spelt(each, spellings[0]), []).append(each)
    owners = {}
    for mask in masks:
        rivals = by_stem.get(spelt(mask, spellings[1]), ())
        scored = ((_closeness(mask.file.folders, each.file.folders), each.key) for each in rivals)
        ranked = sorted((score, key) for score, key in scored if score is not None)
        if ranked and all(score < ranked[-1][0] for score, _ in ranked[:-1]):
            owners[mask] = ranked[-1][1]
    return owners


def _paired(pictures: Sequence[Named], masks: Sequence[Named]) -> list[Named]:
    """The masks with their pictures' keys, by whichever spelling pairs the most."""
    keys = {each.key for each in pictures}
    if not masks or any(each.key in keys for each in masks):
        return [*masks]
    ways = product(*(_spellings([*map(_stem, files)]) for files in (pictures, masks)))
    owners = max((_owners(pictures, masks, *way) for way in ways), key=len)
    return [each._replace(key=owners.get(each, each.key)) for each in masks]


def as_pictures(folder: Path, named: Sequence[Named], may_be_depth: Sequence[Named]) -> list[Named] | None:
    """A folder's files, with the role of colour for pictures that are not named as anything.

    It is None for a folder of depth, or of what is named as depth.
    """
    unnamed = [each for each in may_be_depth if each.sureness > Sureness.PREFIX]
    as_depth = [each for each in may_be_depth if each.sureness <= Sureness.PREFIX]
    if 2 * len(as_depth) >= len(set(map(_stem, unnamed))) and as_depth:
        return None
    if not all(each.file.ends_with(PICTURE_EXTENSIONS) for each in as_depth):
        return None
    hinted = {each.file for each in _hinted_masks(folder, unnamed)}
    unnamed = [
        each for each in unnamed if each.file not in hinted and not each.file.ends_with((CELLPOSE_PICKLE,))
    ]
    found = _pictures_among(folder, unnamed, named)
    if unnamed and not found:
        return None
    images = [each for each in named if each.role in (COLOUR, INFRARED)]
    with_colour = {_stem(each) for each in images if each.role == COLOUR}
    pictures = [each._replace(role=COLOUR) for each in (*found, *as_depth) if _stem(each) not in with_colour]
    if not pictures + images:
        return None
    masks = without_results(folder, [each for each in named if each.role == MASK])
    keys = {each.key for each in pictures}
    if not any(each.key in keys for each in masks):  # face_mask.jpg may be a photo of one
        photos = [n for n in masks if n.file.ends_with(JPEG_EXTENSIONS) and len(masks) < len(pictures) / 2]
        photos = [each for each in photos if not looks_like_mask(each.file.below(folder))]
        masks = [each for each in masks if each not in photos]
        pictures += [Named(n.file, COLOUR, n.file.frame_name, Sureness.NOT_AT_ALL) for n in photos]
    masks = masks or [each._replace(role=MASK) for each in named if each.file in hinted]
    changed = {each.file: each for each in (*pictures, *_paired(pictures + images, masks))}
    return [changed.get(each.file, each) for each in named]


def with_unnamed_colour(folder: Path, named: list[Named], depth: Sequence[Named]) -> list[Named]:
    """Where nothing is named as colour, a picture that bears a depth frame's name is that frame's."""
    if any(each.role == COLOUR for each in named):
        return named
    keys = {each.key for each in depth}
    taken = {each.file for each in depth}
    unnamed = (n for n in named if n.role == DEPTH and n.sureness > Sureness.PREFIX and n.file not in taken)
    colour = {each.file for each in unnamed if each.key in keys and is_picture(each.file.below(folder))}
    return [each._replace(role=COLOUR) if each.file in colour else each for each in named]
