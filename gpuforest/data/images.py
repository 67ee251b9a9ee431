"""Opening an image or NPY file, with one clear error for every way in which that can fail."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from gpuforest.backends.layout import MAX_SIDE_PX, Array
from gpuforest.errors import InputError

EXTENSIONS = (".png", ".tif", ".tiff", ".npy")


def check_size(shape: tuple[int, ...], source: object) -> None:
    height, width = shape
    if not (1 <= height <= MAX_SIDE_PX and 1 <= width <= MAX_SIDE_PX):
        raise InputError(f"{source} is {width}×{height} pixels; each side must be from 1 to {MAX_SIDE_PX}")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}") from error
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is damaged, or is not an image ({error}); replace or remove it") from error


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """The image, not yet decoded. Decode it inside the block."""
    with _reading(path):
        with Image.open(path) as image:
            check_size(image.size[::-1], path)
            if image.format not in ("PNG", "TIFF"):
                raise InputError(
                    f"{path} is a {image.format} file; export the stored values as PNG, TIFF or NPY"
                )
            if getattr(image, "n_frames", 1) > 1:
                raise InputError(f"{path} holds several frames; save each as a file of its own")
            image.verify()  # decoding alone skips a PNG's checksums, and can then give wrong pixels
        with Image.open(path) as image:
            yield image


def open_npy(path: Path) -> Array:
    """One frame, (H, W) or (H, W, channels)."""
    with _reading(path):
        array = np.lib.format.open_memmap(path, mode="r")
        if array.ndim != 2 and not (array.ndim == 3 and array.shape[2] in (1, 3, 4)):
            raise InputError(f"{path} has shape {array.shape}; it must hold one frame, (height, width)")
        check_size(array.shape[:2], path)
        return np.array(array)
