"""Keeping a dataset's own test and validation folders out of training."""

import logging
from collections.abc import Sequence
from typing import Any

from gpuforest.core.arrays import Array
from gpuforest.data.dataset import Dataset, require_dataset

_TRAINING = {"train", "training", "learn"}
_HELD_OUT = {"test", "testing", "val", "valid", "validation"}
_SPLITS = _TRAINING | _HELD_OUT

_log = logging.getLogger(__name__)


def _split_of(name: str) -> str:
    """The outermost folder that is named as a split, as a recording inside one may be called "test"."""
    return next((each for each in name.split("/")[:-1] if each.lower() in _SPLITS), "")


def training_split(
    data: Dataset, weights: Sequence[Any] | Array | None = None
) -> tuple[Dataset, Sequence[Any] | Array | None]:
    """The frames that may be learnt from, and those of the frames' `weights` that are theirs."""
    require_dataset(data)
    if data.is_chosen:
        return data, weights
    splits = [*map(_split_of, data.names)]
    held_out = sorted(each for each in set(splits) if each.lower() in _HELD_OUT)
    if not held_out or _TRAINING.isdisjoint(map(str.lower, splits)):
        return data, weights
    numbers = [i for i, split in enumerate(splits) if split not in held_out]
    _log.info(
        f"Learning from {len(numbers):,} of the {len(data):,} frames of {data.origin}, "
        f"and keeping those in {' and '.join(f'{each}/' for each in held_out)} for scoring"
    )
    if weights is not None and len(weights) == len(data):
        weights = [weights[i] for i in numbers]
    return data[numbers], weights
