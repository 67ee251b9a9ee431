"""A labelled frame as a cloud of 3D points, and as a PLY file."""

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.core.limits import NO_LABEL

# PLY's name for each type, and NumPy's.
_TYPES = {"float": "<f4", "uchar": "u1", "int": "<i4"}
_FIELDS = {
    **dict.fromkeys(("x", "y", "z"), "float"),
    **dict.fromkeys(("red", "green", "blue", "label"), "uchar"),
    "object": "int",
}
POINT = np.dtype([(name, _TYPES[kind]) for name, kind in _FIELDS.items()])
_UNLABELLED_GREY = 128


def labelled_points(
    depth_m: Array, labels: Array, palette: Array, camera: Camera, numbers: Array | None = None
) -> Array:
    """A POINT for each pixel that has a reading, in its class's colour. `numbers` are of the objects."""
    has_reading = depth_m > 0
    rows, columns = np.nonzero(has_reading)
    points = np.zeros(len(rows), POINT)
    points["x"], points["y"], points["z"] = camera.points(columns, rows, depth_m[has_reading], axis=0)
    points["label"] = labels[has_reading]
    colours = palette.T.copy()
    colours[:, NO_LABEL] = _UNLABELLED_GREY
    points["red"], points["green"], points["blue"] = colours.take(points["label"], axis=1)
    if numbers is not None:
        points["object"] = numbers[has_reading]
    return points


def encode_ply(points: Array) -> bytes:
    lines = [
        "ply",
        "format binary_little_endian 1.0",
        "comment metres from the camera: x right, y down, z forward",
        f"element vertex {len(points)}",
        *(f"property {kind} {name}" for name, kind in _FIELDS.items()),
        "end_header\n",
    ]
    return "\n".join(lines).encode() + points.tobytes()
