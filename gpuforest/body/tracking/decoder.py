"""Turns the sum of a pixel's leaf codes into its body part, and its votes for the joints.

A leaf that held every part's score and every joint's offset would take several hundred bytes. It holds a
short code instead, and the rest is in a few matrices that all leaves share.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from gpuforest.body.parts import BACKGROUND, JOINT_NAMES

N_LAYERS = 3
N_CLASSES = BACKGROUND + 1
N_JOINTS = len(JOINT_NAMES)
#: The outputs are the classes' scores, then the joints' offsets, then the logarithms of their spreads.
OFFSETS = slice(N_CLASSES, N_CLASSES + 3 * N_JOINTS)
SPREADS = slice(OFFSETS.stop, OFFSETS.stop + N_JOINTS)
N_OUTPUTS = SPREADS.stop
OFFSET_UNIT_M = 0.15
SPREAD_UNIT_M = 0.15
#: No vote claims to be more exact than this.
LEAST_SPREAD_M = 0.008

#: A layer's matrix, whose last row is its bias.
Layers = Sequence[np.ndarray]

_controller = cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[Any]:
    """These products are small, and BLAS's other threads would then spin on the cores that the trees need."""
    return _controller().limit(limits=1, user_api="blas")


def activations(layers: Layers, codes: np.ndarray, context: np.ndarray | float = 0.0) -> list[np.ndarray]:
    """The float32 (N, K) `codes`, and then what each layer gives. All but the last of three are rectified.

    `context` is added to the first layer's sums. It tells a pixel what the rest of its body looks like, and
    so which way that faces.
    """
    found = [codes]
    for number, layer in enumerate(layers):
        output = found[-1] @ layer[:-1]
        output += layer[-1] if number else layer[-1] + context
        found.append(output if number == N_LAYERS - 1 else np.maximum(output, 0, out=output))
    return found


def traits(layers: Layers, codes: np.ndarray) -> np.ndarray:
    """(N, width) what the decoder sees in each pixel alone. A context is made from their mean over a body."""
    return activations(layers[:-1], codes)[-1]


def decode(outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Class probabilities (N, classes), and offsets (N, J, 3) and their spreads (N, J) in metres."""
    scores = outputs[:, :N_CLASSES]
    proba = np.exp(scores - scores.max(axis=1, keepdims=True))
    proba /= proba.sum(axis=1, keepdims=True)
    offsets_m = outputs[:, OFFSETS].reshape(-1, N_JOINTS, 3) * OFFSET_UNIT_M
    return proba, offsets_m, LEAST_SPREAD_M + SPREAD_UNIT_M * np.exp(np.minimum(outputs[:, SPREADS], 4))
