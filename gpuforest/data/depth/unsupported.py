"""Formats that hold depth but are not read, and how to get it out of each."""

from pathlib import Path

from gpuforest.core.errors import InputError

_AS_PNG = "as 16-bit PNG files"
_VIDEO = "a video, whose compression does not keep depth", "export the camera's raw readings " + _AS_PNG
_CLOUD = "a point cloud or mesh with no rows and columns", "save the depth image, or an organised PCD"
_PICTURE = "a picture in a format that does not keep depth", "export the raw readings " + _AS_PNG
_FORMATS = {
    ".mkv": (
        "a Matroska video, as an Azure Kinect or an Orbbec records",
        "extract its depth track with: ffmpeg -i FILE.mkv -map 0:1 -vsync 0 depth/%06d.png",
    ),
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
    **dict.fromkeys((".bmp", ".gif", ".webp", ".heic"), _PICTURE),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".gz", ".7z"), ("an archive", "unpack it and give its folder")),
}
UNREAD_EXTENSIONS = tuple(_FORMATS)


def refuse_if_unread(path: Path) -> None:
    if known := _FORMATS.get(path.suffix.lower()):
        raise InputError(f"{path} is {known[0]}, and is not read; {known[1]}")
