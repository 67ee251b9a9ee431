"""Opening an image or NPY file, with one clear error for every way in which that can fail."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image, PngImagePlugin, UnidentifiedImageError

from gpuforest.base.arrays import Array
from gpuforest.base.errors import InputError
from gpuforest.base.extras import import_extra
from gpuforest.base.limits import MAX_SIDE_PX

EXTENSIONS = (".png", ".tif", ".tiff", ".pgm", ".exr", ".npy")
JPEG_EXTENSIONS = (".jpg", ".jpeg")
_FORMATS = ("PNG", "TIFF", "PPM", "JPEG")
_LARGEST_READ_WHOLE = 64 << 20  # bytes; a larger file is likely no frame, which its header will tell
# The modes whose pixels Pillow lays out as NumPy does.
_DTYPE_OF_MODE = {"L": "u1", "P": "u1", "I;16": "<u2"}


def picture_of_depth(source: object, found: str) -> InputError:
    return InputError(
        f"{source} is a picture of depth ({found}), not depth itself; export the raw readings as 16-bit PNG, "
        "TIFF or NPY, or give the recording that it came from"
    )


def check_size(shape: tuple[int, ...], source: object) -> None:
    height, width = shape
    if not (1 <= height <= MAX_SIDE_PX and 1 <= width <= MAX_SIDE_PX):
        raise InputError(f"{source} is {width}×{height} pixels; each side must be from 1 to {MAX_SIDE_PX}")


@contextmanager
def _reading(path: object) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}") from error
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is damaged, or is not an image ({error}); replace or remove it") from error


def _keep_stored_numbers(image: Any) -> None:
    """Stop Pillow from stretching a PGM's values, by telling it that their maximum is the type's own."""
    tile = image.tile[0]
    is_wide = image.mode == "I"
    if tile.codec_name == "ppm":
        image.tile = [tile._replace(codec_name="raw", args="I;16B" if is_wide else "L")]
    elif tile.codec_name == "ppm_plain":
        image.tile = [tile._replace(args=(tile.args[0], 65535 if is_wide else 255))]


def _open_stream(file: Path | bytes) -> IO[bytes]:
    """A binary stream of the file. A small one is read whole, as each system call hands the GIL over."""
    if isinstance(file, bytes):
        return BytesIO(file)
    status = os.stat(file)
    if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST_READ_WHOLE:
        return open(file, "rb")
    descriptor = os.open(file, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        content = os.read(descriptor, status.st_size)
        while len(content) < status.st_size and (more := os.read(descriptor, status.st_size)):
            content += more
    finally:
        os.close(descriptor)
    return BytesIO(content)


def _verify_png(image: Any, stream: IO[bytes]) -> None:
    """Check a PNG's checksums, which decoding skips, so that damage cannot give wrong pixels.

    `Image.verify` does the same but leaves the image unusable, so it costs a second opening.
    """
    try:
        if not image.tile:
            raise ValueError("it holds no pixels")
        stream.seek(image.tile[0].offset - 8)  # back over the first pixel chunk's length and type
        PngImagePlugin.ChunkStream(stream).verify()
    except AttributeError:  # those parts of Pillow are private
        Image.open(stream).verify()


@contextmanager
def open_image(file: Path | bytes, source: object = None) -> Iterator[Image.Image]:
    """The image, not yet decoded. Decode it inside the block. `source` names content given as bytes."""
    source = source or file
    with _reading(source), _open_stream(file) as stream:
        try:
            image = Image.open(stream)
        except UnidentifiedImageError:  # Pillow's message would name the stream
            raise ValueError(f"cannot identify image file {str(source)!r}") from None
        with image:
            check_size(image.size[::-1], source)
            if image.format not in _FORMATS:
                raise InputError(
                    f"{source} is a {image.format} file; export the stored values as PNG, TIFF or NPY"
                )
            if getattr(image, "n_frames", 1) > 1:
                raise InputError(f"{source} holds several frames; save each as a file of its own")
            if image.format == "PNG":
                _verify_png(image, stream)
            if image.format == "PPM" and image.mode in ("L", "I"):
                _keep_stored_numbers(image)
            yield image


def decode_pixels(image: Image.Image) -> Array:
    """`np.asarray` of an image from `open_image`, but a grey or palette PNG is decoded with no copy."""
    if image.format != "PNG" or image.mode not in _DTYPE_OF_MODE:
        return np.asarray(image)
    pixels = np.zeros(image.size[::-1], _DTYPE_OF_MODE[image.mode])
    try:
        target = Image.frombuffer(image.mode, image.size, pixels, "raw", image.mode, 0, 1).im
        image.im = target
    except AttributeError:  # `im` is private
        return np.asarray(image)
    image.load()
    # Pillow decodes into the memory that an image already has, but does not promise to.
    return pixels if image.im is target else np.asarray(image)


def is_picture(path: Path) -> bool:
    """Whether the header says colour or 8 bits. A file that cannot be read is left for its reader to name."""
    try:
        with Image.open(path) as image:
            return not image.mode.startswith(("I", "F"))
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


def map_npy(path: Path) -> Array:
    """The array, left on disk."""
    with _reading(path):
        return np.lib.format.open_memmap(path, mode="r")


def is_one_frame(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3, 4))


def open_npy(path: Path) -> Array:
    """One frame, (H, W) or (H, W, channels)."""
    array = map_npy(path)
    if array.ndim == 3 and len(array) == 1 and not is_one_frame(array.shape):
        array = array[0]
    if not is_one_frame(array.shape):
        raise InputError(
            f"{path} has shape {array.shape}; it must hold one frame, (height, width). "
            "To label a stack, name its file, not its folder"
        )
    check_size(array.shape[:2], path)
    return np.array(array)


def open_exr(path: Path) -> Array:
    """(H, W, channels): the depth channel if one is named so, and otherwise all but alpha."""
    exr = import_extra("OpenEXR", "exr", f"reading {path}")
    with _reading(path):
        path.open("rb").close()  # OpenEXR gives the same error for every failure
        try:
            low, high = exr.File(str(path), header_only=True).header()["dataWindow"]
            check_size((int(high[1]) - int(low[1]) + 1, int(high[0]) - int(low[0]) + 1), path)
            channels = exr.File(str(path), separate_channels=True).channels()
        except (RuntimeError, IndexError) as error:
            raise ValueError(error) from error
    names = [name for name in channels if name.upper().rpartition(".")[2] == "Z"]
    names = names or [name for name in channels if name.upper().rpartition(".")[2] != "A"] or list(channels)
    return np.stack([channels[name].pixels for name in names], axis=2)
