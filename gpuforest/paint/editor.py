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
from gpuforest.paint.masks import Painting
from gpuforest.paint.palette import PaintClass, changed_class, new_class
from gpuforest.paint.project import Project

_HISTORY_STEPS = 200


@dataclass(frozen=True)
class _Step:
    masks: dict[str, bytes]  # by frame: its painting before and then after, compressed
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
        new = np.stack(Painting.predicted(predicted))
        self._record(tab, _Step(self._change(name, lambda old: np.where(old[0] == NO_LABEL, new, old))))

    def value_of(self, key: int | str) -> int:
        """Of the class that has this value, or was added by the edit with this id; or else NO_LABEL."""
        value = self._project.record.added.get(key) if isinstance(key, str) else key
        return next((each.value for each in self._project.classes if each.value == value), NO_LABEL)

    def add_class(self, tab: str, key: str, name: str | None, colour: str | None) -> None:
        if self.value_of(key) != NO_LABEL:
            return
        classes = self._project.classes
        wish = new_class(classes, name, None, colour and colour.lower(), self._retired)
        added = changed_class(wish, classes, None if name is None else wish.name, None)
        self._project.remember_classes("added", {key: added.value}, fresh=[added.value])
        self._project.save_classes([*classes, added])
        self._record(tab, _Step({}, None, added, len(classes)))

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
        if value == NO_LABEL:
            return
        position = self._position_of(value)
        masks: dict[str, bytes] = {}
        for name, summary in self._project.masks.items():
            if value in summary.pixels:
                masks |= self._change(name, lambda old: np.where(old == value, np.uint8(NO_LABEL), old))
        removed = self._project.classes[position]
        self._drop_class(value)
        self._record(tab, _Step(masks, removed, None, position))

    def replay(self, tab: str, is_forward: bool) -> list[str] | None:
        """Undoes or redoes the tab's last step. Gives its frames, or None if it had done nothing."""
        history = self.histories[tab]
        steps, replayed = (history.undone, history.done) if is_forward else (history.done, history.undone)
        if not steps:
            raise InputError(
                f"there is nothing to {'redo' if is_forward else 'undo'} since the server started"
            )
        step = steps[-1]
        leaving, coming = (step.before, step.after) if is_forward else (step.after, step.before)
        try:
            if leaving and coming:
                self._restyle_class(leaving, coming)
            elif coming:
                self._put_class(coming, step.position)
            for name, compressed in step.masks.items():
                self._replay_mask(name, compressed, is_forward)
            if leaving and not coming:
                self._withdraw_class(leaving)
        except InputError:  # it never will be possible, and must not stand in the way of the steps before it
            steps.pop()
            raise
        replayed.append(steps.pop())
        return [*step.masks] if step.masks or leaving or coming else None

    def _position_of(self, value: int) -> int:
        values = [each.value for each in self._project.classes]
        if value not in values:
            raise InputError("that class has been removed")
        return values.index(value)

    def _drop_class(self, value: int) -> None:
        self._project.save_classes([each for each in self._project.classes if each.value != value])
        self._retired.add(value)

    def _withdraw_class(self, leaving: PaintClass) -> None:
        now = self._project.classes[self._position_of(leaving.value)]
        if now != leaving or self._project.class_pixels[now.value]:
            raise InputError(f"“{now.name}” has been used in another tab since, so it stays")
        self._drop_class(now.value)

    def _restyle_class(self, leaving: PaintClass, coming: PaintClass) -> None:
        """A name or a colour that another tab has given it since is kept."""
        position = self._position_of(leaving.value)
        others = list(self._project.classes)
        now = others.pop(position)
        name = coming.name if now.name == leaving.name else None
        colour = coming.colour if now.colour == leaving.colour else None
        new = changed_class(now, others, name, colour)
        if new == now:
            raise InputError(f"“{now.name}” has been changed in another tab since, so it stays as it is")
        self._project.save_classes([*others[:position], new, *others[position:]])

    def _put_class(self, wanted: PaintClass, position: int) -> None:
        if self.value_of(wanted.value) == NO_LABEL:
            classes = list(self._project.classes)
            classes.insert(position, new_class(classes, *wanted))
            self._project.save_classes(classes)

    def _change(self, name: str, work: Callable[[Array], Array]) -> dict[str, bytes]:
        """`work` takes and gives a `Painting` as (2, H, W).

        Only pixels with depth are painted, and only with classes that the project still has.
        """
        frame = self._frame(name)
        old = np.stack(self._project.painting(name, frame.shape))
        new = work(old)
        is_known = np.isin(new[0], [each.value for each in self._project.classes]) & readings_of(frame)
        new = np.where(is_known | (new[0] == NO_LABEL), new, old)
        if np.array_equal(new, old):
            return {}
        self._project.save(name, frame, Painting(*new))
        return {name: zlib.compress(np.stack([old, new]).tobytes(), 1)}

    def _record(self, tab: str, step: _Step) -> None:
        """Even a stroke that changed nothing is a step, or Undo would take the one before in its place."""
        self.histories[tab].done.append(step)
        self.histories[tab].undone.clear()

    def _replay_mask(self, name: str, compressed: bytes, is_forward: bool) -> None:
        """A pixel that another tab has painted since keeps that paint."""
        both = np.frombuffer(zlib.decompress(compressed), np.uint8).reshape(2, 2, *self._frame(name).shape)
        start, end = both if is_forward else both[::-1]
        self._change(name, lambda now: np.where((now == start).all(axis=0), end, now))
