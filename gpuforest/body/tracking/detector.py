"""The coarse first look at a frame: which pixels might be someone's."""

from dataclasses import replace

import numpy as np

from gpuforest.backends.layout import Grid
from gpuforest.body.parts import PART_NAMES
from gpuforest.body.tracking.surfaces import average_nearby, nearest_seeds
from gpuforest.body.tracking.view import View
from gpuforest.core.arrays import DeviceArray
from gpuforest.core.errors import InputError
from gpuforest.core.families import channels_of
from gpuforest.data.depth.units import MILLIMETRE, to_units
from gpuforest.models.labelling.predictor import Predictor
from gpuforest.models.methods.boosting import GradientBoosting
from gpuforest.models.model import Model

PERSON_NAME = "person"
_CELL = 2  # the trees label one in each square of this many of the view's samples
_LIKELY = 0.55
#: A long boosted model's first trees rule out most of a room, and the others are spared those pixels.
_SCREENING_TREES = 16
_HOPELESS = 0.15
#: Hands and feet are the most often missed, so the region takes in this much of what adjoins it.
_MARGIN_M = 0.13


def is_person_class(names: list[str] | tuple[str, ...]) -> np.ndarray:
    """(classes,) whether each is a body part, or is named "person"."""
    return np.array([name in PART_NAMES or name.lower() == PERSON_NAME for name in names])


class Detector:
    def __init__(self, model: Model) -> None:
        is_person = is_person_class(model.classes.names)
        if not is_person.any():
            raise InputError(
                f"this model has no body parts and no class named {PERSON_NAME!r}, so it cannot find people; "
                "leave `model` out to use the packaged one"
            )
        if channels := channels_of(model.profile.families):
            raise InputError(
                f"this model needs {' and '.join(channels)}, but people are tracked in depth alone; "
                "train it with `features='depth,shape'`"
            )
        self._backend = model.backend
        self._is_person = self._backend.put(is_person.astype(np.int32))
        self._predictor = model.predictor
        n_trees = len(model.grown.trees) if isinstance(model, GradientBoosting) else 0
        self._screen = model.cut_down(_SCREENING_TREES, None) if n_trees >= 3 * _SCREENING_TREES else None
        self._backend.synchronize()
        self._resolution_m = model.profile.resolution_m

    def _chance(self, predictor: Predictor, grid: Grid) -> DeviceArray:
        """The float32 probability of a person, in the grid's shape."""
        evidence = predictor.evidence(grid)
        shares = (evidence * self._is_person).sum(axis=1) / evidence.sum(axis=1)
        return predictor.spread(shares.astype(np.float32), grid)

    def region(self, view: View) -> tuple[np.ndarray, np.ndarray]:
        """(H, W) bool: the pixels that might be someone's. And (H, W) float32: how likely each is."""
        small = view.reduced(view.stride)
        depth = to_units(small.depth_mm, MILLIMETRE, self._resolution_m, "depth")

        def work(frames: DeviceArray) -> tuple[DeviceArray]:
            grid = Grid(frames, small.focal_px, _CELL)
            if self._screen is None:
                return (self._chance(self._predictor, grid),)
            rough = self._chance(self._screen, grid)
            is_open = rough > _HOPELESS
            fine = self._chance(self._predictor, replace(grid, wanted=is_open))
            return (self._backend.xp.where(is_open, fine, rough),)

        (((chance,),),) = self._backend.stream(work, [(depth[None],)])
        cells = small.reduced(_CELL)
        for _ in range(2):
            chance = average_nearby(chance, cells.depth_mm, cells.focal_px)
        is_likely = chance > _LIKELY
        seeds = view.places_of(is_likely, _CELL * view.stride)
        nearest = nearest_seeds(view.depth_mm, view.focal_px, seeds, _MARGIN_M)
        return nearest >= 0, np.append(chance[is_likely], np.float32(0))[nearest]
