"""Depth, colour and infrared out of ROS's Image and CompressedImage messages."""

import struct
import sys
import zlib
from types import SimpleNamespace
from typing import Any

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.extras import import_extra
from gpuforest.core.frame import Header
from gpuforest.data.channels import read_picture
from gpuforest.data.formats.images import check_size, open_image

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_DEPTH_TYPES = {"16uc1": "u2", "mono16": "u2", "z16": "u2", "32fc1": "f4"}
# Each is the type of a pixel's numbers, and their order. OpenCV's unnamed channels begin with blue.
_PICTURE_TYPES = {
    **{
        f"{order}{8 * size}": (f"u{size}", order)
        for order in ("rgb", "bgr", "rgba", "bgra")
        for size in (1, 2)
    },
    **{"8uc3": ("u1", "bgr"), "8uc4": ("u1", "bgra")},
    **dict.fromkeys(("mono8", "8uc1", "y8"), ("u1", "y")),
    **dict.fromkeys(("mono16", "16uc1", "y16"), ("u2", "y")),
}
# What compressedDepth puts first: a format, and the two numbers that turn inverse depth into depth.
_QUANTISATION = struct.Struct("<iff")
_RVL_HEADER = struct.Struct("<II")  # width and height
_ZSTD_HEADER = struct.Struct("<II?II")  # height, width, is_bigendian, step, and the encoding's length
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ZLIB_OR_GZIP = zlib.MAX_WBITS | 32
_LARGEST_PIXEL_BYTES = 16


def header_of(message: Any) -> Header:
    stamp = message.header.stamp
    return Header(int(stamp.sec) * 10**9 + int(stamp.nanosec), message.header.frame_id)


def stamp_s(recorded_s: float, message: Any) -> float:
    """When a message's image was taken, or else when it was recorded."""
    return float(message.header.stamp.sec + message.header.stamp.nanosec / 1e9 or recorded_s)


def _is_zstd(message: Any) -> bool:
    return str(getattr(message, "format", "")).strip().lower() == "zstd"


def encoding_of(message: Any) -> str:
    """An image message's encoding, such as "16UC1" or "32FC1; compressedDepth png"."""
    if _is_zstd(message):
        length = _ZSTD_HEADER.unpack_from(message.data)[-1]
        return bytes(message.data[_ZSTD_HEADER.size :][:length]).decode()
    return str(message.encoding if hasattr(message, "encoding") else message.format)


def _pixel_name(message: Any) -> str:
    return encoding_of(message).partition(";")[0].strip().lower()


def holds_depth(message: Any) -> bool:
    return _pixel_name(message) in _DEPTH_TYPES


def is_grey(message: Any) -> bool:
    return _PICTURE_TYPES.get(_pixel_name(message), ("", ""))[1] == "y"


def depth_of(message: Any, origin: str) -> Array:
    """(H, W) integers in the camera's unit, or floats in metres."""
    pixel_type = _DEPTH_TYPES.get(_pixel_name(message))
    if pixel_type is None:
        raise InputError(f"{origin} is {encoding_of(message)}; depth must be 16UC1, mono16 or 32FC1")
    if hasattr(message, "encoding") or _is_zstd(message):
        return _pixels(message, pixel_type, 1, origin)[:, :, 0]
    return _decompressed_depth(message, pixel_type == "f4", origin)


def picture_of(message: Any, origin: str) -> Array:
    """(H, W) grey or (H, W, 3) RGB, in 8 or 16 bits."""
    name = _pixel_name(message)
    is_compressed = not (hasattr(message, "encoding") or _is_zstd(message))
    if is_compressed and not name.startswith("bayer"):
        return read_picture(message.data.tobytes(), origin)
    if name not in _PICTURE_TYPES:
        raise InputError(f"{origin} is {encoding_of(message)}; record it as rgb8, bgr8, mono8 or mono16")
    pixel_type, order = _PICTURE_TYPES[name]
    pixels = _pixels(message, pixel_type, len(order), origin)
    return pixels[:, :, 0] if order == "y" else pixels.take([order.index(each) for each in "rgb"], axis=2)


def _pixels(message: Any, pixel_type: str, n_components: int, origin: str) -> Array:
    """(H, W, components) from an Image, or from one that the zstd transport has wrapped."""
    if _is_zstd(message):
        message = _unwrapped(message.data.tobytes(), origin)
    height = message.height
    width = message.width
    step = message.step
    check_size((height, width), origin)
    dtype = np.dtype((">" if message.is_bigendian else "<") + pixel_type)
    row_bytes = width * n_components * dtype.itemsize
    if step < row_bytes or len(message.data) != height * step:
        raise InputError(
            f"{origin} is damaged: it has {len(message.data):,} bytes for {width}×{height} pixels "
            f"in rows of {step:,} bytes; record it again, or stop before it with `frames`"
        )
    rows = np.ascontiguousarray(np.asarray(message.data).reshape(height, step)[:, :row_bytes])
    return rows.view(dtype).astype(pixel_type).reshape(height, width, n_components)


def zstd_module(what: object) -> Any:
    name = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    return import_extra(name, "ros", f"reading {what}")


def _unwrapped(content: bytes, origin: str) -> SimpleNamespace:
    """The fields of the Image in a zstd message. Despite its name, that transport has mostly used zlib."""
    height, width, is_bigendian, step, length = _ZSTD_HEADER.unpack_from(content)
    check_size((height, width), origin)
    packed = content[_ZSTD_HEADER.size + length :]
    if packed.startswith(ZSTD_MAGIC):
        unpacker = zstd_module(origin).ZstdDecompressor()
    else:
        unpacker = zlib.decompressobj(_ZLIB_OR_GZIP)
    most_bytes = height * min(step, width * _LARGEST_PIXEL_BYTES) + 1
    data = np.frombuffer(unpacker.decompress(packed, most_bytes), np.uint8)
    return SimpleNamespace(height=height, width=width, is_bigendian=is_bigendian, step=step, data=data)


def _decompressed_depth(message: Any, is_inverse: bool, origin: str) -> Array:
    form = message.format.lower()
    content = message.data.tobytes()
    has_header = "compresseddepth" in form
    if not has_header and (is_inverse or not ("png" in form or "tif" in form)):
        raise InputError(
            f"{origin} is compressed as {message.format!r}; record the raw topic, or compressedDepth"
        )
    packed = content[_QUANTISATION.size * has_header :]
    if "rvl" in form:
        stored = _from_rvl(packed, origin)
    else:
        with open_image(packed, origin) as image:
            stored = np.asarray(image)
    if stored.ndim != 2 or stored.dtype.itemsize == 1:
        raise InputError(f"{origin} was compressed to 8 bits, which loses depth; record the raw topic")
    if not is_inverse:
        return stored
    _, above, offset = _QUANTISATION.unpack_from(content)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(stored == 0, np.float32(0), np.float32(above) / (stored - np.float32(offset)))


def _from_rvl(packed: bytes, origin: str) -> Array:
    rvl = import_extra("rvl", "formats", f"reading {origin}")
    width, height = _RVL_HEADER.unpack_from(packed)
    runs = packed[_RVL_HEADER.size :]
    if not (width * height and _runs_fill(runs, width * height)):
        raise InputError(
            f"{origin} is damaged: its RVL runs do not fill a frame; stop before it with `frames`"
        )
    check_size((height, width), origin)
    pixels = rvl.decompress(struct.pack("<I", width * height) + runs)
    return np.frombuffer(pixels, np.uint16).reshape(height, width).copy()


def _runs_fill(runs: bytes, n_pixels: int) -> bool:
    """Whether RVL's runs add up to the frame. The library trusts them, and would write past its buffer.

    A number is octal digits, lowest first, in nibbles that have their top bit set if another follows.
    """
    octets = np.frombuffer(runs, "<u4", len(runs) // 4).astype(">u4").view(np.uint8)
    nibbles = np.stack([octets >> 4, octets & 15], axis=1).ravel()
    starts = np.append(0, np.flatnonzero(nibbles < 8) + 1)

    def number(i: int) -> int:
        return sum(
            (digit & 7) << 3 * k for k, digit in enumerate(nibbles[starts[i] : starts[i + 1]].tolist())
        )

    n_read = 0
    while n_pixels > 0 and n_read + 2 < len(starts):
        n_readings = number(n_read + 1)
        n_pixels -= number(n_read) + n_readings
        n_read += 2 + n_readings
    return n_pixels == 0 and n_read < len(starts)
