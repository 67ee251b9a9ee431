"""The check for each setting that any method takes. A name means the same in every method."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gpuforest import checks
from gpuforest.backends.layout import MAX_TREE_DEPTH, MAX_TREES
from gpuforest.backends.samples import Gain
from gpuforest.errors import InputError

CRITERIA = {"entropy": Gain.ENTROPY, "gini": Gain.GINI}
MAX_CANDIDATES = 1 << 14
PRESETS: dict[str, dict[str, Any]] = {
    "kinect": {
        "n_estimators": 3,
        "max_depth": 20,
        "frames_per_tree": 300_000,
        "pixels": 2000,
        "n_candidates": 2000,
        "n_bins": 52,
    }
}

Check = Callable[[str, Any], Any]


def _whole(low: int, high: int) -> Check:
    return partial(checks.whole_number, low=low, high=high)


def _number(low: float, high: float) -> Check:
    return partial(checks.number, low=low, high=high)


def _one_of(*choices: str) -> Check:
    return partial(checks.choice, choices=choices)


def _bins(name: str, value: Any) -> int:
    if checks.whole_number(name, value, 4, 128) % 4:
        raise InputError(f"{name} is {value}; it must be a multiple of 4")
    return int(value)


_CHECKS: dict[str, Check] = {
    "n_estimators": _whole(1, MAX_TREES),
    "max_depth": _whole(1, MAX_TREE_DEPTH),
    "pixels": _whole(1, 2**26),
    "frames_per_tree": _whole(1, 2**31),
    "n_candidates": _whole(1, MAX_CANDIDATES),
    "pool_size": _whole(1, MAX_CANDIDATES),
    "n_bins": _bins,
    "screening": checks.switch,
    "min_samples_leaf": _whole(1, 2**24),
    "max_leaf_nodes": _whole(2, 2**30),
    "min_offset": checks.length_m,
    "max_offset": checks.length_m,
    "resolution": checks.length_m,
    "random_state": _whole(0, 2**64 - 1),
    "balanced": checks.switch,
    "criterion": _one_of(*CRITERIA),
    "bootstrap": _one_of("auto", "frames", "pixels", "none"),
    "smoothing": _number(0, 1e6),
    "learning_rate": _number(1e-4, 2),
    "l2_regularization": _number(0, 1e9),
    "subsample": _number(1e-3, 1),
    "validation_fraction": _number(0, 0.5),
    "patience": _whole(1, MAX_TREES),
    "leaves": _one_of("constant", "linear"),
    "n_neighbours": _whole(1, 1000),
    "first_depth": _whole(1, MAX_TREE_DEPTH),
    "tolerance": _number(0, 0.5),
}
# None means no limit, or a value that is chosen from the data.
_MAY_BE_NONE = {
    "n_estimators", "max_depth", "pixels", "n_candidates", "pool_size", "max_leaf_nodes", "min_offset",
    "max_offset", "subsample", "frames_per_tree", "validation_fraction", "balanced",
}  # fmt: skip


def check_settings(given: dict[str, Any]) -> dict[str, Any]:
    """The same settings as plain Python values, with lengths in metres."""
    settings = {
        name: None if value is None and name in _MAY_BE_NONE else _CHECKS[name](name, value)
        for name, value in given.items()
    }
    if (settings.get("min_offset") or 0) > (settings.get("max_offset") or float("inf")):
        raise InputError(f"min_offset ({given['min_offset']}) is above max_offset ({given['max_offset']})")
    if (settings.get("n_candidates") or 0) > (settings.get("pool_size") or MAX_CANDIDATES):
        raise InputError(f"n_candidates ({given['n_candidates']}) is above pool_size ({given['pool_size']})")
    return settings
