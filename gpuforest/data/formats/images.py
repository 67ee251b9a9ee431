"""Opening an image, with one clear error for every way in which that can fail."""

import os
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, TiffImagePlugin, UnidentifiedImageError

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.limits import MAX_SIDE_PX

JPEG_FORMATS = ("JPEG", "MPO")  # a camera's JPEG with a preview or a second view after its picture is an MPO
_FORMATS = ("PNG", "TIFF", "PPM", "BMP", "GIF", "WEBP", *JPEG_FORMATS)
_FAULTS = (OSError, ValueError, SyntaxError, EOFError, TypeError, struct.error, Image.DecompressionBombError)
_DAMAGED = "is damaged, or is not what its name says"
_LARGEST_READ_WHOLE = 64 << 20  # bytes; a larger file is likely no frame, which its header will tell
# The modes whose pixels Pillow lays out as NumPy does.
_DTYPE_OF_MODE = {"L": "u1", "P": "u1", "I;16": "<u2"}


class UnknownImageError(InputError):
    """Pillow does not know what a file is."""


def picture_of_depth(source: object, found: str, other_way: str = "") -> InputError:
    return InputError(
        f"{source} is a picture of depth ({found}) or a photo, and depth itself is needed; export the raw "
        f"readings as 16-bit PNG, TIFF or NPY, or give the recording that it came from{other_way}. Photos "
        "need a model with `features='colour'`"
    )


def same_proportions(one: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """Of two (height, width): to a pixel, or to 1%, as ScanNet's colour differs from its depth by 0.4%."""
    return min(one[:2]) > 0 and abs(one[0] * other[1] / one[1] - other[0]) <= max(1, 0.01 * other[0])


def check_size(shape: tuple[int, ...], source: object) -> None:
    height, width = shape
    if not (1 <= height <= MAX_SIDE_PX and 1 <= width <= MAX_SIDE_PX):
        raise InputError(f"{source} is {width}×{height} pixels; each side must be from 1 to {MAX_SIDE_PX}")


@contextmanager
def reading(path: object, *faults: type[Exception]) -> Iterator[None]:
    """Turns the usual errors of a damaged file, and these `faults`, into an InputError."""
    damage: tuple[type[Exception], ...] = (*_FAULTS, *faults)
    try:
        yield
    except InputError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}") from error
    except damage as error:
        raise InputError(f"{path} {_DAMAGED} ({error}); replace or remove it") from error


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
    with reading(source), _open_stream(file) as stream:
        try:
            image = Image.open(stream)
        except UnidentifiedImageError:
            if stream.seek(0) == 0 and stream.read(3) == b"PF\n":
                raise InputError(f"{source} is a PFM with three channels; save its depth alone") from None
            raise UnknownImageError(f"{source} {_DAMAGED}; replace or remove it") from None
        with image:
            check_size(image.size[::-1], source)
            if image.format not in _FORMATS:
                raise InputError(
                    f"{source} is a {image.format} file; export the stored values as PNG, TIFF or NPY"
                )
            if image.format not in ("TIFF", "MPO") and getattr(image, "is_animated", False):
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
        target = Image.core.map_buffer(pixels, image.size, "raw", 0, (image.mode, 0, 1))
        image.im = target
    except (AttributeError, TypeError):  # those parts of Pillow are private
        return np.asarray(image)
    image.load()
    # Pillow decodes into the memory that an image already has, but does not promise to.
    return pixels if image.im is target else np.asarray(image)


def orientation_of(path: Path) -> int:
    """The EXIF tag by which viewers turn a photo, or 1 for none. Pillow itself turns a TIFF."""
    with suppress(*_FAULTS), Image.open(path) as image:
        if "exif" in image.info and image.format != "TIFF":
            return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def turned(pixels: Array, orientation: int) -> Array:
    """(H, W, ...) pixels as they are shown."""
    across = pixels.swapaxes(0, 1) if 5 <= orientation <= 8 else pixels
    return across[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def is_picture(path: Path) -> bool:
    """Whether the header says 8 bits or fewer. A file that cannot be read is left for its reader to name."""
    try:
        with Image.open(path) as image:
            if isinstance(image, TiffImagePlugin.TiffImageFile):
                return bool(max(image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, (1,))) <= 8)
            return not (image.mode.startswith(("I", "F")) or (image.tile and ";16" in raw_mode(image)))
    except (OSError, ValueError, IndexError, Image.DecompressionBombError):
        return False


def raw_mode(image: Any) -> str:
    """How a Pillow image's file lays its pixels out, such as "RGB;16B"."""
    layout = image.tile[0].args
    return str(layout[0] if isinstance(layout, tuple) else layout)


def encode_png(
    picture: Array, palette: Array | None = None, comment: str | None = None, compression: int = 1
) -> bytes:
    """Grey or RGB; or, with a (256, 3) palette, indices. With a shorter one Pillow would alter 255."""
    image = Image.fromarray(picture)
    buffer = BytesIO()
    if palette is not None:
        image.putpalette(palette.tobytes())
    notes = PngImagePlugin.PngInfo()
    if comment:
        notes.add_text("Comment", comment)
    image.save(buffer, "PNG", compress_level=compression, pnginfo=notes)
    return buffer.getvalue()
