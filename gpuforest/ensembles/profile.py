"""What a model remembers of the data that it learnt from."""

from dataclasses import asdict, dataclass

import numpy as np

from gpuforest import checks
from gpuforest.backends.layout import MAX_SIDE_PX, Array
from gpuforest.data.camera import Camera
from gpuforest.data.classes import Classes
from gpuforest.data.dataset import HASH_BYTES
from gpuforest.data.store import FrameStore
from gpuforest.data.storefile import classes_from_facts, classes_to_facts
from gpuforest.modelfile import Member


@dataclass(frozen=True, eq=False)
class Profile:
    classes: Classes
    camera: Camera
    resolution_m: float  # the unit of depths, offsets and thresholds inside the model
    median_m: float
    frame_hashes: Array  # (frames, HASH_BYTES) uint8

    @classmethod
    def of(cls, store: FrameStore) -> "Profile":
        return cls(
            store.classes,
            store.typical_camera,
            store.resolution_m,
            store.median_m,
            store.hashes[store.is_original],
        )

    def to_member(self) -> Member:
        facts = {
            **classes_to_facts(self.classes),
            "camera": asdict(self.camera),
            "resolution_m": self.resolution_m,
            "median_m": self.median_m,
        }
        return Member("profile", facts, {"frame_hashes": self.frame_hashes})

    @classmethod
    def from_member(cls, member: Member) -> "Profile":
        facts, camera = member.facts, member.facts["camera"]
        size = (checks.whole_number(side, camera[side], 1, MAX_SIDE_PX) for side in ("width", "height"))
        return cls(
            classes_from_facts(facts),
            Camera(checks.number("focal_px", camera["focal_px"], 0.5, 1e6), *size),
            checks.length_m("resolution", facts["resolution_m"]),
            checks.number("median_m", facts["median_m"], 0, 1e9),
            member.array("frame_hashes", np.uint8, (None, HASH_BYTES)),
        )
