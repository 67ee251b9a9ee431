"""What a model remembers of the data that it learnt from."""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from gpuforest.core import checks
from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.core.container import Member
from gpuforest.core.families import DEPTH, DEPTH_ONLY, Families, Names, check_families, needs_depth
from gpuforest.core.limits import FAR, HASH_BYTES, MAX_SIDE_PX, NO_LABEL
from gpuforest.data.cameras.upright import LOOKS_TURNED, lattice_of, uprightness
from gpuforest.data.levels import UNKNOWN_LEVELS, Levels
from gpuforest.data.masks.classes import Classes
from gpuforest.data.store.file import classes_from_facts, classes_to_facts
from gpuforest.data.store.frames import FrameStore, frame_digests
from gpuforest.features.backbones import Backbone
from gpuforest.features.candidates import ProbeScales
from gpuforest.features.planes import check_planes
from gpuforest.features.reduction import Reduction, Reductions, digests_of

_FRAMES = 24
_FRAMES_FOR_THE_TURN = 8
_LINE_STEP = 4  # every so-manyth row and column is measured
_MEASURED: WeakKeyDictionary[FrameStore, tuple[int, int]] = WeakKeyDictionary()  # every fold and stage asks


def typical_thickness(store: FrameStore) -> int:
    """In depth units: for the median class, the mean length of its runs along rows and columns.

    Pixels with no label are passed over, so the strokes of a sparse mask do not count as thin regions.
    """
    lengths = np.zeros(NO_LABEL)
    n_runs = np.zeros(NO_LABEL, np.int64)
    originals = np.flatnonzero(store.is_original & store.class_counts.any(axis=1))
    for i in originals[:: -(-len(originals) // _FRAMES)]:
        depth, labels = store.box(i)
        for line_depth, line_labels in ((depth, labels), (depth.T, labels.T)):
            is_labelled = line_labels[::_LINE_STEP] != NO_LABEL
            classes = line_labels[::_LINE_STEP][is_labelled]
            line = is_labelled.nonzero()[0]
            starts_run = np.diff(line * NO_LABEL + classes, prepend=-1) != 0
            lengths += (
                np.bincount(classes, line_depth[::_LINE_STEP][is_labelled], NO_LABEL) / store.focal_px[i]
            )
            n_runs += np.bincount(classes[starts_run], minlength=NO_LABEL)
    means = np.sort(lengths[n_runs > 0] / n_runs[n_runs > 0])
    return min(round(means[(len(means) - 1) // 2]), FAR) if len(means) else 0


def _apparent_quarters(store: FrameStore) -> int:
    """The turn that geometry suggests for the frames, be they turned or only of a wall at an angle."""
    if not needs_depth(store.families):
        return 0
    originals = np.flatnonzero(store.is_original)
    scores = []
    for i in originals[:: -(-len(originals) // _FRAMES_FOR_THE_TURN)]:
        depth = store.whole_frame(i)[0]
        scores.append(uprightness(*lattice_of(depth, Camera(depth.shape[1], len(depth), store.focal_px[i]))))
    odds = np.mean(scores, axis=0)
    return int(odds.argmax()) if odds.max() - odds[0] >= LOOKS_TURNED else 0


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
    reductions: Reductions = ()  # of its feature maps
    unit_m: float | None = None  # of the training frames' files, if one was given other than the millimetre
    quarters: int = 0  # by which the training frames, as they were learnt, still looked turned
    levels: Levels = UNKNOWN_LEVELS  # of their colour

    @classmethod
    def of(cls, store: FrameStore, scales: ProbeScales) -> "Profile":
        if store not in _MEASURED:
            _MEASURED[store] = typical_thickness(store), _apparent_quarters(store)
        thickness, quarters = _MEASURED[store]
        return cls(
            store.classes,
            store.typical_camera,
            store.resolution_m,
            store.median_m,
            store.hashes[store.is_original],
            store.families,
            scales.planes,
            thickness,
            scales.reductions,
            quarters=quarters,
        )

    @property
    def backbone(self) -> Backbone | None:
        return next((each.backbone for each in self.reductions if each.backbone), None)

    def probe_scales(self, shortest: int, reach: int) -> ProbeScales:
        return ProbeScales(shortest, reach, self.families, self.planes, self.reductions)

    @property
    def camera_facts(self) -> dict[str, float]:
        return {"focal_px": self.camera.fx, "width": self.camera.width, "height": self.camera.height}

    def digests(self) -> dict[str, Any]:
        digests = frame_digests(len(self.frame_hashes), self.frame_hashes, self.classes)
        return digests | {"features": ",".join(self.families)} | digests_of(self.reductions)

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
        facts |= {name: value for name in ("unit_m", "quarters") if (value := getattr(self, name))}
        facts |= {"levels": vars(self.levels)} if self.levels.dimmest else {}
        reductions = tuple(each.to_member() for each in self.reductions)
        return Member("profile", facts, {"frame_hashes": self.frame_hashes}, reductions)

    @classmethod
    def from_member(cls, member: Member) -> "Profile":
        facts = member.facts
        camera = member.facts["camera"]
        width, height = (
            checks.whole_number(side, camera[side], 1, MAX_SIDE_PX) for side in ("width", "height")
        )
        families = check_families("features", facts["features"])
        reductions = tuple(Reduction.from_member(each, families) for each in member.members)
        return cls(
            classes_from_facts(facts),
            Camera(width, height, checks.number("focal_px", camera["focal_px"], 0.5, 1e6)),
            checks.length_m("resolution", facts["resolution_m"]),
            checks.number("median_m", facts["median_m"], 0, 1e9),
            member.array("frame_hashes", np.uint8, (None, HASH_BYTES)),
            families,
            check_planes(facts["planes"], families, reductions),
            checks.whole_number("thickness", facts["thickness"], 0, FAR),
            reductions,
            unit_m=checks.depth_unit_m(facts.get("unit_m")),
            quarters=checks.whole_number("quarters", facts.get("quarters", 0), 0, 3),
            levels=Levels.checked(**facts["levels"]) if "levels" in facts else UNKNOWN_LEVELS,
        )
