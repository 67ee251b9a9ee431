"""The quick forests that follow the painting, and what is worked out from them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpuforest.backends.base import Backend, on_host
from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError
from gpuforest.core.families import Families, channels_of, needs_depth
from gpuforest.core.frame import Frame
from gpuforest.core.limits import NO_LABEL
from gpuforest.data.dataset import Dataset
from gpuforest.data.layouts.order import in_frame_order
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from gpuforest.models.evaluation.metrics import Report, confusion_matrix
from gpuforest.models.methods.forest import RandomForest
from gpuforest.paint.project import MaskSummary, Painting

FEWEST_TO_SCORE = 3  # frames

_TREES = 8
_SAMPLES = 30_000  # a tree, shared among the frames
_MOST_FRAMES = 16
_FOLDS = 5


class Example(NamedTuple):
    frame: Frame
    painting: Painting


class Prediction(NamedTuple):
    labels: Array  # (H, W) uint8 class values, with NO_LABEL where there is no reading
    doubt: Array  # (H, W) float32: one less the likeliest class's probability; 0 where there is no reading


def require_images(frame: Frame, families: Families) -> None:
    if needs_depth(families) and frame.depth is None:
        raise InputError(f"the frames have no depth, which the features {','.join(families)} need")
    for name in channels_of(families):
        if name not in frame.images:
            raise InputError(f"the frame has no {name} image of its own size, and `features` asks for it")


def values_in(examples: Sequence[Example]) -> list[int]:
    counts = sum(np.bincount(each.painting.values.ravel(), minlength=NO_LABEL + 1) for each in examples)
    return np.flatnonzero(np.atleast_1d(counts)[:NO_LABEL]).tolist()


def spread(names: Sequence[str], most: int, phase: float = 0.0) -> list[str]:
    """At most so many of the names, evenly spaced. `phase`, below 1, moves them along by part of a gap."""
    n_taken = min(most, len(names))
    return [names[int((i + phase) * len(names) / n_taken)] for i in range(n_taken)]


def frames_to_learn(painted: Mapping[str, MaskSummary]) -> list[str]:
    """All, or if that would be slow: the newest, an even spread of the rest, and one for each class."""
    names = in_frame_order(painted)
    chosen = set(sorted(names, key=lambda name: painted[name].revision)[-_MOST_FRAMES // 2 :])
    chosen.update(spread([name for name in names if name not in chosen], _MOST_FRAMES // 2))
    for value in sorted({value for summary in painted.values() for value in summary.pixels}):
        if not any(value in painted[name].pixels for name in chosen):
            chosen.add(max(names, key=lambda name: painted[name].pixels.get(value, 0)))
    return in_frame_order(chosen)


@dataclass(frozen=True)
class QuickForests:
    families: Families
    backend: Backend

    def fit(self, examples: Sequence[Example]) -> RandomForest:
        for each in examples:
            require_images(each.frame, self.families)
        frames = [replace(frame, mask=painting.values) for frame, painting in examples]
        data = Dataset.from_frames(frames, class_names={value: str(value) for value in values_in(examples)})
        pixels = _SAMPLES // len(examples)
        return RandomForest(
            _TREES, pixels=pixels, validation_fraction=0, features=self.families, device=self.backend
        ).fit(data)

    def predict(self, model: RandomForest, frame: Frame) -> Prediction:
        require_images(frame, self.families)
        answer = model.labeller(warm_up=()).analyse(frame)
        labels = on_host(answer.labels)
        return Prediction(labels, (1 - on_host(answer.confidence)) * (labels != NO_LABEL))

    def warm_up(self) -> None:
        """Loads or compiles the kernels, which the first stroke would otherwise wait for."""
        (depth,), (labels,) = draw_shapes(1)
        images = {name: np.dstack([labels] * 3) for name in channels_of(self.families)}
        frame = Frame(depth, camera=Camera(depth.shape[1], len(depth), FOCAL_PX)).with_images(images)
        self.predict(self.fit([Example(frame, Painting(labels))]), frame)

    def held_out(self, examples: Sequence[Example]) -> Iterator[Report | None]:
        """Scores the paint on each stretch of frames with a forest that learnt from the others alone.

        Gives None after each forest, so that the caller can break off, and last the report, whose class
        names are their values. A frame with an accepted prediction would only agree with the model, so it is
        not scored. There is no report if too few frames can be.
        """
        scored = [i for i, each in enumerate(examples) if not each.painting.is_accepted]
        if len(scored) < FEWEST_TO_SCORE:
            return
        values = values_in(examples)
        confusion = np.zeros((len(values), len(values)), np.int64)
        for fold in np.array_split(scored, min(len(scored), _FOLDS)):
            rest = [each for i, each in enumerate(examples) if i not in fold]
            known = values_in(rest)
            model = self.fit(rest) if len(known) > 1 else None
            for frame, painting in (examples[i] for i in fold):
                labels = self.predict(model, frame).labels if model else np.full(frame.shape, known[0])
                counts = (painting.values != NO_LABEL) & (labels != NO_LABEL)
                pairs = np.searchsorted(values, [painting.values[counts], labels[counts]])
                confusion += confusion_matrix(pairs[0], pairs[1], len(values))
            yield None
        yield Report([str(value) for value in values], confusion, len(scored))
