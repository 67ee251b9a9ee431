"""What the people in a frame say of its camera: which way is up, and if its focal length and unit fit."""

from dataclasses import replace

import numpy as np

from gpuforest.body.tracking.finder import PeopleFinder
from gpuforest.core.arrays import Array, unit_vectors
from gpuforest.core.camera import Camera
from gpuforest.core.frame import Frame
from gpuforest.core.skeleton import JOINT, ROOT
from gpuforest.data.canonical import canonical
from gpuforest.data.depth.units import has_reading

_LIKE_FURNITURE = 0.4  # a detection's confidence times its joints', up to which it may be no one
_OVERHEAD = 0.85  # the cosine between a spine and the camera's axis
_WEIGHT = 24  # log odds for each whole person
_FOCAL_FACTORS = 0.35, 0.5, 0.7, 1.4, 2, 3
_UNIT_FACTORS = 0.1, 0.2, 0.25, 4, 10
_MUCH_SURER = 2.5
_LEAST_GAIN = 0.6  # people, over all the frames


class CameraChecks:
    def __init__(self, finder: PeopleFinder) -> None:
        self._finder = finder

    def _n_people(self, depth_mm: Array, camera: Camera) -> Array:
        """Those seen from the side, and from above. Each counts for as much as they are like a person."""
        counts = np.zeros(2)
        for each in self._finder(np.ascontiguousarray(depth_mm * has_reading(depth_mm)), camera)[0]:
            likeness = each.confidence * each.joint_confidence.mean()
            down = unit_vectors(each.joints_m[ROOT] - each.joints_m[JOINT["head"]])
            counts[int(down[2] > _OVERHEAD)] += max(likeness - _LIKE_FURNITURE, 0) / (1 - _LIKE_FURNITURE)
        return counts

    def __call__(self, frame: Frame) -> Array:
        """A judge of the quarter turn, for `Expectations`. A view from above stays as it is."""
        view = canonical(frame)
        found = [self._n_people(np.rot90(view.depth, k), view.camera.turned(k)) for k in range(4)]
        from_the_side, from_above = np.transpose(found)
        from_the_side[0] += from_above.max()
        return _WEIGHT * from_the_side

    def likely_mistake(self, frames: list[Frame]) -> str | None:
        """Advice, if another focal length or unit shows many more people in these frames than their own."""
        views = [canonical(frame) for frame in frames]

        def n_people(focal_factor: float = 1, unit_factor: float = 1) -> float:
            total = 0.0
            for view in views:
                depth_mm = view.depth * np.float32(unit_factor) * has_reading(view.depth)
                camera = replace(
                    view.camera, fx=view.camera.fx * focal_factor, fy=view.camera.fy * focal_factor
                )
                total += self._n_people((depth_mm * (depth_mm < 2**16)).astype(np.uint16), camera).sum()
            return total

        as_given = n_people()
        if as_given >= len(views) / _MUCH_SURER:
            return None
        focal_px = views[0].camera.fx
        by_focal = {factor: n_people(focal_factor=factor) for factor in _FOCAL_FACTORS}
        by_unit = {factor: n_people(unit_factor=factor) for factor in _UNIT_FACTORS}
        if max(*by_focal.values(), *by_unit.values()) < max(_MUCH_SURER * as_given, as_given + _LEAST_GAIN):
            return None
        if max(by_focal.values()) >= max(by_unit.values()):
            better_px = focal_px * max(by_focal, key=by_focal.__getitem__)
            return (
                f"the focal length of {focal_px:.0f} px is likely wrong, as many more people are found with "
                f"about {better_px:.0f} px; give the camera's own, for frames of this size, with `focal`"
            )
        factor = max(by_unit, key=by_unit.__getitem__)
        return (
            f"the depth's unit is likely wrong, as many more people are found if it is {factor:g} times the "
            f"one used ({factor:g}mm for 1mm); set it with `depth_unit`"
        )
