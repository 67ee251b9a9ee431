"""The readers that the table of formats names, each of which leaves the decoding to a library."""

import re
import zipfile
import zlib
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.extras import import_extra
from gpuforest.data.cameras.files import read_viewer_metadata, viewer_metadata_of
from gpuforest.data.formats.images import check_size, decode_pixels, open_image, raw_mode, reading

_HDF5_MAGIC = b"\x89HDF"
_MATLAB_HDF5_MAGIC = b"MATLAB 7.3"
_NOT_DEPTH = re.compile(r"dist|disp|range|colou?r|rgb|normal|label|mask|seg", re.IGNORECASE)
FAULTS = (RuntimeError, IndexError, KeyError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Wanted:
    """Which of a file's arrays to take: the one with `name`, or else the one whose name says what it is."""

    keyword: str  # by which a user names it
    words: str  # a pattern for the names that say so
    name: str | None = None
    from_image: Callable[[Any], Array] = field(default=decode_pixels, compare=False)  # for what Pillow opens
    is_picture: bool = False  # it is wanted as it is shown, and not for the numbers that it stores

    def among(self, names: list[str], path: Path) -> str:
        if self.name is not None:
            choices = [[name for name in names if name == self.name.lstrip("/")]]
        else:
            choices = [
                [name for name in names if re.fullmatch(rf"(.*[/.])?({self.words})s?", name, re.IGNORECASE)],
                [name for name in names if re.search(self.words, name, re.IGNORECASE)],
                [name for name in names if len(names) == 1 and not _NOT_DEPTH.search(name)],
            ]
        chosen = next(filter(None, choices), [])
        if len(chosen) == 1:
            return chosen[0]
        if not names:
            raise InputError(f"{path} holds no array of numbers with a height and a width")
        raise InputError(f"{path} holds {', '.join(names[:20])}; choose one with `{self.keyword}`")


def wanted_depth(name: str | None, from_image: Callable[[Any], Array] = decode_pixels) -> Wanted:
    return Wanted("depth_array", "depth", name, from_image)


def wanted_mask(name: str | None, from_image: Callable[[Any], Array]) -> Wanted:
    return Wanted("mask_array", "label|mask|category_id_segmap", name, from_image)


@dataclass(frozen=True)
class Numbers:
    """An array that may still be on disk."""

    shape: tuple[int, ...]
    take: Callable[[Any], Array]  # reads a frame's number, or `...` for all

    @property
    def is_one_frame(self) -> bool:
        return len(self.shape) == 2 or (len(self.shape) == 3 and self.shape[2] in (1, 2, 3, 4))


def _is_image(array: Any) -> bool:
    return (
        len(getattr(array, "shape", None) or ()) >= 2
        and min(array.shape[:2]) > 0
        and array.size > 1
        and array.dtype.kind in "biuf"
    )


def _choose(arrays: Mapping[str, Any], wanted: Wanted, path: Path) -> Any:
    return arrays[wanted.among([name for name, array in arrays.items() if _is_image(array)], path)]


def _plain(array: Any) -> Numbers:
    return Numbers(array.shape, lambda which: np.array(array[which]))


def _from_matlab(array: Any, is_reversed: bool) -> Numbers:
    """MATLAB stacks frames along the last axis, and its HDF5 files list the axes in reverse."""
    shape = array.shape[::-1] if is_reversed else array.shape
    if len(shape) == 3 and shape[2] not in (1, 3):
        frame = (lambda i: array[i].T) if is_reversed else (lambda i: array[:, :, i])
        return Numbers((shape[2], *shape[:2]), lambda i: np.ascontiguousarray(frame(i)))
    return Numbers(shape, lambda which: np.ascontiguousarray(array[...].T if is_reversed else array)[which])


def _hdf5_arrays(path: Path, stack: ExitStack) -> dict[str, Any]:
    file = stack.enter_context(import_extra("h5py", "formats", f"reading {path}").File(path, "r"))
    arrays: dict[str, Any] = {}
    file.visititems(arrays.__setitem__)
    return {name: array for name, array in arrays.items() if not name.startswith("#")}  # MATLAB's own


def open_npy(path: Path, _: Wanted, __: ExitStack) -> Numbers:
    """Mapping the file afresh for each frame lets go of the pages of earlier ones."""
    mapped = partial(np.lib.format.open_memmap, path, mode="r")
    return Numbers(mapped().shape, lambda which: np.array(mapped()[which]))


def open_npz(path: Path, wanted: Wanted, stack: ExitStack) -> Numbers:
    archive = stack.enter_context(np.lib.npyio.NpzFile(stack.enter_context(path.open("rb"))))
    return _plain(archive[wanted.among(archive.files, path)])


def open_hdf5(path: Path, wanted: Wanted, stack: ExitStack) -> Numbers:
    path.open("rb").close()  # h5py does not say plainly why a file cannot be opened
    return _plain(_choose(_hdf5_arrays(path, stack), wanted, path))


def open_matlab(path: Path, wanted: Wanted, stack: ExitStack) -> Numbers:
    start = stack.enter_context(path.open("rb")).read(16)
    if start.startswith(_HDF5_MAGIC):
        return open_hdf5(path, wanted, stack)
    if start.startswith(_MATLAB_HDF5_MAGIC):
        return _from_matlab(_choose(_hdf5_arrays(path, stack), wanted, path), is_reversed=True)
    from scipy.io import matlab

    with reading(path, matlab.MatReadError):
        arrays = matlab.loadmat(path)
    return _from_matlab(_choose(arrays, wanted, path), is_reversed=False)


def read_exr(path: Path, wanted: Wanted) -> Array:
    """(H, W, channels): the layer or channel that is depth, less any alpha."""
    exr = import_extra("OpenEXR", "exr", f"reading {path}")
    with reading(path, *FAULTS):
        path.open("rb").close()  # OpenEXR gives the same error for every failure
        for part in exr.File(str(path), header_only=True).parts:
            low, high = part.header["dataWindow"]
            check_size((int(high[1]) - int(low[1]) + 1, int(high[0]) - int(low[0]) + 1), path)
        parts = exr.File(str(path), separate_channels=True).parts
        if not parts:
            raise ValueError("it holds no pixels")
        layers: dict[str, dict[str, Array]] = {}
        for part in parts:
            for name, channel in part.channels.items():
                layer, _, component = name.rpartition(".")
                layers.setdefault(layer or part.name(), {})[component] = channel.pixels
    # A channel stands alone if it is named, or is a Z that is not part of a vector.
    says_depth = any("depth" in layer.lower() for layer in layers)
    for layer, channels in list(layers.items()):
        for component, pixels in channels.items():
            name = f"{layer}.{component}".lstrip(".")
            is_z = (
                component.upper() == "Z"
                and "X" not in channels
                and not (says_depth or "mist" in layer.lower())
            )
            if name == wanted.name or "depth" in component.lower():
                layers[name] = {component: pixels}
            elif is_z and wanted.name is None:
                layers[f"{layer}.depth"] = {component: pixels}
    is_plain = len(layers) == 1 and wanted.name is None
    channels = next(iter(layers.values())) if is_plain else layers[wanted.among(sorted(layers), path)]
    names = [name for name in sorted(channels) if name.upper() != "A"] or list(channels)
    return np.stack([channels[name] for name in names], axis=2)


def read_pcd(path: Path, wanted: Wanted) -> Array:
    """(H, W, 3) points, or (H, W) for another field."""
    pypcd4 = import_extra("pypcd4", "formats", f"reading {path}")
    with reading(path, *FAULTS):
        cloud = pypcd4.PointCloud.from_path(path)
        shape = cloud.metadata.height, cloud.metadata.width
        if shape[0] == 1:
            raise InputError(
                f"{path} is a list of points with no rows and columns; save the organised cloud, with NaN "
                "for missing points, or its depth image"
            )
        check_size(shape, path)
        if wanted == wanted_depth(None):
            return np.stack([cloud.pc_data[axis] for axis in "xyz"], axis=1).reshape(*shape, 3)
        return np.array(cloud.pc_data[wanted.among(list(cloud.fields), path)]).reshape(shape)


def read_raw(path: Path, _: Wanted) -> Array:
    """A snapshot by RealSense Viewer, whose size is in the CSV file beside it."""
    metadata = viewer_metadata_of(path)
    if not metadata.is_file():
        raise InputError(
            f"{path} does not say its size; put RealSense Viewer's {metadata.name} beside it, or pipe it "
            "to stdin with `size`"
        )
    with reading(metadata, KeyError):
        facts = read_viewer_metadata(metadata)
        shape = int(facts["height"]), int(facts["width"])
        if facts["format"].upper() != "Z16":
            raise InputError(f"{metadata} says that {path.name} is {facts['format']}, and depth is Z16")
    check_size(shape, path)
    with reading(path):
        return np.fromfile(path, "<u2", shape[0] * shape[1] + 1).reshape(shape)


def read_image(path: Path, wanted: Wanted) -> Array:
    """With Pillow, unless it is a PNG of 16-bit colour, of which that keeps 8 bits."""
    with open_image(path) as image:
        if image.format != "PNG" or image.mode.startswith("I") or ";16" not in raw_mode(image):
            return wanted.from_image(image)
    imagecodecs = import_extra("imagecodecs", "formats", f"reading the 16-bit channels of {path}")
    with reading(path, *FAULTS):
        return np.asarray(imagecodecs.png_decode(path.read_bytes()))
