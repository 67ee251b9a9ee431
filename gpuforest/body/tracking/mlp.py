"""Trains the leaves' codes with AdaGrad and the MLP that decodes them with Adam, by backpropagation."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from gpuforest.backends.bodies import CHEST, LEAST_SPREAD_M, OFFSET_UNIT_M
from gpuforest.backends.cpu.compiling import cached_njit
from gpuforest.backends.reference.bodies import activations, decode
from gpuforest.body.tracking.votes import LEVELS, N_CLASSES, N_JOINTS, N_OUTPUTS, PART_DISTANCES

BATCH = 512
#: Contexts are worked out for this many cut-outs at a time, and then their pixels are shuffled together.
CHUNK = 512
_NO_CONTEXT_SHARE = 0.15
_CODE_RATE = 0.05
_DECODER_RATE = 4e-3
_CONTEXT_RATE = 0.5  # of the decoder's
_WARM_UP_STEPS = 100
_BETA_1 = 0.9
_BETA_2 = 0.995
#: A vote's error follows Student's t with these degrees of freedom. Its heavy tails let a pixel that
#: might be either arm's vote for one of them, and not for the space between.
DEGREES = 3.0
#: (classes, J) the weight of each joint's loss, against 1 for the part's.
JOINT_WEIGHTS = np.array([0.4, 0.3, 0.15, 0.04, 0.0], np.float32)[PART_DISTANCES]
JOINT_WEIGHTS[:-1, CHEST] = np.maximum(JOINT_WEIGHTS[:-1, CHEST], 0.08)
_LEVEL_DEVIATIONS = 0.42  # the step between a code's levels
_LARGEST_STEP = 127


@dataclass(frozen=True)
class TrainingPixels:
    """Sampled pixels, with what is true of them."""

    leaves: np.ndarray  #: (N, trees) uint16, counted among each tree's leaves
    parts: np.ndarray  #: (N,) uint8
    points_m: np.ndarray  #: (N, 3) float32
    owners: np.ndarray  #: (N,) rows of `joints_m`
    joints_m: np.ndarray  #: (people, J, 3) float32; NaN where unknown
    starts: np.ndarray  #: (cut-outs + 1,) where each cut-out's pixels begin; none is empty
    shares: np.ndarray  #: (N,) float32 of its cut-out's area, that each pixel stands for


@cached_njit(nogil=True, fastmath=True)
def _sum_codes(codes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(rows), codes.shape[1]), np.float32)
    for tree in range(rows.shape[1]):
        for i in range(len(rows)):
            code = codes[rows[i, tree]]
            for k in range(len(code)):
                sums[i, k] += code[k]
    return sums


@cached_njit(nogil=True, fastmath=True)
def _adagrad_step(
    codes: np.ndarray, squares: np.ndarray, rows: np.ndarray, gradients: np.ndarray, rate: float
) -> None:
    """AdaGrad, with one sum of squares for each leaf."""
    sizes = (gradients * gradients).sum(axis=1) / gradients.shape[1]
    for tree in range(rows.shape[1]):
        for i in range(len(rows)):
            row = rows[i, tree]
            squares[row] += sizes[i]
            step = np.float32(rate / np.sqrt(squares[row]))
            code = codes[row]
            for k in range(len(code)):
                code[k] -= step * gradients[i, k]


@cached_njit(nogil=True, fastmath=True, error_model="numpy")
def _adam_step(
    weights: np.ndarray, gradient: np.ndarray, means: np.ndarray, squares: np.ndarray, rate: float
) -> None:
    for i in range(len(weights)):
        # The small number keeps a unit that never fires from sinking into slow, denormal floats.
        value = gradient[i] + np.float32(1e-12)
        means[i] += np.float32(1 - _BETA_1) * (value - means[i])
        squares[i] += np.float32(1 - _BETA_2) * (value * value - squares[i])
        weights[i] -= np.float32(rate) * means[i] / (np.sqrt(squares[i]) + np.float32(1e-6))


@cached_njit(nogil=True, error_model="numpy")
def _vote_gradients(
    offsets_m: np.ndarray,
    spreads_m: np.ndarray,
    true_m: np.ndarray,
    weights: np.ndarray,
    gradients: np.ndarray,
) -> None:
    """Writes the loss's gradients for the offsets and spreads."""
    for i in range(len(offsets_m)):
        for joint in range(N_JOINTS):
            x = offsets_m[i, joint, 0] - true_m[i, joint, 0]
            y = offsets_m[i, joint, 1] - true_m[i, joint, 1]
            z = offsets_m[i, joint, 2] - true_m[i, joint, 2]
            squared = x * x + y * y + z * z
            if np.isnan(squared):
                continue
            spread = spreads_m[i, joint]
            pull = (DEGREES + 3) / (DEGREES * spread * spread + squared)
            first = N_CLASSES + 3 * joint
            for axis, error in enumerate((x, y, z)):
                gradients[i, first + axis] = weights[i, joint] * OFFSET_UNIT_M * pull * error
            widening = (3 - pull * squared) * (1 - LEAST_SPREAD_M / spread)
            gradients[i, N_CLASSES + 3 * N_JOINTS + joint] = weights[i, joint] * widening


def output_gradients(outputs: np.ndarray, parts: np.ndarray, true_offsets_m: np.ndarray) -> np.ndarray:
    """The gradient of the negative log likelihood of parts and offsets, for each of the `outputs`."""
    proba, offsets_m, spreads_m = decode(outputs, N_CLASSES, N_JOINTS)
    gradients = np.zeros_like(outputs)
    gradients[:, :N_CLASSES] = proba
    gradients[np.arange(len(parts)), parts] -= 1
    _vote_gradients(offsets_m, spreads_m, true_offsets_m, JOINT_WEIGHTS[parts], gradients)
    return gradients


class MlpTrainer:
    """The codes take AdaGrad's steps, and the decoder Adam's. Both slow to a stop over `n_epochs`."""

    def __init__(self, n_leaves: np.ndarray, code_length: int, width: int, n_epochs: int, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._starts = (np.cumsum(n_leaves) - n_leaves).astype(np.int32)
        self.codes = np.zeros((n_leaves.sum(), code_length), np.float32)
        self._code_squares = np.full(len(self.codes), 0.02, np.float32)
        self.layers = [
            self._rng.normal(0, inputs**-0.5, (inputs + 1, outputs)).astype(np.float32)
            for inputs, outputs in pairwise((code_length, width, width, N_OUTPUTS))
        ]
        self._context_weights = np.zeros((width, width), np.float32)
        self._pooled_mean = np.zeros(width, np.float32)
        self._pooled_deviation = 1.0
        self._means = [np.zeros_like(each) for each in (*self.layers, self._context_weights)]
        self._squares = [np.zeros_like(each) for each in self._means]
        self._n_epochs = n_epochs
        self._left = 1.0  # of all the training
        self._n_steps = 0

    def train_epoch(self, pixels: TrainingPixels) -> None:
        """One pass over the pixels, in a random order."""
        order = self._rng.permutation(len(pixels.starts) - 1)
        with threadpool_limits(1, "blas"):  # the products are small, and other threads would only spin
            for cut_outs in np.array_split(order, -(-len(order) // CHUNK)):
                self._train_on(pixels, cut_outs)

    def _train_on(self, pixels: TrainingPixels, cut_outs: np.ndarray) -> None:
        counts = np.diff(pixels.starts)[cut_outs]
        firsts = np.cumsum(counts) - counts
        cut_out = np.repeat(np.arange(len(counts)), counts)
        chosen = np.arange(len(cut_out)) + (pixels.starts[cut_outs] - firsts)[cut_out]
        rows = pixels.leaves[chosen] + self._starts
        owners = pixels.owners[chosen]
        true_m = pixels.joints_m[owners] - pixels.points_m[chosen, None]
        parts = pixels.parts[chosen]

        hidden = activations(self.layers, _sum_codes(self.codes, rows))[2]
        pooling = csr_array((pixels.shares[chosen], np.arange(len(chosen)), np.append(firsts, len(chosen))))
        pooled = pooling @ hidden
        self._pooled_mean = pooled.mean(axis=0)
        pooled -= self._pooled_mean
        self._pooled_deviation = float(pooled.std()) + 1e-3
        last_owners = np.maximum.reduceat(owners, firsts)
        has_several = np.logical_or.reduceat((owners > 0) & (owners != last_owners[cut_out]), firsts)
        has_context = ~has_several & (self._rng.random(len(counts)) > _NO_CONTEXT_SHARE)
        pooled *= has_context[:, None] / np.float32(self._pooled_deviation)

        for batch in np.array_split(self._rng.permutation(len(chosen)), -(-len(chosen) // BATCH)):
            self._left -= len(batch) / len(pixels.parts) / self._n_epochs
            self._step(rows[batch], pooled[cut_out[batch]], parts[batch], true_m[batch])

    def _step(self, rows: np.ndarray, pooled: np.ndarray, parts: np.ndarray, true_m: np.ndarray) -> None:
        self._n_steps += 1
        left = max(self._left, 0.01)
        rate = _DECODER_RATE * min(self._n_steps / _WARM_UP_STEPS, left)
        context = pooled @ self._context_weights
        *inputs, outputs = activations(self.layers, _sum_codes(self.codes, rows), context)
        gradients = output_gradients(outputs, parts, true_m)
        for i in reversed(range(len(inputs))):
            if not i:
                self._adam(-1, self._context_weights, pooled.T @ gradients, _CONTEXT_RATE * rate)
            layer_gradient = np.vstack([inputs[i].T @ gradients, gradients.sum(axis=0)])
            gradients = gradients @ self.layers[i][:-1].T
            if i:
                gradients *= inputs[i] > 0
            self._adam(i, self.layers[i], layer_gradient, rate)
        _adagrad_step(self.codes, self._code_squares, rows, gradients, _CODE_RATE * min(2 * left, 1))

    def _adam(self, i: int, weights: np.ndarray, gradient: np.ndarray, rate: float) -> None:
        unbiased = (1 - _BETA_2**self._n_steps) ** 0.5
        _adam_step(
            *(each.ravel() for each in (weights, gradient, self._means[i], self._squares[i])), rate * unbiased
        )

    def quantised(self) -> tuple[np.ndarray, np.ndarray, tuple[np.ndarray, ...], np.ndarray]:
        """The levels, steps, layers and context layer of `OffsetVotes`, which give nearly what these do."""
        trees = np.split(self.codes, self._starts[1:])
        middles = np.array([codes.mean(axis=0) for codes in trees])
        trees = [codes - middle for codes, middle in zip(trees, middles, strict=True)]
        scales = np.concatenate(trees).std(axis=0) + 1e-9
        deviations = np.array([(codes / scales).std() for codes in trees]) + 1e-9
        half_level = _LEVEL_DEVIATIONS / 2 * deviations.max() / _LARGEST_STEP
        steps = np.ceil(_LARGEST_STEP * deviations / deviations.max())
        levels = [codes / (scales * 2 * half_level * step) for codes, step in zip(trees, steps, strict=True)]
        whole = np.rint(np.concatenate(levels) + (LEVELS - 1) / 2).clip(0, LEVELS - 1)
        weights, bias = self.layers[0][:-1], self.layers[0][-1]
        first = np.vstack([weights * (scales * half_level)[:, None], bias + middles.sum(axis=0) @ weights])
        context_weights = self._context_weights / self._pooled_deviation
        context_layer = np.vstack([context_weights, -self._pooled_mean @ context_weights])
        layers = first.astype(np.float32), *self.layers[1:]
        return whole.astype(np.uint8), steps.astype(np.uint8), layers, context_layer
