"""Depth out of ROS's Image and CompressedImage messages."""

import struct
from typing import Any

import numpy as np

from gpuforest.base.arrays import Array
from gpuforest.base.errors import InputError
from gpuforest.data.images import check_size, open_image

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_DEPTH_TYPES = {"16uc1": "u2", "mono16": "u2", "z16": "u2", "32fc1": "f4"}
# What compressedDepth puts before its PNG: a format, and the two numbers that turn inverse depth into depth.
_QUANTISATION = struct.Struct("<iff")


def encoding_of(message: Any) -> str:
    """An image message's encoding, such as "16UC1" or "32FC1; compressedDepth png"."""
    return str(message.encoding if hasattr(message, "encoding") else message.format)


def _pixel_type(message: Any) -> str | None:
    return _DEPTH_TYPES.get(encoding_of(message).partition(";")[0].strip().lower())


def holds_depth(message: Any) -> bool:
    return _pixel_type(message) is not None


def depth_of(message: Any, origin: str) -> Array:
    """(H, W) integers in the camera's unit, or floats in metres."""
    pixel_type = _pixel_type(message)
    if pixel_type is None:
        raise InputError(f"{origin} is {encoding_of(message)}; depth must be 16UC1, mono16 or 32FC1")
    if not hasattr(message, "encoding"):
        return _decompressed(message, pixel_type == "f4", origin)
    height = message.height
    width = message.width
    step = message.step
    check_size((height, width), origin)
    dtype = np.dtype((">" if message.is_bigendian else "<") + pixel_type)
    row_bytes = width * dtype.itemsize
    if step < row_bytes or len(message.data) != height * step:
        raise InputError(
            f"{origin} is damaged: it has {len(message.data):,} bytes for {width}×{height} pixels "
            f"in rows of {step:,} bytes; record it again, or stop before it with `frames`"
        )
    rows = np.ascontiguousarray(message.data.reshape(height, step)[:, :row_bytes])
    return rows.view(dtype).astype(pixel_type)


def _decompressed(message: Any, is_inverse: bool, origin: str) -> Array:
    form = message.format.lower()
    content = message.data.tobytes()
    has_header = "compresseddepth" in form
    if "rvl" in form or not (has_header or ("png" in form and not is_inverse)):
        raise InputError(
            f"{origin} is compressed as {message.format!r}; record the raw topic, or compressedDepth with "
            "its format set to png"
        )
    with open_image(content[_QUANTISATION.size * has_header :], origin) as image:
        stored = np.asarray(image)
    if stored.ndim != 2 or stored.dtype.itemsize == 1:
        raise InputError(f"{origin} was compressed to 8 bits, which loses depth; record the raw topic")
    if not is_inverse:
        return stored
    _, above, offset = _QUANTISATION.unpack_from(content)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(stored == 0, np.float32(0), np.float32(above) / (stored - np.float32(offset)))
