"""The plain statement of the operations that find people. `Bodies` says what each one gives."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import numpy as np

from gpuforest.backends import bodies
from gpuforest.backends.bodies import (
    SPREAD,
    WEIGHT,
    Bodies,
    CodeTrees,
    Decoder,
    Sampling,
    Votes,
    ZoneSamples,
    noise_mm,
)
from gpuforest.backends.frames import HostFrames
from gpuforest.backends.layout import probe_span
from gpuforest.backends.reference.probing import find_leaves, frame_pixels
from gpuforest.backends.reference.unet import crop_zones, run_unet
from gpuforest.backends.unet import Crops
from gpuforest.core.arrays import Array
from gpuforest.core.limits import PART_BITS


def activations(layers: Sequence[Array], codes: Array, context: Array | float = 0.0) -> list[Array]:
    """(N, K) `codes`, and then what each of the MLP's layers gives. `context` adds to the first's sums."""
    first, second, last = layers
    inner = np.maximum(codes @ first[:-1] + (first[-1] + context), 0)
    outer = np.maximum(inner @ second[:-1] + second[-1], 0)
    return [codes, inner, outer, outer @ last[:-1] + last[-1]]


def decode(outputs: Array, n_classes: int, n_joints: int) -> tuple[Array, Array, Array]:
    """Class probabilities (N, classes), and offsets (N, J, 3) and their spreads (N, J) in metres."""
    scores, offsets, log_spreads, _ = np.split(outputs, n_classes + n_joints * np.array([0, 3, 4]), axis=1)
    proba = np.exp(scores - scores.max(axis=1, keepdims=True))
    proba /= proba.sum(axis=1, keepdims=True)
    spreads_m = bodies.SPREAD_UNIT_M * np.exp(np.minimum(log_spreads, bodies.LARGEST_LOG_SPREAD))
    return proba, offsets.reshape(-1, n_joints, 3) * bodies.OFFSET_UNIT_M, bodies.LEAST_SPREAD_M + spreads_m


def _shift(points_m: Array, inverses: Array, weights: Array, at_m: Array) -> tuple[Array, float]:
    """One step of mean shift among (3, N) votes, each a Student's t; and the density before the step."""
    gaps_m = points_m - at_m[:, None]
    closeness = 1 / (1 + np.square(gaps_m).sum(axis=0) * inverses)
    heights = weights * closeness**3
    pulls = heights * closeness * inverses
    return at_m + gaps_m @ pulls / pulls.sum(), heights.sum()


def _find_joint(votes: Array, blur_m: float) -> Array:
    """(JOINT_FIELDS,) from (VOTE_FIELDS, N) votes that have some weight."""
    inverses = 1 / (3 * (np.square(votes[SPREAD]) + blur_m**2))
    weights = votes[WEIGHT] * inverses**1.5
    is_heavy = weights >= bodies.NEGLIGIBLE * weights.max()
    heavy = votes[:3, is_heavy], inverses[is_heavy], weights[is_heavy]
    running = weights[is_heavy].cumsum()
    starts = running.searchsorted(running[-1] * (np.arange(bodies.N_STARTS) + 0.5) / bodies.N_STARTS)
    tried = [_shift(*heavy, _shift(*heavy, heavy[0][:, start])[0]) for start in starts]
    at_m, _ = max(tried, key=lambda each: each[1])
    for _ in range(bodies.N_ITERATIONS):
        at_m, _ = _shift(*heavy, at_m)
    exact_m2 = votes[WEIGHT] / np.square(1 + np.square(votes[SPREAD] / bodies.SUPPORT_M))
    misses = np.square((votes[:3] - at_m[:, None]) / bodies.SUPPORT_M).sum(axis=0)
    supports_m2 = exact_m2 / np.square(1 + misses)
    support_m2 = supports_m2.sum()
    return np.array(
        [*at_m, supports_m2 @ votes[SPREAD] / support_m2, support_m2, support_m2 / exact_m2.sum()]
    )


class ReferenceBodies(Bodies):
    """The CPU backend shares all that is quick enough in NumPy."""

    def average_on_surfaces(self, values: Array, depth: Array, focal_px: float) -> Array:
        height, width = depth.shape
        own_mm = depth.astype(np.int32)
        limit_mm = noise_mm(own_mm) + bodies.STEEPEST_SLOPE * (own_mm * bodies.pixel_scale(focal_px) >> 16)
        around_mm = np.pad(own_mm, 1)
        around = np.pad(values, 1)
        total = np.zeros(depth.shape, np.float32)
        count = np.zeros(depth.shape, np.float32)
        for y, x in product(range(3), repeat=2):
            window = np.s_[y : y + height, x : x + width]
            is_near = (around_mm[window] > 0) & (np.abs(around_mm[window] - own_mm) < limit_mm)
            total += around[window] * is_near
            count += is_near
        return total / np.maximum(count, 1) * (depth > 0)

    def spread_on_surfaces(
        self, seeds: Array, depth: Array, zones: Array, focal_px: float, reach_m: float
    ) -> Array:
        zones = zones * (depth > 0)
        spread = np.zeros(depth.shape, np.uint16)
        rows, columns = (np.flatnonzero(zones.any(axis=axis)) for axis in (1, 0))
        if not len(rows):
            return spread
        box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        images = seeds[box].copy(), depth[box].copy(), zones[box].copy()
        spread[box] = self._spread(*images, bodies.pixel_scale(focal_px), bodies.first_key(reach_m))
        return spread

    def _spread(self, seeds: Array, depth: Array, zones: Array, scale: int, first_key: int) -> Array:
        keys = ((seeds > 0) & (zones > 0)) * np.int32(first_key) | seeds
        for _ in range(bodies.SPREADING_ROUNDS):
            self._sweep(keys.T, depth.T, zones.T, scale)
            self._sweep(keys, depth, zones, scale)
        return keys.astype(np.uint16) * (zones > 0)

    def _sweep(self, keys: Array, depth: Array, zones: Array, scale: int) -> None:
        """Carries int32 keys down every column, and then up."""
        downwards = [(row - 1, row) for row in range(1, len(keys))]
        for source, target in downwards + [(below, above) for above, below in reversed(downwards)]:
            own_mm = depth[source].astype(np.int32)
            rise_mm = np.maximum(np.abs(depth[target] - own_mm) - noise_mm(own_mm), 0)
            left = (keys[source] >> 16) - (own_mm * scale >> 12) - bodies.STEPS_PER_MM * rise_mm
            passes = (left > 0) & (zones[source] == zones[target])
            keys[target] = np.maximum(keys[target], (left << 16 | keys[source] & 0xFFFF) * passes)

    def enlarge_on_surfaces(self, labels: Array, depth: Array, step: int) -> Array:
        own_mm = depth.astype(np.int32)
        least_mm = (bodies.ENLARGING_MM + noise_mm(own_mm)) * (depth > 0)
        rows, columns = np.indices(depth.shape)
        enlarged = np.zeros(depth.shape, np.uint16)
        for down, across in product(range(2), repeat=2):
            y = np.minimum(rows // step + down, labels.shape[0] - 1)
            x = np.minimum(columns // step + across, labels.shape[1] - 1)
            gap_mm = np.abs(own_mm[y * step, x * step] - own_mm)
            enlarged = np.where(gap_mm < least_mm, labels[y, x], enlarged)
            least_mm = np.minimum(gap_mm, least_mm)
        return enlarged

    def sample_zones(self, depth: Array, zones: Array, n_zones: int, how: Sampling) -> ZoneSamples:
        cell_zones = zones[:: how.stride, :: how.stride]
        cells = np.flatnonzero((cell_zones > 0) & (cell_zones <= n_zones))
        rows, columns = np.divmod(cells, cell_zones.shape[1])
        places = (rows * depth.shape[1] + columns) * how.stride
        owners = zones.take(places).astype(np.intp) - 1
        squares = np.square(depth.take(places), dtype=np.int64)
        cell_m2 = np.float32(how.cell_m2)
        zones_m2 = np.bincount(owners, squares, 1).astype(np.float32) * cell_m2
        samples_m2 = np.maximum(zones_m2 / np.float32(how.most), np.float32(how.spacing_m**2))[owners]
        cells_m2 = squares.astype(np.float32) * cell_m2
        dither = (columns * bodies.DITHER[0] + rows * bodies.DITHER[1]) >> 8 & 0xFFFFFF
        (taken,) = np.nonzero(cells_m2 > dither.astype(np.float32) * np.float32(2**-24) * samples_m2)
        members = [taken[owners[taken] == zone][: how.room] for zone in range(len(zones_m2))]
        counts = np.array([*map(len, members)], np.int32)
        shape = len(counts), counts.max()
        samples = ZoneSamples(np.zeros(shape, np.int32), np.zeros(shape, np.float32), counts)
        for zone, own in enumerate(members):
            samples.places[zone, : len(own)] = places[own]
            samples.areas_m2[zone, : len(own)] = np.maximum(cells_m2[own], samples_m2[own])
        return samples

    def sum_codes(
        self, trees: CodeTrees, depth: Array, zones: Array, focal_px: float, samples: ZoneSamples
    ) -> Array:
        codes = np.zeros((*samples.places.shape, trees.levels.shape[1]), np.int32)
        none = np.empty(0)  # these trees read no labels, and no plane but depth
        span = probe_span(trees.reach_mm, focal_px)
        for zone, count in enumerate(samples.counts):
            y, x = np.divmod(samples.places[zone, :count], depth.shape[1])
            stored, pixels = frame_pixels(depth * (zones == zone + 1), y, x, span)
            frames = HostFrames(
                stored.records, stored.depth, none, none, none, none, first_full=1, n_planes=1
            )
            for root, step in zip(trees.roots, trees.steps, strict=True):
                leaves = find_leaves(frames, pixels, trees.nodes, root)
                codes[zone, :count] += trees.levels[trees.nodes["threshold"][leaves]] * step
        return codes.astype(np.float32)

    def crop_zones(
        self, depth: Array, zones: Array, rays: Array, focal_px: float, samples: ZoneSamples
    ) -> Crops:
        return crop_zones(depth, zones, rays, focal_px, samples)

    def unet(self, layers: tuple[Array, ...]) -> Callable[[Crops, Array], Array]:
        return partial(run_unet, layers)

    def run_mlp(self, decoder: Decoder, codes: Array, counts: Array, with_context: bool) -> Array:
        outputs = np.zeros((*codes.shape[:2], decoder.layers[-1].shape[1]), np.float32)
        for zone, count in enumerate(counts):
            context = 0.0
            if with_context and count:
                some = codes[zone, : count : count // bodies.CONTEXT_SAMPLES + 1]
                pooled = activations(decoder.layers, some)[2].mean(axis=0)
                context = pooled @ decoder.context_layer[:-1] + decoder.context_layer[-1]
            outputs[zone, :count] = activations(decoder.layers, codes[zone, :count], context)[-1]
        return outputs

    def cast_votes(
        self, decoder: Decoder, outputs: Array, samples: ZoneSamples, depth: Array, rays: Array
    ) -> Votes:
        votes = new_votes(decoder, samples)
        width = depth.shape[1]
        for zone, count in enumerate(samples.counts):
            proba, offsets_m, spreads_m = decode(outputs[zone, :count], *decoder.part_weights.shape)
            rows, columns = np.divmod(samples.places[zone, :count], width)
            points_m = (
                np.stack([rays[columns], rays[width + rows], np.ones(count)]) * depth[rows, columns] / 1000
            )
            votes.proba[zone, :count] = proba
            table = votes.table[zone, :, :, :count]
            table[:, :3] = offsets_m.transpose(1, 2, 0) + points_m
            table[:, SPREAD] = spreads_m.T
            weights_m2 = (proba @ decoder.part_weights).T * samples.areas_m2[zone, :count]
            table[:, WEIGHT] = weights_m2 + bodies.LEAST_WEIGHT_M2
        return votes

    def find_joints(self, table: Array, counts: Array) -> Array:
        joints = np.zeros((*table.shape[:2], bodies.JOINT_FIELDS), np.float32)
        for zone, count in enumerate(counts):
            joints[zone] = self._find_skeleton(table[zone], count, bodies.JOINT_BLUR_M)
        return joints

    def _find_skeleton(self, table: Array, count: int, blur_m: float) -> Array:
        """(J, JOINT_FIELDS) from the first `count` of (J, VOTE_FIELDS, N) votes."""
        joints = np.zeros((len(table), bodies.JOINT_FIELDS), np.float32)
        for joint, votes in enumerate(table[:, :, :count]):
            if votes[WEIGHT].any():
                joints[joint] = _find_joint(votes, blur_m)
        return joints

    def _skeleton_m(self, table: Array, blur_m: float) -> Array:
        """(J, 3) from all of the votes."""
        return self._find_skeleton(table, table.shape[2], blur_m)[:, :3]

    def _fit_skeletons(self, table: Array, skeletons_m: Array) -> Array:
        """(groups, N) from 0 to 1: how well each sample's votes fit each skeleton. Exact votes count most."""
        inverses = 1 / (np.square(table[:, SPREAD]) + bodies.CHEST_BLUR_M**2)
        squared_m2 = np.square(table[:, :3] - skeletons_m[..., None]).sum(axis=2)
        return (inverses / (1 + squared_m2 * inverses / 4)).sum(axis=1) / inverses.sum(axis=0)

    def _find_chests(self, table: Array, weights_m2: Array) -> list[Array]:
        """For each place that enough of the votes are for, the best first, the numbers of its samples."""
        chests = table[bodies.CHEST].mean(axis=0)
        chests[WEIGHT] = weights_m2
        free_m2 = chests[WEIGHT]
        radii_m = bodies.CHEST_RADIUS_M + bodies.CHEST_SPREADS * chests[SPREAD]
        groups = []
        for _ in range(bodies.MOST_PEOPLE):
            if free_m2.sum() < bodies.LEAST_GROUP_M2:
                break
            chest_m = self._skeleton_m(chests[None], bodies.CHEST_BLUR_M).T
            is_near = np.square(chests[:3] - chest_m).sum(axis=0) < np.square(radii_m)
            (members,) = np.nonzero(is_near & (free_m2 > 0))
            if free_m2[members].sum() >= bodies.LEAST_GROUP_M2:
                groups.append(members)
            free_m2[members] = 0
        return groups

    def group_people(self, votes: Votes, shape: tuple[int, int]) -> Array:
        seeds = np.zeros(shape, np.uint16)
        person_proba = 1 - votes.proba[0, : votes.samples.counts[0], -1]
        (grouped,) = np.nonzero(person_proba > bodies.GROUPED_PROBA)
        table = votes.table[0].take(grouped, axis=2)
        areas_m2 = votes.samples.areas_m2[0, grouped]
        weights_m2 = areas_m2 * person_proba[grouped]
        if not (groups := self._find_chests(table, weights_m2)):
            return seeds
        skeletons_m = [self._skeleton_m(table.take(each, axis=2), bodies.JOINT_BLUR_M) for each in groups]
        fits = self._fit_skeletons(table, np.array(skeletons_m))
        kept: list[int] = []
        for number, members in enumerate(groups):
            fits_m2 = (fits[:, members] * weights_m2[members]).sum(axis=1)
            if fits_m2[kept].max(initial=0) < bodies.SAME_PERSON * fits_m2[number]:
                kept.append(number)
        is_owned = fits[kept].max(axis=0) > bodies.LEAST_FIT
        owners = fits[kept].argmax(axis=0)[is_owned]
        person_m2 = np.bincount(owners, weights_m2[is_owned])
        whole_m2 = np.bincount(owners, areas_m2[is_owned])
        is_person = (person_m2 >= bodies.LEAST_PERSON_M2) & (person_m2 > bodies.LEAST_PERSON_PROBA * whole_m2)
        zone_of = np.where(is_person, is_person.cumsum(), bodies.NO_PERSON)
        seeds.put(votes.samples.places[0, grouped[is_owned]], zone_of[owners])
        return seeds

    def sum_zones(self, votes: Votes, joints: Array, detected: Array) -> tuple[Array, Array]:
        samples = votes.samples
        sums = np.zeros((len(samples.counts), bodies.N_SUMS + votes.proba.shape[2] - 1), np.float32)
        seeds = np.zeros(detected.shape, np.uint16)
        for zone, count in enumerate(samples.counts):
            places = samples.places[zone, :count]
            areas_m2 = samples.areas_m2[zone, :count]
            parts = votes.proba[zone, :count, :-1]
            person_proba = 1 - votes.proba[zone, :count, -1]
            likeliest = parts.argmax(axis=1)
            surest = votes.table[
                zone, votes.table[zone, :, SPREAD, :count].argmin(axis=0), :, np.arange(count)
            ]
            gaps_m2 = sum(np.square(surest[:, axis] - joints[zone, :, axis, None]) for axis in range(3))
            is_own = (person_proba > bodies.MASK_PROBA) & (np.min(gaps_m2, axis=0) < bodies.STRAY_M**2)
            measures = (
                np.ones(count),
                person_proba,
                parts[np.arange(count), likeliest],
                surest[:, SPREAD],
                detected.take(places) / bodies.DETECTOR_STEPS,
            )
            sums[zone, bodies.AREA] = areas_m2.sum()
            sums[zone, bodies.PERSON_AREA : bodies.N_SUMS] = (areas_m2 * person_proba * measures).sum(axis=1)
            sums[zone, bodies.N_SUMS :] = np.einsum("n,nk->k", areas_m2, parts)
            marks = zone + 1 << PART_BITS | likeliest + 1
            seeds.put(places, np.where(is_own, marks, bodies.NO_PART))
        return sums, seeds


def new_votes(decoder: Decoder, samples: ZoneSamples) -> Votes:
    """With arrays that are still to be filled."""
    n_zones, room = samples.places.shape
    n_classes, n_joints = decoder.part_weights.shape
    proba = np.empty((n_zones, room, n_classes), np.float32)
    return Votes(samples, proba, np.empty((n_zones, n_joints, bodies.VOTE_FIELDS, room), np.float32))
