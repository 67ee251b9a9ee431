"""The images that a frame may have beside its depth: colour, infrared, and planes of the user's own.

All that reads them gets each in one form, which `as_channel` gives.
"""

import hashlib
import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from PIL import Image

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.core.families import (
    COLOUR,
    DEPTH,
    INFRARED,
    Families,
    channels_of,
    default_families,
    needs_depth,
)
from gpuforest.core.limits import HASH_BYTES
from gpuforest.data.formats import JPEG_EXTENSIONS, read_numbers
from gpuforest.data.formats.images import decode_pixels, open_image, orientation_of, same_proportions, turned
from gpuforest.data.formats.readers import Wanted
from gpuforest.data.own_planes import as_own

# Frames with no depth get this one everywhere, and this focal length, so that a unit of depth is a pixel.
FLAT_DEPTH = 256
FLAT_FOCAL_PX = 256.0

_LARGEST = 65535
_WHERE_TO_PUT = {
    COLOUR: "beside it as X_colour, X_color or X_rgb, or in a parallel folder of such a name",
    INFRARED: "beside it as X_infrared or X_ir, or in a parallel folder of such a name",
}


def read_channel(path: Path, page: int | None = None) -> Array:
    """The stored numbers, not yet turned: (H, W), or (H, W, 3) for a colour picture."""
    return read_numbers(path, PICTURE, page)


def read_as_shown(path: Path, page: int | None = None) -> Array:
    return np.ascontiguousarray(turned(read_channel(path, page), orientation_of(path)))


def read_onto(depth: Array, path: Path, page: int | None = None) -> Array:
    """A picture on its depth's pixels. Depth has no EXIF tag, and may lie as the photo is stored or shown."""
    stored = read_channel(path, page)
    ways = [stored] if (orientation := orientation_of(path)) == 1 else [stored, turned(stored, orientation)]
    ways = [scaled_to(np.ascontiguousarray(way), depth.shape) for way in ways]
    fitting = [way for way in ways if way.shape[:2] == depth.shape] or ways[:1]
    return max(fitting, key=partial(_edges_shared, depth)) if len(fitting) > 1 else fitting[0]


def _edges_shared(depth: Array, picture: Array) -> float:
    """How much the picture changes where the depth leaps most."""
    leaps, changes = (
        np.hypot(*np.gradient(np.nan_to_num(image.astype(np.float32), posinf=0, neginf=0)))
        for image in (depth, np.atleast_3d(picture).mean(axis=2))
    )
    return float(changes[leaps >= np.quantile(leaps, 0.98)].mean())


def read_picture(file: Path | bytes, source: object = None) -> Array:
    """As `read_channel`, from an image's file or its content. `source` names the content."""
    with open_image(file, source) as image:
        return _decode_picture(image)


def _decode_picture(image: Any) -> Array:
    is_plain = image.mode in ("L", "RGB", "F") or image.mode.startswith("I")
    return decode_pixels(image if is_plain else image.convert("RGB"))


PICTURE = Wanted("depth_array", "image|colou?r|rgb|infrared", None, _decode_picture, is_picture=True)


def fits(path: Path, shape: tuple[int, ...]) -> bool:
    """Whether an image can be read, and has these proportions as it is stored or shown."""
    try:
        if path.suffix.lower() in (".png", *JPEG_EXTENSIONS):
            with open_image(path) as image:
                own: tuple[int, ...] = image.size[::-1]
        else:
            own = read_channel(path, page=0).shape[:2]
    except InputError:
        return False
    return same_proportions(own, shape) or (orientation_of(path) >= 5 and same_proportions(own[::-1], shape))


def scaled_to(image: Array, shape: tuple[int, ...]) -> Array:
    """A camera's picture at its depth's (height, width), if it has those proportions; or else as it is."""
    if image.shape[:2] == shape or not same_proportions(image.shape, shape):
        return image
    # Each depth pixel takes the mean of the pixels that it covers.
    how = Image.Resampling.BOX if image.shape[0] > shape[0] else Image.Resampling.BILINEAR
    size = shape[1], shape[0]
    if image.dtype == np.uint8 and image.shape[2:] in ((), (3,)):
        return np.asarray(Image.fromarray(image).resize(size, how))
    planes = np.moveaxis(np.atleast_3d(image).astype(np.float32), 2, 0)
    scaled = np.dstack([np.asarray(Image.fromarray(plane).resize(size, how)) for plane in planes])
    scaled = scaled if image.dtype.kind == "f" else np.rint(scaled)
    return scaled.astype(image.dtype).reshape(*shape, *image.shape[2:])


def named_channels(colour: Any, infrared: Any, planes: Mapping[str, Any] | None) -> dict[str, Any]:
    """The keyword arguments that many functions take, as one mapping of those that were given."""
    if not isinstance(planes, Mapping | None):
        raise InputError("`planes` must be a dictionary from each plane's name to its array")
    given = {**(planes or {})}
    given |= {name: image for name, image in ((COLOUR, colour), (INFRARED, infrared)) if image is not None}
    return given


def families_for(first: Any, images: Mapping[str, Any]) -> Families:
    """The default features for what `fit` was given. 8-bit colour in depth's place is a photo."""
    if first is None:
        return default_families(images)
    one = first[0] if isinstance(first, list | tuple) and first else first
    is_photo = getattr(one, "dtype", None) == np.uint8 and one.ndim >= 3 and one.shape[-1] in (3, 4)
    return default_families([COLOUR if is_photo and not images else DEPTH])


def warn_of_unused(images: Iterable[str], families: Families) -> None:
    if unused := [name for name in images if name not in channels_of(families)]:
        wanted = ",".join([*families, *unused])
        message = f"the model will not see {' or '.join(unused)}; for that, set `features={wanted!r}`"
        warnings.warn(message, InputWarning, stacklevel=3)


def sole_image_first(
    first: Any, images: Mapping[str, Any], families: Families
) -> tuple[Any, Mapping[str, Any]]:
    """The depth and the other images. A model of one image alone may be given it in depth's place."""
    if needs_depth(families):
        return first, images
    names = channels_of(families)
    is_image = first is not None and len(names) == 1 and names[0] not in images
    return None, {names[0]: first} if is_image else images


def require_channels(wanted: Iterable[str], present: Iterable[str], frame: str | None = None) -> None:
    """`frame` names a frame that comes from files. Without it, the message names a keyword."""
    for name in wanted:
        if name in present:
            continue
        if name not in _WHERE_TO_PUT:
            raise InputError(
                f"`features` has {name!r}, which is none of depth, shape, colour and infrared, and no plane "
                f"of that name was given{f' for {frame}' * bool(frame)}; give your own in Python as "
                f"planes={{{name!r}: array}}, or save each frame's as own_planes/{name}/FRAME.npy"
            )
        if frame:
            raise InputError(
                f"{frame} has no {name} image, which the model needs; put it {_WHERE_TO_PUT[name]}"
            )
        raise InputError(f"this model needs {name} images; give them as {name}=…")


def has_components(name: str, image: Any, frame_shape: tuple[int, ...] | None = None) -> bool:
    """Whether the last axis holds a pixel's components, and not its column."""
    if frame_shape is not None:
        return bool(image.ndim == len(frame_shape) + 1)
    if name in _WHERE_TO_PUT:
        return image.ndim >= 3 and image.shape[-1] in (1, 3, 4)
    return bool(image.ndim == 4 or (image.ndim == 3 and image.shape[-1] == 1))


def as_channel(name: str, image: Any, frame_shape: tuple[int, ...], origin: str, xp: ModuleType = np) -> Any:
    """uint8 or uint16, of `frame_shape` and a last axis: 3 for colour that is not grey, and else 1.

    Floats from 0 to 1 become 16 bits. `xp` is the array's own module. The user's own planes are `as_own`.
    """
    if name not in _WHERE_TO_PUT:
        return as_own(image, frame_shape, origin)
    if not has_components(name, image, frame_shape):
        image = image[..., None]
    if image.shape[:-1] != frame_shape:
        raise InputError(
            f"{origin} has shape {image.shape[:-1]} but its depth has {frame_shape}; {name} must be aligned "
            "with the depth, pixel for pixel, as a camera's own software can do"
        )
    n_components = image.shape[-1]
    if n_components not in (1, 3, 4):
        raise InputError(
            f"{origin} has {n_components} numbers for each pixel; give it among your own `planes`"
        )
    image = image[..., : 3 if name == COLOUR else 1]
    if image.dtype in (np.uint8, np.uint16):
        return image
    is_float = image.dtype.kind == "f"
    top = 1 if is_float else _LARGEST
    if image.dtype.kind not in "biuf" or int((~((image >= 0) & (image <= top))).sum()):
        raise InputError(
            f"{origin} has type {image.dtype} and values out of range; give floats from 0 to 1, or whole "
            f"numbers from 0 to {_LARGEST:,}"
        )
    if is_float:
        return in_16_bits(image, xp)
    if name == COLOUR and image.dtype.kind != "b" and image.dtype.itemsize > 2 and n_components > 1:
        raise InputError(f"{origin} has type {image.dtype}, which does not say what white is; give uint8")
    return image.astype(np.uint8) * np.uint8(255) if image.dtype.kind == "b" else image.astype(np.uint16)


def in_16_bits(image: Any, xp: ModuleType) -> Any:
    """From floats from 0 to 1. Whole numbers stay as they are."""
    if image.dtype.kind != "f":
        return image
    return xp.rint(image.astype(np.float64) * _LARGEST).astype(np.uint16)


def as_given(name: str, image: Array, frame_shape: tuple[int, ...], origin: str) -> Array:
    """`as_channel`, except that colour keeps numbers whose white is for a model's `Levels` to say."""
    if name == COLOUR and image.dtype.kind in "iuf" and image.dtype not in (np.uint8, np.uint16):
        as_channel(name, np.broadcast_to(np.uint8(0), image.shape), frame_shape, origin)
        return np.atleast_3d(image)[:, :, :3]
    return as_channel(name, image, frame_shape, origin)


def content_hash(*images: Array) -> bytes:
    total = hashlib.sha256()
    for image in images:
        total.update(repr(image.shape).encode())
        total.update(np.ascontiguousarray(image).data)
    return total.digest()[:HASH_BYTES]
