"""How sure a model is of a frame at each quarter turn, as evidence of which way up it is."""

from dataclasses import replace

import numpy as np

from gpuforest.backends.base import on_host
from gpuforest.backends.layout import Grid
from gpuforest.core.arrays import Array
from gpuforest.core.frame import Frame
from gpuforest.data.canonical import canonical
from gpuforest.data.setups import Expectations
from gpuforest.features.planes import require_fitting
from gpuforest.models.labelling.options import LabelOptions
from gpuforest.models.labelling.predictor import Predictor

_COARSE_FOCAL_PX = 130  # at which a pixel is a cell of the shape planes
_SAMPLES = 500
_LEAST_DOUBT = 0.02
_MANY_LABELS = 0.25  # as a share of the pixels
_WEIGHT = 20  # log odds for each factor of e in the doubt


def _doubt_by_class(labels: Array, doubts: Array) -> tuple[float, int]:
    """The mean of each class's mean, in which small things count as much as large; and their number."""
    counts = np.bincount(labels)
    means = np.bincount(labels, doubts)[counts > 0] / counts[counts > 0]
    return float(means.mean()), len(means)


def _log_odds(probas: Array) -> Array:
    """(4,) from the (4, H, W, classes) probabilities that each turn gives the same pixels."""
    is_answered = probas[0].any(axis=2)
    is_pair = is_answered[1:] & is_answered[:-1]
    if not is_pair.any():
        return np.zeros(4)
    pictures = probas.argmax(axis=3)
    labels = pictures[:, is_answered]
    doubts = 1 - probas.max(axis=3)[:, is_answered].astype(float)
    by_class, n_classes = np.array([*map(_doubt_by_class, labels, doubts)]).T
    means = np.array([by_class, doubts.mean(axis=1)]) + _LEAST_DOUBT
    # The smaller of the two gains, or none if they disagree.
    gains = np.median([*np.log(means[:, :1] / means), np.zeros(4)], axis=0)
    # A turn that changes few labels gains only by chance, as in a view straight down.
    gains *= np.minimum((labels != labels[0]).mean(axis=1) / _MANY_LABELS, 1)
    # So does a model, such as one tree, whose neighbouring labels differ far more often than it has doubts.
    speckle = (pictures[:, 1:] != pictures[:, :-1])[:, is_pair].mean()
    gains *= min(means[0].mean() / max(speckle, _LEAST_DOUBT), 1) ** 2
    # A model that sees nothing in a turned frame is very sure of the background.
    return _WEIGHT * np.where(2 * n_classes > n_classes[0], gains, np.minimum(gains, 0))


class Sureness:
    """A judge for `Expectations`. Its answer is the same on every backend."""

    def __init__(self, predictor: Predictor, options: LabelOptions) -> None:
        self._predictor = predictor
        self._options = options

    @classmethod
    def expectations(cls, predictor: Predictor, options: LabelOptions) -> Expectations:
        return replace(options.trained, judge=cls(predictor, options))

    def __call__(self, frame: Frame) -> Array:
        backend = self._predictor.backend
        on_the_host = frame.with_images(
            {name: on_host(each) for name, each in frame.images.items()}, mask=None
        )
        view = canonical(
            self._options.trained.levels.apply(on_the_host),
            self._options.families,
            self._options.resolution_m,
        )
        require_fitting(view, self._options.planes)
        step = 1 if view.images else max(round(view.camera.fx / _COARSE_FOCAL_PX), 1)
        stride = max(int((np.count_nonzero(view.depth[::step, ::step]) / _SAMPLES) ** 0.5), 1)
        # With this end, the same pixels are sampled whichever corner is first.
        part = tuple(slice(0, side - (side - 1) % (step * stride), step) for side in view.depth.shape)
        images = {
            name: each[part] if each.shape[:2] == view.shape else each for name, each in view.images.items()
        }

        def proba_after(quarters: int) -> Array:
            depth, *others = (
                backend.put(np.ascontiguousarray(np.rot90(each, quarters))[None])
                for each in (view.depth[part], *images.values())
            )
            grid = Grid(depth, view.camera.fx / step, stride, channels=dict(zip(images, others, strict=True)))
            return np.rot90(backend.get(self._predictor.proba(grid))[0], -quarters)

        return _log_odds(np.array([proba_after(quarters) for quarters in range(4)]))
