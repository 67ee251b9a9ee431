"""Finding the floor, and holding it steady.

The floor is the widest plane that faces up and has nothing beneath it. People settle what a plane alone
cannot: a table has their feet below it, and a plane that faces the camera is a floor only if someone
stands on it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpuforest.core import surfaces
from gpuforest.core.arrays import Array, unit_vectors
from gpuforest.core.floor import Floor
from gpuforest.core.frame import Frame
from gpuforest.core.result import Person
from gpuforest.core.skeleton import JOINT, JOINT_NAMES, joints_named
from gpuforest.data.canonical import completed
from gpuforest.data.depth.units import MILLIMETRE, has_reading

_LATTICE_SIDE = 80  # points along a frame's longer side
_NORMAL_SPACING = 2  # lattice steps to each side
_N_PROPOSALS = 48
_MOST_REFITS = 12
_SETTLED_SHARE = 0.005  # of its points, which may still come and go when a plane is fitted again
_LEAST_SHARE = 0.015  # of the lattice
_LEAST_AREA_M2 = 0.05  # as the product of its points' two standard deviations; a patch 0.8 m square has this
_MOST_BENEATH = 0.15  # for each point on it, since a glossy floor mirrors a few
_BENEATH_TOLERANCES = 3
_LEAST_ALIGNMENT = 0.8  # the cosine between a point's own normal and the plane's
_PARALLEL = 0.95
_LEAST_UPWARD = 0.5  # the cosine with the image's up, below which a wall is as likely
_FEET_M = 0.45  # how far from the floor a person's lowest foot may seem
_FURNITURE_M = 0.25  # a plane this much higher than the floor that is held may be hiding it
_STANDING_M = 0.8  # from their feet to their head, along the normal
_MOVED_TOLERANCES = 0.5  # by which the floor's points must leave its plane, on average, for it to be let go
_N_AVERAGED = 30  # frames, after which the plane stays exactly where it is
_HEAD = JOINT["head"]
_FEET = joints_named("ankle", "foot")


class _Lattice(NamedTuple):
    """An even sample of a frame's room, without its people."""

    depth_m: Array  # (rows, columns), NaN where there is none
    points_m: Array  # (N, 3), of those that have a normal
    normals: Array  # (N, 3), towards the camera
    tolerance_m: Array  # (N,)

    @classmethod
    def of(cls, frame: Frame, people: Sequence[Person]) -> "_Lattice":
        assert frame.camera is not None
        step = -(-max(frame.shape) // _LATTICE_SIDE)
        depth = frame.depth[::step, ::step]
        is_room = has_reading(depth)
        for person in people:
            is_room &= ~person.mask[::step, ::step]
        depth_m = np.where(is_room, depth * np.float32(MILLIMETRE), np.nan)
        rows, columns = np.indices(depth.shape, np.float32)
        points_m = frame.camera.subsampled(step).points(columns, rows, depth_m)
        span = 2 * _NORMAL_SPACING
        inner = np.s_[_NORMAL_SPACING:-_NORMAL_SPACING]
        down = points_m[span:, inner] - points_m[:-span, inner]
        across = points_m[inner, span:] - points_m[inner, :-span]
        normals = np.cross(down, across).reshape(-1, 3)
        points_m = points_m[inner, inner].reshape(-1, 3)
        lengths = np.linalg.norm(normals, axis=1)
        kept = (lengths > 0) & (points_m[:, 2] > 0)
        return cls(depth_m, points_m[kept], normals[kept] / lengths[kept, None], _noise_m(points_m[kept, 2]))

    def heights(self, plane: Array) -> Array:
        """Above a plane, in tolerances."""
        return (self.points_m @ plane[:3] + plane[3]) / self.tolerance_m

    def points_on(self, plane: Array) -> Array:
        """(N,) bool. A slice through walls and furniture is left out by their normals."""
        return (abs(self.heights(plane)) < 1) & (self.normals @ plane[:3] > _LEAST_ALIGNMENT)

    def fit(self, plane: Array) -> tuple[Array, int] | None:
        """The plane near this one, by least squares, and its count of points. None if it is no floor."""
        was_on = np.zeros(len(self.points_m), bool)
        for _ in range(_MOST_REFITS):
            is_on = self.points_on(plane)
            count = int(np.count_nonzero(is_on))
            if count < max(_LEAST_SHARE * self.depth_m.size, 4):
                return None
            points_m = self.points_m[is_on].astype(float)
            # A plane's inverse depth is linear in the rays, and that is where a sensor's noise is even.
            inverse = 1 / points_m[:, 2]
            slopes = np.linalg.lstsq(points_m * inverse[:, None], inverse)[0]
            plane = np.append(-slopes, 1) / np.linalg.norm(slopes)
            if np.count_nonzero(is_on != was_on) <= _SETTLED_SHARE * count:
                break
            was_on = is_on
        variances = np.linalg.eigvalsh(np.cov(points_m.T))
        n_beneath = np.count_nonzero(self.heights(plane) < -_BENEATH_TOLERANCES)
        is_wide = variances[1] * variances[2] >= _LEAST_AREA_M2**2
        return (plane, count) if is_wide and n_beneath <= _MOST_BENEATH * count else None

    def proposals(self, direction: Array) -> Iterator[tuple[int, Array]]:
        """Some points that face this way, each with a plane that has the mean of the normals like its own."""
        facing = np.flatnonzero(self.normals @ direction > _LEAST_UPWARD)
        normals = self.normals[facing]
        for seed in facing[:: len(facing) // _N_PROPOSALS + 1].tolist():
            normal = unit_vectors((normals @ self.normals[seed] > _PARALLEL) @ normals)
            yield seed, np.append(normal, -normal @ self.points_m[seed])


def _noise_m(depth_m: Array) -> Array:
    tolerance = surfaces.PEOPLE
    return (tolerance.floor_mm + tolerance.growth * (depth_m / MILLIMETRE) ** 2) * MILLIMETRE


def _extents_m(people: Sequence[Person], plane: Array) -> Array:
    """(people, 2) heights of the lowest foot and of the head, for those who have both."""
    heights_m = np.reshape(
        [person.joints_m @ plane[:3] + plane[3] for person in people], (-1, len(JOINT_NAMES))
    )
    extents_m = np.column_stack([np.fmin.reduce(heights_m[:, _FEET], axis=1), heights_m[:, _HEAD]])
    return extents_m[np.isfinite(extents_m).all(axis=1)]


def _is_over_their_feet(plane: Array, people: Sequence[Person]) -> bool:
    feet_m = _extents_m(people, plane)[:, 0]
    return bool(len(feet_m) and (feet_m < -_FEET_M).all())


def _is_stood_on(plane: Array, people: Sequence[Person]) -> bool:
    feet_m, heads_m = _extents_m(people, plane).T
    return bool(((abs(feet_m) < _FEET_M) & (heads_m - feet_m > _STANDING_M)).any())


def _search(lattice: _Lattice, image_up: Array, people: Sequence[Person]) -> Array | None:
    proposals = [*lattice.proposals(image_up), *(lattice.proposals(np.array([0, 0, -1])) if people else ())]
    found: list[tuple[Array, int]] = []
    is_taken = np.zeros(len(lattice.points_m), bool)
    for seed, proposal in proposals:
        if not is_taken[seed] and (fitted := lattice.fit(proposal)):
            found.append(fitted)
            is_taken |= lattice.points_on(fitted[0])
    ranked = [
        (is_stood_on, count, number)
        for number, (plane, count) in enumerate(found)
        if (is_stood_on := _is_stood_on(plane, people)) or plane[:3] @ image_up > _LEAST_UPWARD
        if not _is_over_their_feet(plane, people)
    ]
    return found[max(ranked)[2]][0] if ranked else None


class FloorFinder:
    """Call it with each of one camera's frames in turn, and with the people who were found in it.

    While the camera stays put, the floor is the mean of the first frames' and then does not change, even if
    people hide it. When the camera moves, the floor is found afresh.
    """

    def __init__(self) -> None:
        self._fits: list[Array] = []
        self._room_m = np.empty(
            (0, 0)
        )  # the farthest depth at each point of the lattice, since the camera moved

    def __call__(self, frame: Frame, people: Sequence[Person] = ()) -> Floor | None:
        """None if no floor is seen."""
        frame = completed(frame)
        gravity = np.array([0, 1, 0] if frame.gravity is None else [*frame.gravity, 0][:3], float)
        image_up = -unit_vectors(gravity)
        lattice = _Lattice.of(frame, people)
        is_held = bool(self._fits) and not _is_over_their_feet(self._plane, people)
        fitted = lattice.fit(self._plane) if is_held else None
        if fitted and fitted[0][:3] @ self._plane[:3] > _PARALLEL:  # or else it has slid on to a wall
            plane: Array | None = fitted[0]
        else:
            plane = _search(lattice, image_up, people)
        is_hidden = is_held and (plane is None or plane[3] < self._plane[3] - _FURNITURE_M)
        if not (is_hidden and self._is_same_room(lattice.depth_m)):
            if plane is None:
                return None
            self._add(plane, lattice)
        return Floor.of(self._plane[:3], self._plane[3], image_up if image_up[:2].any() else -np.eye(3)[1])

    @property
    def _plane(self) -> Array:
        total = np.sum(self._fits, axis=0)
        return total / np.linalg.norm(total[:3])

    def _add(self, plane: Array, lattice: _Lattice) -> None:
        if self._fits:
            gaps = lattice.heights(plane - self._plane)[lattice.points_on(plane)]
            self._fits = self._fits if abs(gaps).sum() < _MOVED_TOLERANCES * len(gaps) else []
        is_same = bool(self._fits) and self._is_same_room(lattice.depth_m)
        self._room_m = np.fmax(self._room_m, lattice.depth_m) if is_same else lattice.depth_m
        if len(self._fits) < _N_AVERAGED:
            self._fits.append(plane)

    def _is_same_room(self, depth_m: Array) -> bool:
        """Whether much is where it was, and little is farther. Things may come in front of the room."""
        if depth_m.shape != self._room_m.shape:
            return False
        changes = (depth_m - self._room_m) / _noise_m(self._room_m)
        return bool(
            np.count_nonzero(abs(changes) < 2) > 10 * np.count_nonzero(changes >= 2) + depth_m.size // 10
        )
