"""Joining the pieces that belong to one thing, though a step or a crease lies between them.

Pieces count from 0 here. Lengths are in cell widths unless they are points.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.models.labelling.objects.cells import BORDER, STEP, Cells

_SAMPLES = 24  # points of each piece
_TOUCHING = 2 * STEP
_FEWEST_CONTACTS = 2
_SMOOTH_SHARE = 0.2  # of a shared border, above which it is no crease

_HOLLOW = 0.1  # the mean cosine between a piece's normals and the way to its middle
_RIM_SHARE = 0.06  # of a hollow piece's outline
_ENCLOSED_SHARE = 0.75
_HIDDEN_SHARE = 0.15

_MOST_COMPARED = 20  # only the largest pieces are tried for lying in one plane
_SAME_PLANE = 2.0
_SAME_NORMAL = 0.9  # a cosine
_COPLANAR_SHARE = 0.15  # of each piece's points
_CLEARANCE = 4.0  # by which the scene must lie before or behind a line to count
_MOST_IN_THE_OPEN = 0.1  # of the lines between two pieces
_FEWEST_COVERED = 0.5

_FRAGMENT = 3.25  # times the smallest object: a piece below this is part of what it touches

Pairs = Iterator[Any]  # of two pieces


class _Shapes(NamedTuple):
    points: Array  # (pieces, samples, 3)
    normals: Array
    middles: Array  # (pieces, 3)
    cell_widths: Array  # (pieces,) in the unit of the points
    diameters: Array
    is_hollow: Array

    @classmethod
    def of(cls, cells: Cells, numbers: Array) -> "_Shapes":
        points, normals = cells.sample(numbers, _SAMPLES)
        middles = points.mean(axis=1)
        inwards = middles[:, None] - points
        radii = np.linalg.norm(inwards, axis=2)
        is_hollow = (inwards * normals).sum(axis=(1, 2)) > _HOLLOW * radii.sum(axis=1)
        cell_widths = middles[:, 2] / cells.camera.fx
        return cls(points, normals, middles, cell_widths, 2 * radii.max(axis=1) / cell_widths, is_hollow)


class _Borders(NamedTuple):
    """Lengths of border. In each (pieces, pieces) matrix, [a, b] is where a's outline meets b."""

    outline: Array  # (pieces,)
    shared: Array
    smooth: Array  # with no step or crease
    touching: Array
    hidden: Array  # b lies in front
    rim: Array  # b lies level or in front, by less than a's diameter

    @classmethod
    def of(cls, cells: Cells, numbers: Array, is_smooth: Array, diameters: Array) -> "_Borders":
        starts = []
        ends = []
        is_blank = (numbers == 0) & (np.isfinite(cells.depth) | np.isnan(cells.scene))
        owned = np.flatnonzero(numbers)
        owners = numbers[owned]
        for offset in cells.around[:4, 0]:
            start = owned[numbers[owned + offset] != owners]
            end = start + offset
            for _ in range(BORDER - 1):  # look past the shadow that a camera leaves along an edge
                end += offset * is_blank[end]
            starts.append(start)
            ends.append(end)
        start = np.concatenate(starts)
        end = np.concatenate(ends)
        n_pieces = len(diameters)
        is_outline = numbers[start] != numbers[end]
        outline = np.bincount(numbers[start[is_outline]] - 1, minlength=n_pieces)

        is_shared = is_outline & (numbers[end] > 0)
        start = start[is_shared]
        end = end[is_shared]
        own = numbers[start] - 1
        pair = own * n_pieces + numbers[end] - 1
        behind = cells.distance[start] - cells.distance[end]
        kinds = (
            np.ones(len(pair), bool),
            is_smooth[start] & is_smooth[end] & np.isin(abs(end - start), (1, cells.shape[1])),
            abs(behind) < _TOUCHING,
            behind >= _TOUCHING,
            (behind > -STEP) & (behind < diameters[own]),
        )
        lengths = (np.bincount(pair[kind], minlength=n_pieces**2) for kind in kinds)
        return cls(outline, *(length.reshape(n_pieces, n_pieces) for length in lengths))


def join(cells: Cells, numbers: Array, is_smooth: Array, fewest_cells: float) -> Array:
    """From each cell's piece, counted from 1, the number of one piece of its object. 0 stays 0."""
    shapes = _Shapes.of(cells, numbers)
    borders = _Borders.of(cells, numbers, is_smooth, shapes.diameters)
    sizes = np.bincount(numbers)[1:]
    groups = np.arange(len(sizes))
    for pairs in _necks(borders), _vessels(shapes, borders), _halves(cells, shapes, borders):
        for a, b in pairs:
            groups[groups == groups[a]] = groups[b]
    for piece in np.argsort(sizes, kind="stable"):
        is_member = groups == groups[piece]
        is_fragment = sizes[is_member].sum() < _FRAGMENT * fewest_cells
        if (owner := _owner(borders, groups, is_member, is_fragment)) is not None:
            groups[is_member] = owner
    return np.append(0, groups + 1)[numbers]


def _necks(borders: _Borders) -> Pairs:
    """Pieces that were cut apart only because the surface between them is narrow."""
    yield from np.argwhere(borders.smooth > _SMOOTH_SHARE * borders.shared)


def _vessels(shapes: _Shapes, borders: _Borders) -> Pairs:
    """A hollow piece is the inside of a cup or a bowl, and the piece that hides it is the near wall."""
    for inside in np.flatnonzero(shapes.is_hollow):
        is_facing = (shapes.middles - shapes.middles[inside]) @ shapes.normals[inside].sum(axis=0) > 0
        rims = borders.rim[inside] * (is_facing & (borders.hidden[inside] >= _FEWEST_CONTACTS))
        if rims.max() > _RIM_SHARE * borders.outline[inside]:
            yield inside, rims.argmax()


def _halves(cells: Cells, shapes: _Shapes, borders: _Borders) -> Pairs:
    """Pieces of one surface on either side of something that stands in front of it."""
    points = shapes.points[:_MOST_COMPARED]
    n_pieces = len(points)
    normals = shapes.normals[:n_pieces]
    # One product for each piece is too small to wake BLAS's threads, which would contend with the labeller's.
    heights = normals @ points.reshape(-1, 3).T.copy()  # of every point, above each of a piece's tangents
    heights -= (normals * points).sum(axis=2, keepdims=True)
    is_coplanar = abs(heights) < _SAME_PLANE * shapes.cell_widths[:n_pieces, None, None]
    is_coplanar &= normals @ normals.reshape(-1, 3).T.copy() > _SAME_NORMAL
    is_coplanar &= is_coplanar.reshape(n_pieces * _SAMPLES, -1).T.reshape(is_coplanar.shape)
    shares = is_coplanar.any(axis=1).reshape(n_pieces, n_pieces, _SAMPLES).mean(axis=2)
    is_apart = borders.touching[:n_pieces, :n_pieces] <= _FEWEST_CONTACTS
    pairs = np.argwhere(np.triu((np.minimum(shares, shares.T) > _COPLANAR_SHARE) & is_apart, 1))

    # Lines between the two must pass behind something, and never through space that is seen to be empty.
    starts = points[pairs[:, 0]]
    ends = points[pairs[:, 1]][:, np.arange(_SAMPLES) * 7 % _SAMPLES]
    along = np.linspace(0.1, 0.9, 12, dtype=np.float32)[:, None, None, None]
    between = starts + along * (ends - starts)
    columns, rows = np.moveaxis(np.rint(cells.camera.project(between)).astype(np.intp), -1, 0)
    seen = cells.scene.take(rows * cells.shape[1] + columns, mode="clip")  # a lens may bend a line outwards
    beyond = (seen / between[..., 2] - 1) * cells.camera.fx
    in_the_open = (beyond > _CLEARANCE).any(axis=0).mean(axis=1)
    covered = (beyond < -_CLEARANCE).any(axis=0).mean(axis=1)
    yield from pairs[(in_the_open < _MOST_IN_THE_OPEN) & (covered > _FEWEST_COVERED)]


def _owner(borders: _Borders, groups: Array, is_member: Array, is_fragment: bool) -> int | None:
    """The group that surrounds these pieces as a pot does its floor, or that touches a fragment most."""
    touching = np.bincount(groups, borders.touching[is_member].sum(axis=0) * ~is_member)
    if touching.max() < _FEWEST_CONTACTS:
        return None
    hidden = np.bincount(groups, borders.hidden[is_member].sum(axis=0) * ~is_member)
    outline = borders.outline[is_member].sum() - borders.shared[is_member][:, is_member].sum()
    around = (touching + hidden).argmax()
    is_enclosed = touching[around] + hidden[around] > _ENCLOSED_SHARE * outline
    if is_enclosed and touching[around] >= _FEWEST_CONTACTS and hidden[around] > _HIDDEN_SHARE * outline:
        return int(around)
    return int(touching.argmax()) if is_fragment else None
