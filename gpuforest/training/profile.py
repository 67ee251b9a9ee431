"""What a model remembers of the data that it learnt from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuforest.core import checks
from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.core.container import Member
from gpuforest.core.families import DEPTH, DEPTH_ONLY, Families, Names, check_families
from gpuforest.core.limits import FAR, HASH_BYTES, MAX_SIDE_PX
from gpuforest.data.masks.classes import Classes
from gpuforest.data.store.file import classes_from_facts, classes_to_facts
from gpuforest.data.store.frames import FrameStore, frame_digests
from gpuforest.features.planes import check_planes
from gpuforest.training.segments import typical_thickness


@dataclass(frozen=True, eq=False)
class Profile:
    classes: Classes
    camera: Camera
    resolution_m: float  # the unit of depths, offsets and thresholds inside the model
    median_m: float
    frame_hashes: Array  # (frames, HASH_BYTES) uint8
    families: Families = DEPTH_ONLY  # of the features
    planes: Names = (DEPTH,)  # as the features number them
    thickness: int = 0  # of a typical labelled region, in the model's depth units

    @classmethod
    def of(cls, store: FrameStore, planes: Names) -> "Profile":
        return cls(
            store.classes,
            store.typical_camera,
            store.resolution_m,
            store.median_m,
            store.hashes[store.is_original],
            store.families,
            planes,
            typical_thickness(store),
        )

    @property
    def camera_facts(self) -> dict[str, float]:
        return {"focal_px": self.camera.fx, "width": self.camera.width, "height": self.camera.height}

    def digests(self) -> dict[str, Any]:
        digests = frame_digests(len(self.frame_hashes), self.frame_hashes, self.classes)
        return digests | {"features": ",".join(self.families)}

    def to_member(self) -> Member:
        facts = {
            **classes_to_facts(self.classes),
            "camera": self.camera_facts,
            "resolution_m": self.resolution_m,
            "median_m": self.median_m,
            "features": self.families,
            "planes": self.planes,
            "thickness": self.thickness,
        }
        return Member("profile", facts, {"frame_hashes": self.frame_hashes})

    @classmethod
    def from_member(cls, member: Member) -> "Profile":
        facts = member.facts
        camera = member.facts["camera"]
        width, height = (
            checks.whole_number(side, camera[side], 1, MAX_SIDE_PX) for side in ("width", "height")
        )
        families = check_families("features", facts["features"])
        return cls(
            classes_from_facts(facts),
            Camera(width, height, checks.number("focal_px", camera["focal_px"], 0.5, 1e6)),
            checks.length_m("resolution", facts["resolution_m"]),
            checks.number("median_m", facts["median_m"], 0, 1e9),
            member.array("frame_hashes", np.uint8, (None, HASH_BYTES)),
            families,
            check_planes(facts["planes"], families),
            checks.whole_number("thickness", facts["thickness"], 0, FAR),
        )
