"""An exported model's file, which `project/src/model.cpp` reads.

It is little-endian: a name and a version, the fields in the order in which `model_bytes` gives them, and a
CRC-32 of all that. An array is its length as a uint32, and then its items.
"""

import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpuforest.backends.appearance import COLOUR_PLANES, step_px
from gpuforest.backends.arithmetic import softmax_table
from gpuforest.backends.layout import NODE
from gpuforest.backends.shape import SHAPE_PLANES, Optics
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.families import COLOUR, DEPTH, INFRARED, SHAPE, Names, needs_depth
from gpuforest.features.planes import family_of, only_used
from gpuforest.models.estimator import Estimator
from gpuforest.models.fitted import FittedTrees, TreeEnsemble
from gpuforest.models.methods.cascade import FittedCascade
from gpuforest.models.model import Model

MAGIC = b"gpuforest export"
FORMAT_VERSION = 2  # 1 has no fields for colour and infrared

_VALUES_STEP = 8
_LOWEST_VALUE = -32768
_FOCAL_RANGE_PX = 1.0, 1e6
_FAMILIES = DEPTH, SHAPE, COLOUR, INFRARED
_TAKEN = "export takes forests, boosting, naive-bayes and their cascades, which give classes"


def _last_stage(model: Estimator) -> FittedTrees:
    """The trees that have the last word. Raises InputError for a model that the library cannot run."""
    last = model.fitted.last if isinstance(model.fitted, FittedCascade) else model
    if not isinstance(last, Model) or not isinstance(last.fitted, FittedTrees):
        whose = "the model's method" if last is model else "the cascade's last stage"
        raise InputError(f"{whose} is {last.method}, which cannot be exported; {_TAKEN}")
    if others := [family for family in model.profile.families if family not in _FAMILIES]:
        raise InputError(
            f"the model's features include {' and '.join(others)}, which the exported library cannot make; "
            f"train one whose `features` are among {', '.join(_FAMILIES)}"
        )
    fitted: FittedTrees = last.fitted
    return fitted


def focal_steps(rule: Callable[[float], int]) -> list[float]:
    """The shortest focal lengths at which a rule that never falls reaches 2, 3, and so on.

    The library looks a value up among them, and so needs no copy of the rule.
    """
    steps = []
    for value in range(2, rule(_FOCAL_RANGE_PX[1]) + 1):
        low, high = 0.0, _FOCAL_RANGE_PX[1]
        while high >= _FOCAL_RANGE_PX[0] and low < (middle := (low + high) / 2) < high:
            low, high = (low, middle) if rule(middle) >= value else (middle, high)
        steps.append(high)
    return steps


def _array(items: Any, dtype: DTypeLike) -> bytes:
    array = np.asarray(items, dtype)
    return struct.pack("<I", array.size) + array.tobytes()


def _plane_numbers(planes: Names, family: str, known: Iterable[str]) -> bytes:
    numbers = {f"{family}/{name}": number for number, name in enumerate(known)}
    return _array([numbers[name] for name in planes if family_of(name) == family], "u1")


def _trees(ensemble: TreeEnsemble, nodes: Array, is_scored: bool) -> Iterator[bytes]:
    """Only leaves have values, and equal ones share a row, whose number is a leaf's `threshold`."""
    is_leaf = nodes["child"] == 0
    values = ensemble.trees.values[is_leaf]
    values = np.pad(values, [(0, 0), (0, -values.shape[1] % _VALUES_STEP)], constant_values=_LOWEST_VALUE)
    rows, row_of = np.unique(values.view(f"V{values[0].nbytes}")[:, 0], return_inverse=True)
    nodes = nodes.copy()
    nodes["threshold"][is_leaf] = row_of
    yield struct.pack("<ii", ensemble.scales.reach, is_scored)
    yield _array(ensemble.trees.roots, "<i4")
    yield _array(nodes, NODE)
    yield _array(rows.view(np.int16), "<i2")


def model_bytes(model: Estimator) -> bytes:
    last = _last_stage(model)
    profile = model.profile
    first = model.fitted.first if isinstance(model.fitted, FittedCascade) else None
    stages = [last.ensemble, first] if first else [last.ensemble]
    nodes, planes = only_used(np.concatenate([each.trees.nodes for each in stages]), profile.planes)
    last_nodes, first_nodes = np.split(nodes, [len(last.ensemble.trees.nodes)])
    smoothing = model.fitted.smoothing
    names = "".join(name.replace("\0", " ") + "\0" for name in profile.classes.names)
    fields = [
        MAGIC,
        struct.pack("<Id", FORMAT_VERSION, profile.resolution_m),
        _array(profile.classes.values, "u1"),
        _array(list(names.encode(errors="replace")), "u1"),
        _plane_numbers(planes, SHAPE, SHAPE_PLANES),
        _array(focal_steps(lambda focal_px: Optics.of(1, 1, focal_px).cell), "<f8"),
        struct.pack("<i", needs_depth(profile.families)),
        *(
            struct.pack("<i", family in profile.families) + _plane_numbers(planes, family, COLOUR_PLANES)
            for family in (COLOUR, INFRARED)
        ),
        _array(profile.levels.table(), "<u2"),
        _array(focal_steps(step_px), "<f8"),
        struct.pack("<ii", smoothing is not None, smoothing.radius if smoothing else 0),
        _array(focal_steps(smoothing.stride) if smoothing else [], "<f8"),
        _array(smoothing.class_weights if smoothing else [], "<f4"),
        _array(first.record["common"] if first else [], "u1"),
        struct.pack("<i", first.record["bar"] if first else 0),
        *_trees(last.ensemble, last_nodes, last.has_scores),
        *(_trees(first, first_nodes, True) if first else ()),
        _array(softmax_table() if first or last.has_scores else [], "<i4"),
    ]
    body = b"".join(fields)
    return body + struct.pack("<I", zlib.crc32(body))
