"""What a file's pixels say of it, for when its name says too little."""

from pathlib import Path

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.limits import MAX_CLASSES
from gpuforest.data.channels import read_channel
from gpuforest.data.depth.checks import is_grainy
from gpuforest.data.depth.units import depth_component
from gpuforest.data.formats import CONTAINER_EXTENSIONS
from gpuforest.data.masks.stored import read_mask

_SAMPLED_ROWS = 64
_FLAT_SHARE = 0.7  # of a mask's pixels equal the next in their row


def _rows(image: Array) -> Array:
    return np.atleast_3d(image[:: 1 + len(image) // _SAMPLED_ROWS])


def looks_like_mask(path: Path) -> bool:
    """Whether it holds areas of a few values. A file that cannot be read does not."""
    try:
        rows = _rows(read_mask(path, allow_jpeg=True, page=0)[0])
    except InputError:
        return False
    is_flat = (rows[:, 1:] == rows[:, :-1]).all(axis=2)
    return bool(is_flat.sum() >= _FLAT_SHARE * is_flat.size and len(np.unique(rows)) <= MAX_CLASSES + 1)


def looks_like_picture(path: Path) -> bool:
    """Whether it is a photo or a micrograph, which may have as many bits as depth has."""
    if path.name.lower().endswith(CONTAINER_EXTENSIONS):
        return False
    try:
        image = read_channel(path, page=0)
    except InputError:
        return False
    if image.dtype.itemsize == 1:
        return True
    try:
        image = depth_component(image, path) if image.ndim == 3 else image
    except InputError:  # its channels differ, as floats of points in another frame than the camera's do too
        return image.dtype.kind != "f" or path.suffix.lower() in (".tif", ".tiff")
    rows = _rows(image)[:, :, 0].astype(np.float64)
    if len(np.unique(rows[rows < 0])) > 1:  # one such value may stand for no reading
        return image.dtype.kind == "i" or is_grainy(rows - np.nanmin(rows) + 1)
    # A sensor that is so noisy would leave holes too.
    return bool((rows > 0).all() and is_grainy(rows))
