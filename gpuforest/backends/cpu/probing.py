"""A feature's response, with a feature or a pixel in each lane. Every CPU kernel that probes uses this one.

A `view` is one frame inside a flat array of planes: its offset, width and height, and the size of a plane,
which is 0 if depth is the only one.
"""

from typing import Any

import numpy as np

from gpuforest.backends.cpu.compiling import inlined
from gpuforest.backends.cpu.shuffles import flat_index, gather_depth, move
from gpuforest.backends.cpu.vectors import lanes_of, mask_bits, where
from gpuforest.backends.layout import IS_VALUE, PLANE_ZERO, SOURCE_BITS, SOURCE_MASK
from gpuforest.core.arrays import Array

_OFFSETS = ~(SOURCE_MASK | SOURCE_MASK << 16)


@inlined
def pair(low: int, high: int) -> Any:
    return lanes_of(low | (high << 16), np.int32)


@inlined
def view_of(frame: Any, n_planes: int) -> Any:
    """From a FRAME record."""
    plane_size = (frame.width + 1) * (frame.height + 1) * (n_planes > 1)
    return frame.offset * n_planes, np.int64(frame.width), np.int64(frame.height), np.int64(plane_size)


@inlined
def _sources(u: Any) -> Any:
    return (u & SOURCE_MASK) | (u >> 16 - SOURCE_BITS & SOURCE_MASK << SOURCE_BITS)


@inlined
def needs_second_probe(view: Any, u: Any, v: Any) -> bool:
    """False if every lane takes a value, or compares with the depth of the pixel itself."""
    lanes = mask_bits(v != 0)
    if view[3]:
        sources = _sources(u)
        lanes |= mask_bits(sources > 0) & ~mask_bits(sources >= IS_VALUE)
    return lanes != 0


@inlined
def _places(view: Any, xy: Any, by: Any, radius4: Any) -> Any:
    return flat_index(move(xy, by, radius4, pair(view[1], view[2])), view[1] + 1)


@inlined
def response(
    planes: Array, view: Any, xy: Any, radius4: Any, own: Any, u: Any, v: Any, probes_v: bool
) -> Any:
    """Not yet saturated to int16. `own` is the pixels' depth, which stands in unless it `probes_v`."""
    offset = view[0]
    if view[3] == 0:
        if probes_v:
            own = gather_depth(planes, offset, _places(view, xy, v, radius4))
        return gather_depth(planes, offset, _places(view, xy, u, radius4)) - own
    sources = _sources(u)
    starts = (sources & IS_VALUE - 1) * view[3]
    if probes_v:
        own = gather_depth(planes, offset, starts + _places(view, xy, v, radius4))
    at_u = gather_depth(planes, offset, starts + _places(view, xy, u & _OFFSETS, radius4))
    return at_u - where(sources >= IS_VALUE, lanes_of(PLANE_ZERO, np.int32), own)
