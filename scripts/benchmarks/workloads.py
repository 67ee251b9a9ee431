"""The datasets that learners race on."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gpuforest as gf


@dataclass(frozen=True)
class Workload:
    name: str
    learn: Path
    test: Path
    focal: float | None = None
    balanced: bool | None = None
    pixels: int | None = None  # samples a frame, if not the default

    @property
    def settings(self) -> dict[str, Any]:
        return {"pixels": self.pixels, "balanced": self.balanced}

    def open(self, folder: Path) -> gf.Dataset:
        return gf.open_dataset(folder, self.focal)


def simulated(work: Path, scene: str, n_frames: int, seed: int) -> Path:
    """A folder in `work`, which is made if it is not there."""
    folder = work / f"{scene}-{n_frames}-{seed}"
    if not (folder / "dataset.json").exists():
        options = "-o", folder, "--scene", scene, "--frames", n_frames, "--seed", seed
        subprocess.run(
            [sys.executable, "-m", "gpuforest", "simulate", *map(str, options)], stdout=2, check=True
        )
    return folder


def people(work: Path, scene: str, quick: bool) -> Workload:
    """Rooms are mostly background, so their samples are balanced."""
    n_learn, n_test = (40, 10) if quick else (500, 100)
    learn, test = simulated(work, scene, n_learn, 0), simulated(work, scene, n_test, 1)
    is_room = scene == "room"
    return Workload(
        "rooms" if is_room else "bodies", learn, test, None, is_room or None, 200 if quick else None
    )
