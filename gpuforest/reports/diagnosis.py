"""What is installed, which devices are usable, and whether they give the same answers."""

import hashlib
import platform
import tempfile
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from gpuforest.backends import DEVICES, check_device, open_backend
from gpuforest.backends.base import Backend
from gpuforest.core.errors import DeviceError
from gpuforest.core.tables import format_table
from gpuforest.core.version import __version__
from gpuforest.data.dataset import Dataset
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from gpuforest.models.methods.forest import RandomForest

_PACKAGES = "numpy", "numba", "cupy", "bvhio", "openexr", "rosbags", "pyrealsense2", "rerun-sdk"


@dataclass(frozen=True)
class DeviceCheck:
    device: str
    usable: bool
    detail: str  # what it is, or why it is not usable
    fingerprint: str | None = None  # of a tiny forest's file and labels; None if training failed


@dataclass(frozen=True)
class Diagnosis:
    versions: dict[str, str | None]
    devices: list[DeviceCheck]

    @property
    def agree(self) -> bool:
        fingerprints = {check.fingerprint for check in self.devices if check.usable}
        return len(fingerprints) == 1 and None not in fingerprints

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"agree": self.agree}

    def __str__(self) -> str:
        versions = [[name, version or "not installed"] for name, version in self.versions.items()]
        devices = [[c.device, "usable" if c.usable else "not usable", c.detail] for c in self.devices]
        usable = [check for check in self.devices if check.usable]
        names = ", ".join(check.device for check in usable)
        if not self.agree:
            results = ", ".join(f"{check.device} {check.fingerprint or 'failed'}" for check in usable)
            verdict = (
                f"THE DEVICES DISAGREE on a tiny forest: {results}. Use `device='numpy'`, and report this."
            )
        elif len(usable) == 1:
            verdict = f"A tiny forest trains on {names}; there is no other device to compare with."
        else:
            verdict = f"A tiny forest and its labels are identical on {names}."
        return "\n\n".join([format_table(versions, 2), format_table(devices, 3), verdict])


def fingerprint(backend: Backend) -> str:
    depth, labels = draw_shapes(12)
    model = RandomForest(2, 8, pixels=200, device=backend).fit(Dataset.from_arrays(depth, labels, FOCAL_PX))
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model"))
        answers = model.predict(draw_shapes(2, seed=1)[0], FOCAL_PX)
        return hashlib.sha256(path.read_bytes() + answers.tobytes()).hexdigest()[:12]


def _check(device: str, threads: int | None) -> DeviceCheck:
    try:
        backend = open_backend(device, threads)
    except DeviceError as error:
        return DeviceCheck(device, False, str(error))
    try:
        return DeviceCheck(device, True, backend.description, fingerprint(backend))
    except Exception as error:  # a broken installation can raise anything, and that is the finding
        return DeviceCheck(device, True, f"{backend.description}; training failed: {error!r}")


def diagnose(threads: int | None = None) -> Diagnosis:
    check_device("auto", threads)
    # CuPy's wheels are named after their CUDA version, as in cupy-cuda12x.
    installed = {str(each.name).lower().replace("_", "-"): each.version for each in metadata.distributions()}
    if wheels := [f"{version} ({name})" for name, version in installed.items() if name.startswith("cupy-")]:
        installed["cupy"] = ", ".join(wheels)
    versions = {"gpuforest": __version__, "python": platform.python_version()}
    packages = {name: installed.get(name) for name in _PACKAGES}
    return Diagnosis(versions | packages, [_check(device, threads) for device in DEVICES])
