"""A feature's response, with a feature or a pixel in each lane. Every CPU kernel that probes uses these.

Labelling probes a stack of whole planes, and training the stored frames that `backends/frames.py` describes.
A `view` of a stack is its width and height, and the size of a plane, which is 0 if depth is the only one.
"""

from typing import Any

import numpy as np

from gpuforest.backends.coarse import FRACTION_BITS, STEP_BITS, WHOLE_CELL
from gpuforest.backends.cpu.compiling import LANES, inlined
from gpuforest.backends.cpu.shuffles import flat_index, gather_depth, gather_pairs, move, prefetch
from gpuforest.backends.cpu.vectors import bits_as, lanes_of, mask_bits, maximum, minimum, truncate, where
from gpuforest.backends.layout import IS_VALUE, PLANE_ZERO, SOURCE_BITS, SOURCE_MASK
from gpuforest.backends.shape import CELL_PLANES, FIRST_CELL_PLANE, NO_PLANE
from gpuforest.core.arrays import Array
from gpuforest.core.limits import FAR, MAX_RESPONSE

LINE = 32  # 16-bit values in a cache line

_OFFSETS = ~(SOURCE_MASK | SOURCE_MASK << 16)
_EVERY_LANE = (1 << LANES) - 1
_N_CELL_PLANES = len(CELL_PLANES)
_HALF = np.float32(0.5)
_LOWEST = np.float32(-MAX_RESPONSE)
_HIGHEST = np.float32(MAX_RESPONSE - 1)
_ROUNDING = np.float32(2**23 + 2**22 + PLANE_ZERO)


@inlined
def pair(low: int, high: int) -> Any:
    return lanes_of(low | (high << 16), np.int32)


@inlined
def _sources(u: Any) -> Any:
    return (u & SOURCE_MASK) | (u >> 16 - SOURCE_BITS & SOURCE_MASK << SOURCE_BITS)


@inlined
def needs_second_probe(has_planes: bool, u: Any, v: Any) -> bool:
    """False if every lane takes a value, or compares with the depth of the pixel itself."""
    lanes = mask_bits(v != 0)
    if has_planes:
        sources = _sources(u)
        lanes |= mask_bits(sources > 0) & ~mask_bits(sources >= IS_VALUE)
    return lanes != 0


@inlined
def _places(view: Any, xy: Any, by: Any, radius4: Any) -> Any:
    return flat_index(move(xy, by, radius4, pair(view[0], view[1])), view[0] + 1)


@inlined
def response(
    planes: Array, view: Any, xy: Any, radius4: Any, own: Any, u: Any, v: Any, probes_v: bool
) -> Any:
    """Not yet saturated to int16. `own` is the pixels' depth, which stands in unless it `probes_v`."""
    if view[2] == 0:
        if probes_v:
            own = gather_depth(planes, 0, _places(view, xy, v, radius4))
        return gather_depth(planes, 0, _places(view, xy, u, radius4)) - own
    sources = _sources(u)
    starts = (sources & IS_VALUE - 1) * view[2]
    if probes_v:
        own = gather_depth(planes, 0, starts + _places(view, xy, v, radius4))
    at_u = gather_depth(planes, 0, starts + _places(view, xy, u & _OFFSETS, radius4))
    return at_u - where(sources >= IS_VALUE, lanes_of(PLANE_ZERO, np.int32), own)


@inlined
def in_plane(values: Any) -> Any:
    """A vector of floats as a plane holds them. Adding so large a number rounds them into its low bits."""
    values = where(values >= _LOWEST, values, _LOWEST)
    values = where(lanes_of(_HIGHEST, np.float32) >= values, values, _HIGHEST)
    return bits_as(values + _ROUNDING, np.int32) & 0xFFFF


@inlined
def _heights(maps: Any, scene: Array, is_up: Any, x: Any, y: Any, depth: Any) -> Any:
    """`x` and `y` are floats, in the whole frame."""
    z = lanes_of(depth, np.float32)
    across = (
        (x - maps.centre_x) * maps.pixel_angle * z * where(is_up, lanes_of(scene[4], np.float32), scene[0])
    )
    down = (y - maps.centre_y) * maps.pixel_angle * z * where(is_up, lanes_of(scene[5], np.float32), scene[1])
    forward = z * where(is_up, lanes_of(scene[6], np.float32), scene[2])
    offset = where(is_up, lanes_of(scene[7], np.float32), scene[3] if scene[3] else NO_PLANE)
    return in_plane(across + down + forward + offset)


@inlined
def _cell_places(maps: Any, plane: Any, x: Any, y: Any) -> Any:
    """A pixel's middle is far enough from a cell's edge for float32 to divide rightly."""
    inverse = np.float32(1) / np.float32(maps.cell)
    column = truncate((x + _HALF) * inverse) - np.int32((np.float32(maps.left) + _HALF) * inverse)
    row = truncate((y + _HALF) * inverse) - np.int32((np.float32(maps.top) + _HALF) * inverse)
    return ((plane - FIRST_CELL_PLANE) * maps.rows + row) * maps.columns + column


@inlined
def _among_cells(pixel: Any, step: int, n_cells: int) -> Any:
    """`neighbours_of`' first cell and share, as one number."""
    place = ((pixel * 2 + 1) * step >> STEP_BITS - FRACTION_BITS) - WHOLE_CELL // 2
    return minimum(maximum(place, 0), (n_cells - 1) * WHOLE_CELL)


@inlined
def _along_row(values: Array, offset: int, places: Any, share: Any) -> Any:
    """A row's last cell is read with a neighbour that is not its own, but which has no share."""
    pairs = gather_pairs(values, offset, places)
    left = pairs & 0xFFFF
    return (left << FRACTION_BITS) + ((pairs >> 16 & 0xFFFF) - left) * share


@inlined
def _with_coarse(frames: Any, number: int, plane: Any, landed: Any, values: Any) -> Any:
    """`values`, with those of the lanes whose `plane`, counted from the first coarse one, is not negative."""
    for family in range(frames.coarse.shape[1]):
        own = frames.coarse[number, family]
        if mask_bits(plane >= own.first_plane) == mask_bits(plane >= own.end_plane):
            continue
        across = _among_cells((landed & 0xFFFF) + own.left, own.step_x, own.columns)
        down = _among_cells((landed >> 16) + own.top, own.step_y, own.rows)
        layer = maximum(minimum(plane, own.end_plane - 1) - own.first_plane, 0)
        places = (layer * own.rows + (down >> FRACTION_BITS)) * own.columns + (across >> FRACTION_BITS)
        share = down & WHOLE_CELL - 1
        upper = _along_row(frames.coarse_values, own.offset, places, across & WHOLE_CELL - 1)
        places += minimum(share, 1) * own.columns
        lower = _along_row(frames.coarse_values, own.offset, places, across & WHOLE_CELL - 1)
        found = (upper << FRACTION_BITS) + (lower - upper) * share >> 2 * FRACTION_BITS
        values = where(plane >= own.first_plane, found, values)
    return values


@inlined
def _read_stored(frames: Any, number: int, plane: Any, landed: Any) -> Any:
    """Gathers take most of the time, so each kind of plane is read only if some lane has it."""
    frame = frames.records[number]
    places = flat_index(landed, frame.width + 1)
    size = (frame.width + 1) * (frame.height + 1)
    if frames.first_full == 0:
        return gather_depth(frames.values, frames.maps[number].offset, places + plane * size)
    is_full = plane >= frames.first_full
    depth = lanes_of(0, np.int32)
    if mask_bits(is_full) != _EVERY_LANE:
        depth = gather_depth(frames.depth, frame.offset, places)
    others = mask_bits(plane != 0)
    if others == 0:
        return depth
    maps = frames.maps[number]
    x = lanes_of((landed & 0xFFFF) + maps.left, np.float32)
    y = lanes_of((landed >> 16) + maps.top, np.float32)
    is_mapped = plane >= min(FIRST_CELL_PLANE, frames.first_full)
    values = depth
    if others != mask_bits(is_mapped):
        values = where(plane != 0, _heights(maps, frames.scenes[number], plane > 1, x, y, depth), depth)
    if mask_bits(is_mapped):
        places += (plane - frames.first_full) * size
        places += _N_CELL_PLANES * maps.rows * maps.columns
        places = where(is_mapped, where(is_full, places, _cell_places(maps, plane, x, y)), 0)
        values = where(is_mapped, gather_depth(frames.values, maps.offset, places), values)
    return where(depth != FAR, values, FAR)


@inlined
def _probe_stored(frames: Any, number: int, plane: Any, xy: Any, by: Any, radius4: Any) -> Any:
    frame = frames.records[number]
    landed = move(xy, by, radius4, pair(frame.width, frame.height))
    is_coarse = plane >= frames.first_coarse
    values = _read_stored(frames, number, where(is_coarse, lanes_of(0, np.int32), plane), landed)
    if mask_bits(is_coarse):
        values = where(
            values != FAR, _with_coarse(frames, number, plane - frames.first_coarse, landed, values), FAR
        )
    return values


@inlined
def stored_response(
    frames: Any, number: int, xy: Any, radius4: Any, own: Any, u: Any, v: Any, probes_v: bool
) -> Any:
    """As `response`, in one of some HostFrames."""
    has_planes = frames.n_planes > 1
    sources = _sources(u) & (0xFF if has_planes else 0)
    plane = sources & IS_VALUE - 1
    if probes_v:
        own = _probe_stored(frames, number, plane, xy, v, radius4)
    at_u = _probe_stored(frames, number, plane, xy, u & (_OFFSETS if has_planes else -1), radius4)
    return at_u - where(sources >= IS_VALUE, lanes_of(PLANE_ZERO, np.int32), own)


@inlined
def lines_of(frames: Any, number: int) -> tuple[int, int]:
    """How many cache lines probes may read of a stored frame's depth, and how many of its maps."""
    frame = frames.records[number]
    maps = frames.maps[number]
    size = (frame.width + 1) * (frame.height + 1)
    map_size = _N_CELL_PLANES * maps.rows * maps.columns + (frames.first_coarse - frames.first_full) * size
    return (size // LINE + 1) * (frames.first_full > 0), (map_size + LINE - 1) // LINE


@inlined
def read_ahead(frames: Any, number: int, n_depth_lines: int, start: int, stop: int) -> None:
    """Start to bring some of a stored frame's lines into the cache. Its maps' count on from its depth's."""
    for line in range(start, min(stop, n_depth_lines)):
        prefetch(frames.depth, frames.records[number].offset + line * LINE)
    for line in range(max(start, n_depth_lines), stop):
        prefetch(frames.values, frames.maps[number].offset + (line - n_depth_lines) * LINE)
