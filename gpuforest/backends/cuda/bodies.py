"""Launching the kernels that find people. Arrays have room for the most there can be, so nothing waits."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpuforest.backends import bodies, unet
from gpuforest.backends.bodies import MOST_PEOPLE, Bodies, CodeTrees, Decoder, Sampling, Votes, ZoneSamples
from gpuforest.backends.cuda.launching import WARP, Launcher
from gpuforest.backends.layout import probe_span
from gpuforest.backends.unet import CROP_CELLS, MAP_SIDES, Crops
from gpuforest.core.arrays import DeviceArray

_TILE_ROWS = 8  # of `apply_layer`
_TILE_CELLS = 4  # of `convolve`
_N_TAPS = 9
_SMALL_BLOCK = 2 * WARP  # for the few dozen trees, entries or outputs of a sample


class CudaBodies(Bodies):
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._xp = launcher.xp

    def average_on_surfaces(self, values: DeviceArray, depth: DeviceArray, focal_px: float) -> DeviceArray:
        height, width = depth.shape
        averages = self._xp.empty(depth.shape, np.float32)
        args = values, depth, width, height, bodies.pixel_scale(focal_px), averages
        self._launcher.spread("average_on_surfaces", height * width, *args)
        return averages

    def spread_on_surfaces(
        self, seeds: DeviceArray, depth: DeviceArray, zones: DeviceArray, focal_px: float, reach_m: float
    ) -> DeviceArray:
        height, width = depth.shape
        keys = self._xp.empty(depth.shape, np.int32)
        spread = self._xp.empty(depth.shape, np.uint16)
        rule = bodies.pixel_scale(focal_px), bodies.first_key(reach_m)
        rows = height, width, width, 1
        columns = width, 1, height, width
        for number, lines in enumerate((rows, columns) * bodies.SPREADING_ROUNDS):
            args = seeds, depth, zones, *lines, *rule, int(number == 0), keys, spread
            self._launcher.launch("sweep_surfaces", -(-lines[0] // WARP), WARP, 0, *args)
        return spread

    def enlarge_on_surfaces(self, labels: DeviceArray, depth: DeviceArray, step: int) -> DeviceArray:
        height, width = depth.shape
        enlarged = self._xp.empty(depth.shape, np.uint16)
        self._launcher.spread(
            "enlarge_on_surfaces", height * width, labels, depth, width, height, step, enlarged
        )
        return enlarged

    def sample_zones(
        self, depth: DeviceArray, zones: DeviceArray, n_zones: int, how: Sampling
    ) -> ZoneSamples:
        height, width = depth.shape
        places = self._xp.empty((n_zones, how.room), np.int32)
        areas_m2 = self._xp.empty((n_zones, how.room), np.float32)
        counts = self._xp.empty((n_zones,), np.int32)
        rule = how.stride, np.float32(how.cell_m2), np.float32(how.spacing_m**2), how.most, how.room
        threads = self._launcher.block_threads
        args = depth, zones, width, height, *rule, places, areas_m2, counts
        self._launcher.launch("sample_zones", n_zones, threads, 12 * threads, *args)
        return ZoneSamples(places, areas_m2, counts)

    def sum_codes(
        self, trees: CodeTrees, depth: DeviceArray, zones: DeviceArray, focal_px: float, samples: ZoneSamples
    ) -> DeviceArray:
        height, width = depth.shape
        n_zones, room = samples.places.shape
        n_trees = len(trees.roots)
        code_length = trees.levels.shape[1]
        codes = self._xp.empty((n_zones, room, code_length), np.float32)
        frame = depth, zones, width, height, probe_span(trees.reach_mm, focal_px)
        forest = trees.nodes, trees.roots, n_trees, trees.levels, trees.steps, code_length
        args = *frame, samples.places, samples.counts, room, *forest, codes
        self._launcher.launch("sum_codes", n_zones * room, _SMALL_BLOCK, 4 * n_trees, *args)
        return codes

    def crop_zones(
        self, depth: DeviceArray, zones: DeviceArray, rays: DeviceArray, focal_px: float, samples: ZoneSamples
    ) -> Crops:
        height, width = depth.shape
        n_zones, room = samples.places.shape
        images = self._xp.empty((n_zones, CROP_CELLS, CROP_CELLS, unet.N_CHANNELS), np.float32)
        cells = self._xp.empty((n_zones, room, 2), np.int32)
        own_features = self._xp.empty((n_zones, room, unet.N_OWN_FEATURES), np.float32)
        threads = self._launcher.block_threads
        blocks_in_zone = -(-max(CROP_CELLS**2, room) // threads)
        frame = depth, zones, width, height, rays, unet.crop_scale(focal_px)
        args = *frame, samples.places, samples.counts, room, blocks_in_zone, images, cells, own_features
        self._launcher.launch("crop_zones", n_zones * blocks_in_zone, threads, 0, *args)
        return Crops(images, cells, own_features)

    def unet(self, layers: tuple[DeviceArray, ...]) -> Callable[[Crops, DeviceArray], DeviceArray]:
        return partial(self._run_unet, layers)

    def _run_unet(self, layers: tuple[DeviceArray, ...], crops: Crops, counts: DeviceArray) -> DeviceArray:
        n_zones, room, _ = crops.cells.shape
        threads = _N_TAPS * WARP
        maps = [crops.images]
        for layer, how, side in zip(layers, unet.CONVOLUTIONS, MAP_SIDES[1:], strict=True):
            target = self._xp.empty((n_zones, side, side, layer.shape[1]), np.float32)
            source = maps[how.source], maps[how.source].shape[3], layer, how.stride
            added = maps[how.added], how.added and MAP_SIDES[how.added]
            args = counts, *source, *added, side, layer.shape[1], target
            blocks = target.size // (_TILE_CELLS * WARP)
            self._launcher.launch("convolve", blocks, threads, 4 * _TILE_CELLS * threads, *args)
            maps.append(target)
        codes = self._xp.empty((n_zones, room, unet.code_length(layers)), np.float32)
        coded = (arg for each in unet.CODED_MAPS for arg in (maps[each], *maps[each].shape[2:]))
        sampled = counts, n_zones, room, crops.cells, crops.own_features
        self._launcher.spread("read_codes", codes.size, *sampled, *coded, codes)
        return codes

    def run_mlp(
        self, decoder: Decoder, codes: DeviceArray, counts: DeviceArray, with_context: bool
    ) -> DeviceArray:
        first, second, last = decoder.layers
        n_zones, room, _ = codes.shape
        contexts = self._xp.empty((n_zones, first.shape[1]), np.float32)

        def apply(layer: DeviceArray, inputs: DeviceArray, is_for_context: bool = False) -> DeviceArray:
            outputs = self._xp.empty((n_zones, room, layer.shape[1]), np.float32)
            has_contexts = with_context and layer is first and not is_for_context
            samples = inputs, counts, room, int(is_for_context)
            rule = layer, inputs.shape[2], layer.shape[1], int(has_contexts), contexts, int(layer is not last)
            blocks = n_zones * -(-room // _TILE_ROWS)
            self._launcher.launch("apply_layer", blocks, _SMALL_BLOCK, 0, *samples, *rule, outputs)
            return outputs

        if with_context:
            some = apply(second, apply(first, codes, is_for_context=True), is_for_context=True)
            width = second.shape[1]
            args = some, counts, room, decoder.context_layer, width, first.shape[1], contexts
            self._launcher.launch("find_contexts", n_zones, self._launcher.block_threads, 4 * width, *args)
        return apply(last, apply(second, apply(first, codes)))

    def cast_votes(
        self,
        decoder: Decoder,
        outputs: DeviceArray,
        samples: ZoneSamples,
        depth: DeviceArray,
        rays: DeviceArray,
    ) -> Votes:
        n_zones, room, n_outputs = outputs.shape
        n_classes, n_joints = decoder.part_weights.shape
        proba = self._xp.empty((n_zones, room, n_classes), np.float32)
        table = self._xp.empty((n_zones, n_joints, bodies.VOTE_FIELDS, room), np.float32)
        sampled = samples.places, samples.areas_m2, samples.counts, n_zones, room, depth, depth.shape[1], rays
        args = outputs, n_outputs, *sampled, decoder.part_weights, n_classes, n_joints, proba, table
        self._launcher.spread("cast_votes", n_zones * room, *args)
        return Votes(samples, proba, table)

    def find_joints(self, table: DeviceArray, counts: DeviceArray, groups: DeviceArray = None) -> DeviceArray:
        """With `groups`, a skeleton for each group of the first zone's samples."""
        n_zones, n_joints, _, room = table.shape
        n_skeletons = n_zones if groups is None else MOST_PEOPLE
        joints = self._xp.empty((n_skeletons, n_joints, bodies.JOINT_FIELDS), np.float32)
        grouping = (0, counts) if groups is None else (1, groups)  # a kernel needs an array for each pointer
        args = table, counts, room, n_joints, *grouping, joints
        self._launcher.launch("find_joints", n_skeletons * n_joints, WARP, 0, *args)
        return joints

    def group_people(self, votes: Votes, shape: tuple[int, int]) -> DeviceArray:
        xp = self._xp
        samples = votes.samples
        _, n_joints, _, room = votes.table.shape
        voted = votes.table, votes.proba, votes.proba.shape[2]
        sampled = samples.areas_m2, samples.counts, room
        groups = xp.empty((room,), np.int32)
        n_groups = xp.empty((1,), np.int32)
        self._launcher.launch("find_chests", 1, WARP, 0, *voted, *sampled, groups, n_groups)
        skeletons = self.find_joints(votes.table, samples.counts, groups)
        scratch = xp.empty((MOST_PEOPLE, room), np.float32), xp.empty((room,), np.int32)
        seeds = xp.zeros(shape, np.uint16)
        args = *voted, n_joints, samples.places, *sampled, groups, n_groups, skeletons, *scratch, seeds
        shared_bytes = 4 * MOST_PEOPLE * (MOST_PEOPLE + 1)
        self._launcher.launch("assign_people", 1, self._launcher.block_threads, shared_bytes, *args)
        return seeds

    def sum_zones(
        self, votes: Votes, joints: DeviceArray, detected: DeviceArray
    ) -> tuple[DeviceArray, DeviceArray]:
        samples = votes.samples
        n_zones, n_joints, _, room = votes.table.shape
        n_classes = votes.proba.shape[2]
        sums = self._xp.empty((n_zones, bodies.N_SUMS + n_classes - 1), np.float32)
        seeds = self._xp.zeros(detected.shape, np.uint16)
        sampled = samples.places, samples.areas_m2, samples.counts, room
        args = votes.table, votes.proba, n_classes, n_joints, *sampled, joints, detected, sums, seeds
        self._launcher.launch("sum_zones", n_zones, WARP, 0, *args)
        return sums, seeds
