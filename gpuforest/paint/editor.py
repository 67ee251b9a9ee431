"""Changes to a project's masks and classes, with a history for each tab that makes them."""

import zlib
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.frame import Frame
from gpuforest.core.limits import NO_LABEL
from gpuforest.data.depth.units import readings_of
from gpuforest.paint.palette import PaintClass, changed_class, new_class
from gpuforest.paint.project import Painting, Project

_HISTORY_STEPS = 200


@dataclass(frozen=True)
class _MaskChange:
    compressed: bytes  # the values before, and then after
    was_accepted: bool
    is_accepted: bool


@dataclass(frozen=True)
class _Step:
    masks: dict[str, _MaskChange]  # by frame
    before: PaintClass | None = None  # a class that the step changed or removed
    after: PaintClass | None = None  # one that it changed or added
    position: int = 0  # of that class in the list


@dataclass
class History:
    done: deque[_Step] = field(default_factory=lambda: deque(maxlen=_HISTORY_STEPS))
    undone: deque[_Step] = field(default_factory=deque)


class Editor:
    """Each method saves its change before it returns. One thread at a time may call them."""

    def __init__(self, project: Project, frame: Callable[[str], Frame]) -> None:
        self.histories: defaultdict[str, History] = defaultdict(History)  # by tab
        self._project = project
        self._frame = frame
        self._retired: set[int] = set()  # values of removed classes, which an undo may bring back

    def paint(self, tab: str, name: str, covered: Array, value: int | None) -> None:
        """Gives the covered pixels a class, or erases them for None."""
        if value is not None:
            self._position_of(value)
        code = np.uint8(NO_LABEL if value is None else value)
        self._record(tab, _Step(self._change(name, lambda old: np.where(covered, code, old))))

    def accept(self, tab: str, name: str, predicted: Array) -> None:
        """The pixels that are not painted take the prediction."""
        masks = self._change(name, lambda old: np.where(old == NO_LABEL, predicted, old), is_accepted=True)
        self._record(tab, _Step(masks))

    def add_class(self, tab: str, name: str | None) -> PaintClass:
        classes = self._project.classes
        added = changed_class(new_class(classes, retired=self._retired), classes, name, None)
        self._project.save_classes([*classes, added])
        self._record(tab, _Step({}, None, added, len(classes)))
        return added

    def change_class(self, tab: str, value: int, name: str | None, colour: str | None) -> None:
        position = self._position_of(value)
        classes = list(self._project.classes)
        old = classes.pop(position)
        new = changed_class(old, classes, name, colour)
        if new != old:
            self._project.save_classes([*classes[:position], new, *classes[position:]])
            self._record(tab, _Step({}, old, new, position))

    def remove_class(self, tab: str, value: int) -> None:
        """Its paint is erased first, so that no mask ever holds a class that the dataset lacks."""
        position = self._position_of(value)
        masks: dict[str, _MaskChange] = {}
        for name, summary in self._project.masks.items():
            if value in summary.pixels:
                masks |= self._change(name, lambda old: np.where(old == value, np.uint8(NO_LABEL), old))
        removed = self._project.classes[position]
        self._drop_class(value)
        self._record(tab, _Step(masks, removed, None, position))

    def undo(self, tab: str) -> str | None:
        """Takes back the tab's last step, and gives the frame that it was on if there was just one."""
        history = self.histories[tab]
        return self._replay(history.done, history.undone, is_forward=False)

    def redo(self, tab: str) -> str | None:
        history = self.histories[tab]
        return self._replay(history.undone, history.done, is_forward=True)

    def _position_of(self, value: int) -> int:
        values = [each.value for each in self._project.classes]
        if value not in values:
            raise InputError("that class has been removed")
        return values.index(value)

    def _drop_class(self, value: int) -> None:
        if self._project.class_pixels.get(value):
            raise InputError("that class has been painted in another tab since; remove it from the list")
        self._project.save_classes([each for each in self._project.classes if each.value != value])
        self._retired.add(value)

    def _put_class(self, wanted: PaintClass, position: int) -> None:
        others = [each for each in self._project.classes if each.value != wanted.value]
        others.insert(position, new_class(others, *wanted))
        self._project.save_classes(others)

    def _change(
        self, name: str, work: Callable[[Array], Array], is_accepted: bool | None = None
    ) -> dict[str, _MaskChange]:
        """Only pixels with depth are painted, and only with classes that the project still has."""
        frame = self._frame(name)
        old = self._project.painting(name, frame.shape)
        values = work(old.values)
        is_known = np.isin(values, [each.value for each in self._project.classes]) & readings_of(frame)
        values = np.where(is_known | (values == NO_LABEL), values, old.values)
        if np.array_equal(values, old.values):
            return {}
        is_accepted = old.is_accepted if is_accepted is None else is_accepted
        self._project.save(name, frame, Painting(values, is_accepted))
        compressed = zlib.compress(np.stack([old.values, values]).tobytes(), 1)
        return {name: _MaskChange(compressed, old.is_accepted, is_accepted)}

    def _record(self, tab: str, step: _Step) -> None:
        if step.masks or step.before or step.after:
            self.histories[tab].done.append(step)
            self.histories[tab].undone.clear()

    def _replay(self, steps: deque[_Step], replayed: deque[_Step], is_forward: bool) -> str | None:
        if not steps:
            return None
        step = steps[-1]
        leaving, coming = (step.before, step.after) if is_forward else (step.after, step.before)
        if coming:
            self._put_class(coming, step.position)
        for name, change in step.masks.items():
            self._replay_mask(name, change, is_forward)
        replayed.append(steps.pop())
        if leaving and not coming:
            self._drop_class(leaving.value)
        return next(iter(step.masks)) if len(step.masks) == 1 else None

    def _replay_mask(self, name: str, change: _MaskChange, is_forward: bool) -> None:
        """A pixel that another tab has painted since keeps that paint."""
        both = np.frombuffer(zlib.decompress(change.compressed), np.uint8).reshape(
            2, *self._frame(name).shape
        )
        start, end = both if is_forward else both[::-1]
        is_accepted = change.is_accepted if is_forward else change.was_accepted
        self._change(name, lambda now: np.where(now == start, end, now), is_accepted)
