"""The quick forests that follow the painting, and what is worked out from them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from gpuforest.backends.base import Backend, on_host
from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.core.families import channels_of
from gpuforest.core.frame import Frame
from gpuforest.core.limits import NO_LABEL
from gpuforest.data.dataset import Dataset
from gpuforest.data.layouts.order import in_frame_order
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from gpuforest.models.labelling.labeller import Labeller
from gpuforest.models.labelling.refining import Smoothing
from gpuforest.models.methods.forest import RandomForest
from gpuforest.paint.features import Features
from gpuforest.paint.masks import pixels_by_class

Item = TypeVar("Item")

_TREES = 8
_SAMPLES = 30_000  # a tree, shared among the frames
_MOST_FRAMES = 16


class Prediction(NamedTuple):
    labels: Array  # (H, W) uint8 class values, with NO_LABEL where there is no reading
    doubt: Array  # (H, W) float32: one less the likeliest class's probability; 0 where there is no reading


def values_in(frames: Iterable[Frame]) -> list[int]:
    return sorted({value for frame in frames for value in pixels_by_class(frame.mask)})


def as_dataset(frames: Sequence[Frame]) -> Dataset:
    return Dataset.from_frames(frames, class_names={value: str(value) for value in values_in(frames)})


def spread(names: Sequence[Item], most: int, phase: float = 0.0) -> list[Item]:
    """At most so many of the names, evenly spaced. `phase`, below 1, moves them along by part of a gap."""
    n_taken = min(most, len(names))
    return [names[int((i + phase) * len(names) / n_taken)] for i in range(n_taken)]


def frames_to_learn(pixels: Mapping[str, Mapping[int, int]], revisions: Mapping[str, int]) -> list[str]:
    """All, or if that would be slow: the newest, an even spread of the rest, and one for each class.

    `pixels` has each frame's counts by class.
    """
    names = in_frame_order(name for name in pixels if pixels[name])
    chosen = set(sorted(names, key=revisions.__getitem__)[-_MOST_FRAMES // 2 :])
    chosen.update(spread([name for name in names if name not in chosen], _MOST_FRAMES // 2))
    for value in sorted({value for counts in pixels.values() for value in counts}):
        if not any(value in pixels[name] for name in chosen):
            chosen.add(max(names, key=lambda name: pixels[name].get(value, 0)))
    return in_frame_order(chosen)


def predict(model: RandomForest, frame: Frame) -> Prediction:
    """With a light refinement. Having training choose one would double the wait after each stroke."""
    *_, light, _ = Smoothing.candidates(model.profile)
    options = replace(model.labeller(warm_up=()).options, smoothing=light)
    answer = Labeller(model.predictor, options).analyse(frame)
    labels = on_host(answer.labels)
    return Prediction(labels, (1 - on_host(answer.confidence)) * (labels != NO_LABEL))


@dataclass(frozen=True)
class QuickForests:
    sees: Features
    backend: Backend

    def fit(self, frames: Sequence[Frame], seed: int = 0) -> RandomForest:
        pixels = _SAMPLES // len(frames)
        settings = {"pixels": pixels, "validation_fraction": 0, "refine": False, "device": self.backend}
        return RandomForest(_TREES, random_state=seed, **settings, **self.sees._asdict()).fit(
            as_dataset(frames)
        )

    def warm_up(self) -> None:
        """Loads or compiles the kernels, which the first stroke would otherwise wait for."""
        (depth,), (labels,) = draw_shapes(1)
        images = {name: np.dstack([labels] * 3) for name in channels_of(self.sees.features)}
        frame = Frame(depth, camera=Camera(depth.shape[1], len(depth), FOCAL_PX), mask=labels)
        predict(self.fit([frame.with_images(images)]), frame.with_images(images))
