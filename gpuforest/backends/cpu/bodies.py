"""The CPU's operations that find people: allocate, share the work out, and call the kernels."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpuforest.backends import bodies, unet
from gpuforest.backends.bodies import CodeTrees, Decoder, Sampling, Votes, ZoneSamples
from gpuforest.backends.cpu import body_kernels, surfaces
from gpuforest.backends.cpu.compiling import LANES
from gpuforest.backends.cpu.threads import Threads
from gpuforest.backends.cpu.unet import CpuUNet, crop_zone
from gpuforest.backends.layout import probe_radius, probe_span
from gpuforest.backends.reference.bodies import ReferenceBodies, new_votes
from gpuforest.backends.reference.unet import new_crops
from gpuforest.backends.unet import Crops
from gpuforest.core.arrays import Array
from gpuforest.core.limits import FAR


def _apply(
    layer: Array, inputs: Array, floor: float, outputs: Array | None = None, shift: Array | float = 0
) -> Array:
    """What a layer gives, with `shift` added to its bias."""
    if outputs is None:
        outputs = np.empty((len(inputs), layer.shape[1]), np.float32)
    body_kernels.apply_layer(inputs, layer, layer[-1] + shift, floor, outputs)
    return outputs


class CpuBodies(ReferenceBodies):
    def __init__(self, threads: Threads) -> None:
        self._threads = threads

    def _for_zones(self, work: Callable[[int, int], None], counts: Array) -> None:
        """`work(zone, count)` of each zone that has samples, on any thread."""
        filled = [(zone, count) for zone, count in enumerate(counts.tolist()) if count]
        self._threads.run(lambda number, _: work(*filled[number]), range(len(filled) + 1))

    def _for_rows(self, work: Callable[[int, int, int], None], counts: Array) -> None:
        """`work(zone, start, stop)` of all the samples, in enough pieces for every thread."""
        n_pieces = -(-self._threads.count // len(counts))
        pieces = [
            (zone, count * piece // n_pieces, count * (piece + 1) // n_pieces)
            for zone, count in enumerate(counts.tolist())
            for piece in range(n_pieces)
        ]
        self._threads.run(lambda number, _: work(*pieces[number]), range(len(pieces) + 1))

    def average_on_surfaces(self, values: Array, depth: Array, focal_px: float) -> Array:
        averages = np.empty(depth.shape, np.float32)
        surfaces.average(values, depth, bodies.pixel_scale(focal_px), averages)
        return averages

    def _spread(self, seeds: Array, depth: Array, zones: Array, scale: int, first_key: int) -> Array:
        keys = np.empty(depth.shape, np.int32)
        surfaces.spread(seeds, depth, zones, scale, first_key, np.empty((4, *depth.shape), np.int32), keys)
        return keys

    def enlarge_on_surfaces(self, labels: Array, depth: Array, step: int) -> Array:
        enlarged = np.zeros(depth.shape, np.uint16)
        enlarge = partial(surfaces.enlarge, labels, depth, step, enlarged)
        self._threads.run(enlarge, self._threads.one_each(len(depth), depth.size // 16))
        return enlarged

    def sample_zones(self, depth: Array, zones: Array, n_zones: int, how: Sampling) -> ZoneSamples:
        places = np.zeros((n_zones, how.room), np.int32)
        areas_m2 = np.zeros(places.shape, np.float32)
        counts = np.zeros(n_zones, np.int32)
        rule = how.stride, np.float32(how.cell_m2), np.float32(how.spacing_m**2), np.float32(how.most)
        surfaces.sample(depth, zones, *rule, np.zeros(n_zones, np.int64), places, areas_m2, counts)
        used = np.s_[: np.flatnonzero(counts).max(initial=0) + 1, : counts.max()]
        return ZoneSamples(places[used].copy(), areas_m2[used].copy(), counts[used[0]])

    def sum_codes(
        self, trees: CodeTrees, depth: Array, zones: Array, focal_px: float, samples: ZoneSamples
    ) -> Array:
        height, width = depth.shape
        n_zones, n_samples = samples.places.shape
        frames = np.full((n_zones, height + 2, width + 1), FAR, np.uint16)
        readings = np.where(depth > 0, depth, np.uint16(FAR))
        for zone, frame in enumerate(frames):
            np.copyto(frame[:height, :width], readings, where=zones == zone + 1)
        rows, columns = np.divmod(samples.places, width)
        own_mm = readings.take(samples.places)
        radius4 = probe_radius(probe_span(trees.reach_mm, focal_px), own_mm) << 2
        pixels = np.zeros((n_zones, 3, -(-n_samples // LANES) * LANES), np.int32)
        pixels[:, :, :n_samples] = np.stack([columns | rows << 16, radius4 | radius4 << 16, own_mm], axis=1)
        leaves = np.empty((len(trees.roots), n_zones, pixels.shape[2]), np.int32)
        nodes = trees.nodes.view(np.int32).reshape(-1, 4)
        walk = partial(body_kernels.find_leaves, frames, pixels, samples.counts, nodes, trees.roots, leaves)
        self._threads.run(walk, self._threads.even_edges(len(trees.roots), samples.places.size))
        codes = np.empty((n_zones, n_samples, trees.levels.shape[1]), np.float32)

        def add_up(zone: int, start: int, stop: int) -> None:
            body_kernels.sum_levels(leaves, trees.levels, trees.steps, codes[zone], zone, start, stop)

        self._for_rows(add_up, samples.counts)
        return codes

    def crop_zones(
        self, depth: Array, zones: Array, rays: Array, focal_px: float, samples: ZoneSamples
    ) -> Crops:
        crops = new_crops(samples)
        frame = depth, zones, rays, unet.crop_scale(focal_px)

        def work(zone: int, count: int) -> None:
            out = crops.images[zone], crops.cells[zone], crops.own_features[zone]
            crop_zone(*frame, zone, samples.places[zone, :count], *out)

        self._for_zones(work, samples.counts)
        return crops

    def unet(self, layers: tuple[Array, ...]) -> Callable[[Crops, Array], Array]:
        return CpuUNet(layers, self._threads)

    def run_mlp(self, decoder: Decoder, codes: Array, counts: Array, with_context: bool) -> Array:
        first, second, last = decoder.layers
        contexts = np.zeros((len(counts), first.shape[1]), np.float32)
        outputs = np.empty((*codes.shape[:2], last.shape[1]), np.float32)

        def find_context(zone: int, count: int) -> None:
            some = codes[zone, : count : count // bodies.CONTEXT_SAMPLES + 1].copy()
            pooled = _apply(second, _apply(first, some, 0.0), 0.0).mean(axis=0, keepdims=True)
            _apply(decoder.context_layer, pooled, -np.inf, contexts[zone : zone + 1])

        def run(zone: int, start: int, stop: int) -> None:
            inner = _apply(first, codes[zone, start:stop], 0.0, shift=contexts[zone])
            _apply(last, _apply(second, inner, 0.0), -np.inf, outputs[zone, start:stop])

        if with_context:
            self._for_zones(find_context, counts)
        self._for_rows(run, counts)
        return outputs

    def cast_votes(
        self, decoder: Decoder, outputs: Array, samples: ZoneSamples, depth: Array, rays: Array
    ) -> Votes:
        votes = new_votes(decoder, samples)
        rows, columns = np.divmod(samples.places, depth.shape[1])
        z_m = depth.take(samples.places) / np.float32(1000)
        points_m = np.stack([rays[columns] * z_m, rays[depth.shape[1] + rows] * z_m, z_m], axis=1)

        def work(zone: int, count: int) -> None:
            sampled = outputs[zone, :count].T.copy(), points_m[zone], samples.areas_m2[zone]
            body_kernels.cast_votes(*sampled, decoder.part_weights, votes.proba[zone], votes.table[zone])

        self._for_zones(work, samples.counts)
        return votes

    def find_joints(self, table: Array, counts: Array) -> Array:
        joints = np.zeros((*table.shape[:2], bodies.JOINT_FIELDS), np.float32)

        def work(zone: int, count: int) -> None:
            joints[zone] = self._find_skeleton(table[zone], count, bodies.JOINT_BLUR_M)

        self._for_zones(work, counts)
        return joints

    def _find_skeleton(self, table: Array, count: int, blur_m: float) -> Array:
        joints = np.zeros((len(table), bodies.JOINT_FIELDS), np.float32)
        heavy = np.zeros((bodies.VOTE_FIELDS, count + LANES), np.float32)
        body_kernels.find_joints(table, count, blur_m, heavy, joints)
        return joints

    def sum_zones(self, votes: Votes, joints: Array, detected: Array) -> tuple[Array, Array]:
        samples = votes.samples
        sums = np.zeros((len(samples.counts), bodies.N_SUMS + votes.proba.shape[2] - 1), np.float32)
        seeds = np.zeros(detected.shape, np.uint16)
        for zone, count in enumerate(samples.counts.tolist()):
            places = samples.places[zone, :count]
            marks = np.empty(count, np.uint16)
            sampled = votes.table[zone], votes.proba[zone], samples.areas_m2[zone], detected.take(places)
            body_kernels.sum_zone(*sampled, joints[zone], zone, sums[zone], marks)
            seeds.put(places, marks)
        return sums, seeds

    def _fit_skeletons(self, table: Array, skeletons_m: Array) -> Array:
        inverses = 1 / (np.square(table[:, bodies.SPREAD]) + bodies.CHEST_BLUR_M**2)
        fits = np.zeros((len(skeletons_m), table.shape[2]), np.float32)
        body_kernels.fit_skeletons(table, inverses, skeletons_m, fits)
        return fits / inverses.sum(axis=0)
