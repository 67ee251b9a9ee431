"""Masks that give each object in a frame a number or a colour of its own."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.provenance import is_result
from gpuforest.data.file_names import OBJECTS, File, list_files, owner_of, read_name
from gpuforest.data.masks.stored import pack_colours, read_mask

_EXTENSIONS = (".png", ".tif", ".tiff", ".npy")
_LAYOUTS = "name them X_objects.png, put them in a folder named objects, or give `object_masks`"


def find_object_masks(folder: Path, names: Sequence[str], elsewhere: Path | None = None) -> dict[str, Path]:
    """The object mask of each of these frames that has one: in their own folder, or else all `elsewhere`.

    Objects that gpuforest itself wrote among the frames are no truth, and are passed over.
    """
    root = elsewhere or folder
    named = [read_name(file) for file in list_files(root) if file.ends_with(_EXTENSIONS)]
    found = {each.key: each.file.below(root) for each in named if elsewhere and each.role != OBJECTS}
    for each in named:
        if each.role == OBJECTS and (elsewhere or not is_result(each.file.below(root))):
            found[owner_of(each)] = each.file.below(root)
    keys = {name: read_name(File.at(*f"{name}.png".split("/"))).key for name in names}
    return {name: found[key] for name, key in keys.items() if key in found}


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
