"""Random draws: the counter-based numbers of `gpuforest.core.draws`, and samples from the frames."""

from typing import Any

import numpy as np

from gpuforest.backends.cpu.compiling import LANES, inlined, kernel
from gpuforest.backends.cpu.vectors import count_bits, load, mask_bits
from gpuforest.core.arrays import Array
from gpuforest.core.limits import MAX_RADIUS_PX, NO_LABEL

_NEVER = 2**62


@inlined
def derive(key: Any, counter: int) -> Any:
    bits = np.uint64(key) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def below(bits: Any, limit: int) -> Any:
    return np.int64((bits >> np.uint64(32)) * np.uint64(limit) >> np.uint64(32))


@kernel
def draw_below(key: Any, limit: int, out: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        out[i] = below(derive(key, i), limit)


@inlined
def _drawn_rank(key: Any, stretch: int, available: int, wanted: int) -> int:
    """Which of a group's pixels is drawn from one of its stretches."""
    if stretch >= wanted:
        return _NEVER
    low = stretch * available // wanted
    return low + below(derive(key, stretch), (stretch + 1) * available // wanted - low)


@inlined
def _end_of_equals(labels: Array, start: int, stop: int) -> int:
    """Masks are long stretches of one value, so they are passed over a vector at a time."""
    label = labels[start]
    while start + LANES <= stop:
        others = mask_bits(load(labels, start) != label)
        if others != 0:
            return start + count_bits((others & -others) - 1)
        start += LANES
    while start < stop and labels[start] == label:
        start += 1
    return start


@kernel
def draw_samples(frames: Any, draw: Any, samples: Any, scratch: Array, start: int, stop: int) -> None:
    """For frames `start` to `stop`. The tuples hold the arrays of Frames, Draw and Samples, in order."""
    records, depth, stored = frames
    key, available, wanted, places, spans, frame_weights, class_of = draw
    pixels, labels, weights = samples
    n_seen = scratch[0]
    n_drawn = scratch[1]
    next_rank = scratch[2]
    for number in range(start, stop):
        frame = records[number]
        frame_key = derive(key, number)
        for group in range(wanted.shape[1]):
            n_seen[group] = n_drawn[group] = 0
            group_key = derive(frame_key, group)
            next_rank[group] = _drawn_rank(group_key, 0, available[number, group], wanted[number, group])
        at = frame.offset
        last = at + (frame.width + 1) * frame.height
        place = np.int64(places[number])
        while place < places[number + 1] and at < last:
            end = _end_of_equals(stored, at, last)
            label = class_of[stored[at]]
            if label != NO_LABEL:
                group = label * (wanted.shape[1] > 1)
                while next_rank[group] - n_seen[group] < end - at:
                    found = at + next_rank[group] - n_seen[group]
                    pixel = pixels[place]
                    pixel.frame = number
                    pixel.y, pixel.x = divmod(np.uint32(found - frame.offset), np.uint32(frame.width + 1))
                    pixel.depth = depth[found]
                    pixel.radius = min((spans[number] + pixel.depth // 2) // pixel.depth, MAX_RADIUS_PX)
                    labels[place] = label
                    weights[place] = frame_weights[number]
                    place += 1
                    n_drawn[group] += 1
                    next_rank[group] = _drawn_rank(
                        derive(frame_key, group),
                        n_drawn[group],
                        available[number, group],
                        wanted[number, group],
                    )
                n_seen[group] += end - at
            at = end
