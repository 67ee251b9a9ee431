"""The table of the formats in which frames and masks are read, and that of those which are not."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.data.formats.images import UnknownImageError, check_size, open_image, reading
from gpuforest.data.formats.readers import FAULTS, Numbers, Wanted


class Format(NamedTuple):
    """`reader` names a function in this package, which takes a path and a `Wanted`, and gives one frame.

    If the file `may_be_stack`, it also takes an ExitStack for what it opens, and gives `Numbers`.
    """

    reader: str
    is_container: bool = False  # it may hold anything, so it is a frame only by its name, or by default
    may_be_stack: bool = False


_IMAGE = Format("readers:read_image")
_TIFF = Format("tiff:open_tiff", may_be_stack=True)
_HDF5 = Format("readers:open_hdf5", is_container=True, may_be_stack=True)
FORMATS = {
    ".png": _IMAGE,
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".pgm": _IMAGE,
    ".pfm": Format("readers:read_image", is_container=True),
    ".exr": Format("readers:read_exr"),
    ".npy": Format("readers:open_npy", may_be_stack=True),
    ".npz": Format("readers:open_npz", is_container=True, may_be_stack=True),
    ".h5": _HDF5,
    ".hdf5": _HDF5,
    ".mat": Format("readers:open_matlab", is_container=True, may_be_stack=True),
    ".pcd": Format("readers:read_pcd", is_container=True),
    ".raw": Format("readers:read_raw", is_container=True),
}
EXTENSIONS = tuple(suffix for suffix, each in FORMATS.items() if not each.is_container)
CONTAINER_EXTENSIONS = tuple(suffix for suffix, each in FORMATS.items() if each.is_container)
STACK_EXTENSIONS = tuple(suffix for suffix, each in FORMATS.items() if each.may_be_stack)
JPEG_EXTENSIONS = ".jpg", ".jpeg", ".jfif", ".mpo"
PICTURE_EXTENSIONS = *JPEG_EXTENSIONS, ".bmp", ".gif", ".webp", ".ppm"  # for colour or masks, and never depth

_AS_PNG = "as 16-bit PNG files"
_VIDEO = (
    "a video, whose compression does not keep depth",
    f"export the camera's raw readings {_AS_PNG}, or its pictures with: ffmpeg -i FILE frames/%06d.png",
)
_TABLE = (
    "a CSV table",
    "if it holds depth, as RealSense's rs-convert writes it, give the recording, or convert it with: "
    "numpy.save('depth.npy', numpy.loadtxt('FILE.csv', delimiter=','))",
)
_SCAN = "a microscope's or a scanner's own file", "export it as TIFF, as Fiji does"
_CLOUD = "a point cloud or mesh with no rows and columns", "save the depth image, or an organised PCD"
_PHOTO = "a photo in a format that needs its own library", "export it as JPEG or PNG"
# What each is, and how to get depth out of it.
_UNREAD = {
    **dict.fromkeys(
        (".svo", ".svo2"), ("a ZED recording", f"export its depth {_AS_PNG} with ZED_SVO_Export")
    ),
    ".oni": ("an OpenNI recording", f"play it back with OpenNI and save its depth {_AS_PNG}"),
    ".xef": ("a Kinect Studio recording", f"play it back with the Kinect SDK and save its depth {_AS_PNG}"),
    ".sens": ("a ScanNet recording", "export its depth images with ScanNet's SensReader"),
    ".r3d": ("a Record3D recording", "export it from the app as an EXR and JPG sequence"),
    ".rrf": ("a Royale recording", f"play it back with the Royale SDK and save its depth {_AS_PNG}"),
    ".zdf": ("a Zivid frame", "export it from Zivid Studio as an organised PCD"),
    **dict.fromkeys((".mp4", ".avi", ".mov", ".webm"), _VIDEO),
    **dict.fromkeys((".ply", ".las", ".laz", ".e57", ".obj", ".xyz"), _CLOUD),
    **dict.fromkeys((".heic", ".heif", ".avif", ".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw"), _PHOTO),
    **dict.fromkeys((".czi", ".nd2", ".lif", ".lsm", ".dcm", ".nii"), _SCAN),
    ".csv": _TABLE,
    **dict.fromkeys((".zip", ".tar", ".tgz", ".gz", ".7z"), ("an archive", "unpack it and give its folder")),
}
RECORDING_EXTENSIONS = ".mkv", ".bag", ".db3", ".mcap", ".db3.zstd", ".mcap.zstd"  # which only streams read
UNREAD_EXTENSIONS = tuple(_UNREAD)
UNREAD_PHOTO_EXTENSIONS = tuple(suffix for suffix, known in _UNREAD.items() if known == _PHOTO)


def refuse_if_unread(path: Path) -> None:
    if known := _UNREAD.get(path.suffix.lower()):
        raise InputError(f"{path} is {known[0]}, and is not read; {known[1]}")


@cache
def _function(name: str) -> Any:
    return resolve_name(f"{__package__}.{name}")


@contextmanager
def open_numbers(path: Path, wanted: Wanted) -> Iterator[Numbers]:
    """The wanted array of a file with one of STACK_EXTENSIONS. Read it inside the block."""
    with reading(path, *FAULTS), ExitStack() as stack:
        yield _function(FORMATS[path.suffix.lower()].reader)(path, wanted, stack)


def count_pages(path: Path, wanted: Wanted) -> int:
    """The frames of a TIFF stack. Any other file has 1, as has one that is left for its reader to refuse."""
    if FORMATS.get(path.suffix.lower()) is _TIFF:
        with suppress(InputError):
            with suppress(UnknownImageError), open_image(path) as image:
                if not getattr(image, "is_animated", False):  # which spares decoding it
                    return 1
            with open_numbers(path, wanted) as numbers:
                return 1 if numbers.is_one_frame else numbers.shape[0]
    return 1


def read_numbers(path: Path, wanted: Wanted, page: int | None = None) -> Array:
    """One frame's stored numbers, (H, W) or (H, W, components). Any other suffix is taken for an image's.

    `page` chooses the frame if the file is a stack.
    """
    form = FORMATS.get(path.suffix.lower(), _IMAGE)
    if not form.may_be_stack:
        return _function(form.reader)(path, wanted)
    with open_numbers(path, wanted) as numbers:
        shape = numbers.shape
        is_stack_of_one = len(shape) > 2 and shape[0] == 1 and not numbers.is_one_frame
        is_stack = is_stack_of_one or (page is not None and not numbers.is_one_frame)
        if not Numbers(shape[is_stack:], numbers.take).is_one_frame:
            raise InputError(
                f"{path} has shape {shape}; it must hold one frame, (height, width). "
                "To label a stack, name its file, not its folder"
            )
        check_size(shape[is_stack:][:2], path)
        return numbers.take(page or 0 if is_stack else ...)
