"""The calibration files of cameras that have several sensors and modes, of which a frame's size picks one."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.data.cameras.intrinsics import Calibration, PartialCamera

AZURE_DEPTH = "CALIBRATION_CameraPurposeDepth"
AZURE_COLOUR = "CALIBRATION_CameraPurposePhotoVideo"
# The Azure Kinect's frame sizes. Each is cut from a binned sensor of this size, at this offset.
_AZURE_MODES = {
    AZURE_DEPTH: {
        (640, 576): ((1024, 1024), (192, 180)),
        (320, 288): ((512, 512), (96, 90)),
        (512, 512): ((512, 512), (0, 0)),
        (1024, 1024): ((1024, 1024), (0, 0)),
    },
    AZURE_COLOUR: {
        **{(w, w * 9 // 16): ((w, w * 3 // 4), (0, w * 3 // 32)) for w in (1280, 1920, 2560, 3840)},
        **{(w, w * 3 // 4): ((w, w * 3 // 4), (0, 0)) for w in (1280, 2048, 4096)},
    },
}
_OAK_COLOUR_SOCKET = 0
_OAK_RIGHT_SOCKET = 2
_ZED_SIZES = {
    "2k": (2208, 1242),
    "fhd": (1920, 1080),
    "fhd1200": (1920, 1200),
    "hd": (1280, 720),
    "svga": (960, 600),
    "vga": (672, 376),
}


def with_modes(modes: list[PartialCamera]) -> Calibration:
    return Calibration({None: replace(modes[0], other_modes=tuple(modes[1:]))})


def azure_kinect(keys: dict[str, Any], origin: object) -> Calibration:
    """Its numbers are shares of the sensor. Depth of a colour mode's size was moved to the colour camera."""
    cameras = keys["calibrationinformation"]["Cameras"]
    modes = []
    for purpose, sizes in _AZURE_MODES.items():
        for camera in (camera for camera in cameras if camera["Purpose"] == purpose):
            x, y, fx, fy, *lens = camera["Intrinsics"]["ModelParameters"]
            k1, k2, k3, k4, k5, k6, _, _, p2, p1 = [*lens, *[0] * 10][:10]
            distortion = k1, k2, p1, p2, k3, k4, k5, k6
            for size, ((width, height), (left, top)) in sizes.items():
                centre = x * width - left - 0.5, y * height - top - 0.5
                modes.append(
                    PartialCamera.checked(fx * width, fy * height, *centre, size, origin, distortion)
                )
    return with_modes(modes)


def azure_sensor(
    document: Any, purpose: str, shape: tuple[int, int], origin: str
) -> tuple[Camera, Array] | None:
    """One camera at a (height, width), and the (4, 4) matrix from the device's points to its own."""
    cameras = (
        document.get("CalibrationInformation", {}).get("Cameras", ()) if isinstance(document, dict) else ()
    )
    if not (own := [camera for camera in cameras if camera["Purpose"] == purpose]):
        return None
    pose = np.eye(4)
    pose[:3, :3] = np.reshape(own[0]["Rt"]["Rotation"], (3, 3))
    pose[:3, 3] = own[0]["Rt"]["Translation"]
    calibration = azure_kinect({"calibrationinformation": {"Cameras": own}}, origin)
    return calibration.of("").fitted(shape, "its track"), pose


def oak_d(keys: dict[str, Any], origin: object) -> Calibration:
    """Depth has the rectified right camera's view and no distortion, unless it is aligned with the colour."""
    sockets = dict(keys["cameradata"])

    def camera(socket: int, scale: float = 1) -> PartialCamera:
        sensor = sockets[socket]
        (fx, _, x), (_, fy, y), _ = sensor["intrinsicMatrix"]
        fx, fy, x, y, *size = (scale * n for n in (fx, fy, x, y, sensor["width"], sensor["height"]))
        return PartialCamera.checked(fx, fy, x, y, (size[0], size[1]), origin)

    socket = keys.get("stereorectificationdata", {}).get("rightCameraSocket", _OAK_RIGHT_SOCKET)
    modes = [camera(socket), camera(socket, 0.5)]
    if _OAK_COLOUR_SOCKET in sockets:
        doubt = (
            "gives its colour camera, as the frames have that one's proportions. If they are the stereo "
            f"pair's own 1280×720 and not aligned with the colour, give `focal={modes[0].focal_px:.0f}`"
        )
        modes.append(replace(camera(_OAK_COLOUR_SOCKET), doubt=doubt))
    return with_modes(modes)


def zed(keys: dict[str, Any], origin: object) -> Calibration:
    """Depth has the rectified left camera's view, and so no distortion."""
    doubt = (
        "describes the unrectified left camera. The ZED SDK's depth has a focal length a little different "
        "from that, which its `calibration_parameters` give; if you have it, give `focal`"
    )
    modes = []
    for name, size in _ZED_SIZES.items():
        if section := keys.get(f"left_cam_{name}"):
            fx, fy, x, y = (section[key] for key in ("fx", "fy", "cx", "cy"))
            modes.append(replace(PartialCamera.checked(fx, fy, x, y, size, origin), doubt=doubt))
    return with_modes(modes)
