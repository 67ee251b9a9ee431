"""Masks that give each object in a frame a number or a colour of its own."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gpuforest.base.arrays import Array
from gpuforest.base.errors import InputError
from gpuforest.data.folders import normalised
from gpuforest.data.masks import pack_colours, read_mask

_WORDS = ("objects", "instances", "segmentationobject")  # for a folder, or for the end of a name
_EXTENSIONS = (".png", ".tif", ".tiff", ".npy")
_LAYOUTS = "name them X_objects.png, put them in a folder named objects, or give `object_masks`"


def _frame_of(file: Path) -> tuple[str, bool]:
    """The frame that a file below some folder is for, and whether it is named as an object mask."""
    folders = [part for part in file.parent.parts if part.lower() not in _WORDS]
    stem = next((file.stem[: -len(word) - 1] for word in _WORDS if _ends_with(file.stem, word)), file.stem)
    is_named = stem != file.stem or len(folders) < len(file.parent.parts)
    return normalised("/".join([*folders, stem])), is_named


def _ends_with(stem: str, word: str) -> bool:
    return stem.lower().endswith(tuple(joint + word for joint in "_-."))


def find_object_masks(folder: Path, names: Sequence[str], elsewhere: Path | None = None) -> dict[str, Path]:
    """The object mask of each of these frames that has one: in their own folder, or else all `elsewhere`."""
    root = elsewhere or folder
    if not root.is_dir():
        raise InputError(f"{root} {'is not a folder' if root.exists() else 'does not exist'}")
    found: dict[str, Path] = {}
    for file in sorted(root.rglob("[!.]*")):
        if file.suffix.lower() in _EXTENSIONS:
            name, is_named = _frame_of(file.relative_to(root))
            if is_named:
                found[name] = file
            elif elsewhere:
                found.setdefault(name, file)
    # A frame's name may hold the folder of its depth, as in depth/001.
    keys = {name: (name, "/".join(name.split("/")[:-2] + name.split("/")[-1:])) for name in names}
    return {name: found[key] for name in names for key in reversed(keys[name]) if key in found}


def no_object_masks(folder: Path, example: str) -> InputError:
    return InputError(f"{folder} holds no object mask for any frame, such as {example}; {_LAYOUTS}")


def read_object_mask(path: Path, shape: tuple[int, ...]) -> Array:
    """(H, W) numbers from 1, with 0 where the file holds 0, black or transparency."""
    stored = read_mask(path)[0]
    if stored.ndim == 3 and stored.shape[2] == 1:
        stored = stored[:, :, 0]
    if stored.ndim == 3 and stored.shape[2] in (3, 4) and stored.dtype == np.uint8:
        stored = pack_colours(stored)
    if stored.shape != shape or stored.dtype.kind not in "biuf":
        raise InputError(
            f"{path} has type {stored.dtype} and shape {stored.shape}, but its frame has shape {shape}; "
            "an object mask holds a number or a colour for each pixel"
        )
    is_object = stored > 0
    numbers = np.zeros(shape, np.intp)
    numbers[is_object] = 1 + np.unique(stored[is_object], return_inverse=True)[1]
    return numbers
