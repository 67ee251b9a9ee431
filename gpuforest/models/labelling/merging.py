"""The rules by which several models' evidence becomes one answer, and how each is fitted.

`merge` uses only whole numbers and single float64 operations, so it gives one answer on any device.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from typing_extensions import Self

from gpuforest.backends.arithmetic import LOG_LEVELS, exp, log, log_table, softmax_table
from gpuforest.backends.base import Backend
from gpuforest.backends.layout import CERTAIN, SCORE_STEP, Grid
from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.core.container import Member
from gpuforest.core.limits import FAR
from gpuforest.data.depth.units import has_reading
from gpuforest.models.labelling.predictor import Predictor, softmax_evidence

_WEIGHT_BITS = 10  # of a stacking weight's fraction
_LARGEST_WEIGHT = 16
_PENALTY = 1e-3  # draws stacking's weights towards one for each member, whatever the class


def _scaled(evidence: DeviceArray, total: float, backend: Backend) -> DeviceArray:
    """The same proportions, as whole numbers that sum to about `total`."""
    return backend.xp.rint(evidence * (total / evidence.sum(axis=1, keepdims=True))).astype(np.int32)


@dataclass(frozen=True, eq=False)
class Mean:
    """A weighted mean of the members' probabilities."""

    weights: Array  # (members,) float64 that sum to one

    def merge(self, evidence: Iterable[DeviceArray], backend: Backend) -> DeviceArray:
        shares = zip(evidence, self.weights.tolist(), strict=True)
        return backend.xp.maximum(sum(_scaled(each, weight * CERTAIN, backend) for each, weight in shares), 1)

    def arrays(self) -> dict[str, Array]:
        return {"weights": self.weights}

    @classmethod
    def from_member(cls, member: Member, n_members: int, n_classes: int) -> Self:
        weights = member.array("weights", np.float64, (n_members,))
        if not (weights >= 0).all() or abs(weights.sum() - 1) > 1e-6:
            raise ValueError("its weights do not sum to one")
        return cls(weights)

    @classmethod
    def posterior(cls, prior: Array, own_proba: Array, n_observations: float) -> Self:
        """Prior × likelihood, from each member's (members, pixels) probability of the true classes.

        Neighbouring pixels repeat one another. Counted singly, they would put all the weight on one
        member, so all of them together count as only `n_observations`.
        """
        steps = np.rint(log(own_proba) / SCORE_STEP).astype(np.int64)
        log_posterior = log(prior) + steps.sum(axis=1) * (SCORE_STEP * n_observations / steps.shape[1])
        weights = exp(np.maximum(log_posterior - log_posterior.max(), -600))
        return cls(weights / sum(weights.tolist()))


class Vote(Mean):
    """Each member votes for its likeliest class. The mean probability only breaks ties."""

    TIE_BREAK: ClassVar[float] = 2.0**-7

    def merge(self, evidence: Iterable[DeviceArray], backend: Backend) -> DeviceArray:
        vote = CERTAIN // len(self.weights)
        total = 0
        for each in evidence:
            is_chosen = each.argmax(axis=1)[:, None] == backend.xp.arange(each.shape[1])
            lean = _scaled(each, vote * self.TIE_BREAK / len(self.weights), backend)
            total = total + is_chosen.astype(np.int32) * vote + lean
        return backend.xp.maximum(total, 1)


@dataclass(frozen=True, eq=False)
class Stack:
    """A logistic regression: a class's score is a bias plus each member's weighted log probability of it."""

    class_weights: Array  # (members, classes) int32, with _WEIGHT_BITS of fraction
    bias: Array  # (classes,) int32 multiples of SCORE_STEP

    @property
    def weights(self) -> Array:
        return np.asarray(self.class_weights.mean(axis=1) / (1 << _WEIGHT_BITS))

    def merge(self, evidence: Iterable[DeviceArray], backend: Backend) -> DeviceArray:
        logs = backend.constant(log_table)
        scores = backend.put(self.bias)
        for each, weights in zip(evidence, self.class_weights, strict=True):
            scores = scores + (
                logs.take(_scaled(each, LOG_LEVELS, backend)) * backend.put(weights) >> _WEIGHT_BITS
            )
        return softmax_evidence(scores, backend.constant(softmax_table), backend.xp)

    def arrays(self) -> dict[str, Array]:
        return {"class_weights": self.class_weights, "bias": self.bias}

    @classmethod
    def from_member(cls, member: Member, n_members: int, n_classes: int) -> Self:
        weights = member.array("class_weights", np.int32, (n_members, n_classes))
        bias = member.array("bias", np.int32, (n_classes,))
        if (
            max(np.abs(weights / (1 << _WEIGHT_BITS)).max(), np.abs(bias * SCORE_STEP).max())
            > _LARGEST_WEIGHT
        ):
            raise ValueError("a stacking weight is out of range")
        return cls(weights, bias)

    @classmethod
    def fit(cls, proba: Sequence[Array], truth: Array) -> Self:
        """From each member's (pixels, classes) probabilities, on pixels that none of them learnt from."""
        from scipy.optimize import minimize
        from scipy.special import log_softmax

        logs = np.stack([log_table()[np.rint(each * LOG_LEVELS).astype(int)] for each in proba]) * SCORE_STEP
        n_members, n_pixels, n_classes = logs.shape
        rows = np.arange(len(truth))

        def loss(flat: Array) -> tuple[float, Array]:
            weights = flat.reshape(-1, n_classes)[:-1]
            bias = flat[-n_classes:]
            log_proba = log_softmax(np.einsum("mpk,mk->pk", logs, weights) + bias, axis=1)
            slope = np.exp(log_proba)
            slope[rows, truth] -= 1
            strays = np.vstack([weights - weights.mean(axis=1, keepdims=True), bias])
            gradient = np.vstack([np.einsum("mpk,pk->mk", logs, slope), slope.sum(axis=0)]) / n_pixels
            value = _PENALTY / 2 * np.square(strays).sum() - log_proba[rows, truth].mean()
            return value, (gradient + _PENALTY * strays).ravel()

        start = np.append(np.full(n_members * n_classes, 1 / n_members), np.zeros(n_classes))
        bounds = [(-_LARGEST_WEIGHT, _LARGEST_WEIGHT)] * len(start)
        best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 200}).x
        weights = np.rint(best[:-n_classes].reshape(n_members, n_classes) * (1 << _WEIGHT_BITS))
        return cls(weights.astype(np.int32), np.rint(best[-n_classes:] / SCORE_STEP).astype(np.int32))


class Rescaled(Predictor):
    """A member that counts depth in coarser steps than the frames that it is given."""

    def __init__(self, inner: Predictor, ratio: float) -> None:
        super().__init__(inner.backend, inner.host_codes)
        self._inner = inner
        self._ratio = float(f"{ratio:.12g}")

    def evidence(self, grid: Grid) -> DeviceArray:
        xp = self.backend.xp
        steps = xp.minimum(xp.maximum(xp.rint(grid.depth * self._ratio), 1), FAR - 1)
        depth = (steps * has_reading(grid.depth)).astype(np.uint16)
        return self._inner.evidence(replace(grid, depth=depth, made_planes={}))


class Merged(Predictor):
    def __init__(self, members: list[Predictor], rule: Mean | Stack) -> None:
        super().__init__(members[0].backend, members[0].host_codes)
        self._members = members
        self._rule = rule

    def bytes_per_pixel(self, with_evidence: bool) -> int:
        return max(member.bytes_per_pixel(True) for member in self._members) + 24 * self.n_classes

    def evidence(self, grid: Grid) -> DeviceArray:
        return self._rule.merge((member.evidence(grid) for member in self._members), self.backend)
