"""Every setting that a method can take, declared once. A name means the same in every method.

The estimators' keywords, their `help()` and the flags of `gpuforest train` are all made from `Settings`,
and a test holds the manual's table to it. The command reads this at start, so it imports no NumPy.
"""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from functools import partial
from types import NoneType
from typing import Any, get_args

from gpuforest.core import checks
from gpuforest.core.errors import InputError
from gpuforest.core.families import DEPTH_ONLY, check_families, is_pretrained
from gpuforest.core.limits import MAX_CANDIDATES, MAX_TREE_DEPTH, MAX_TREES

_BODY_BOOSTING = {
    "method": "gradient-boosting",
    "patience": 80,
    "max_depth": 13,
    "max_offset": 1.0,
}
#: What `--preset` starts from. The method is a forest unless one is named.
PRESETS: dict[str, dict[str, Any]] = {
    "kinect": {
        "n_estimators": 3,
        "max_depth": 20,
        "frames_per_tree": 300_000,
        "pixels": 2000,
        "n_candidates": 2000,
        "n_bins": 52,
        "features": DEPTH_ONLY,
        "refine": False,
    },
    "bodies": _BODY_BOOSTING | {"n_estimators": 80, "pixels": 200, "subsample": 0.12, "balanced": True},
    "rooms": _BODY_BOOSTING | {"n_estimators": 40, "pixels": 1500, "subsample": 0.05},
}


@dataclass(frozen=True)
class Values:
    """What a setting may be."""

    check: Callable[[str, Any], Any]  # from the name and a value, gives the value as a plain Python one
    typed_as: type  # on the command line
    example: str | None  # follows the flag in `--help`


@dataclass(frozen=True)
class Declaration:
    group: str  # methods take whole groups, or single settings by name
    flag: str | None  # None if it is only for Python
    values: Values
    help: str


def _whole(low: int, high: int) -> Values:
    return Values(partial(checks.whole_number, low=low, high=high), int, "N")


def _number(low: float, high: float) -> Values:
    return Values(partial(checks.number, low=low, high=high), float, "X")


def _one_of(*choices: str) -> Values:
    return Values(partial(checks.choice, choices=choices), str, "|".join(choices))


def _check_bins(name: str, value: Any) -> int:
    if checks.whole_number(name, value, 4, 128) % 4:
        raise InputError(f"`{name}` is {value}; it must be a multiple of 4")
    return int(value)


def _check_source(name: str, value: Any) -> str:
    if not (isinstance(value, str | os.PathLike) and str(value).strip()):
        raise InputError(f"`{name}` is {value!r}; give a network's name on the hub, or a folder")
    return str(value)


_BINS = Values(_check_bins, int, "N")
_LENGTH = Values(checks.length_m, str, "5mm")
_FAMILIES = Values(check_families, str, "depth,shape")
_SOURCE = Values(_check_source, str, "NAME|FOLDER")
_SWITCH = Values(checks.switch, bool, None)


def _setting(default: Any, group: str, flag: str | None, values: Values, help: str) -> Any:
    return field(default=default, metadata={"declaration": Declaration(group, flag, values, help)})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Checked values, with lengths in metres. None means no limit, or a value chosen from the data."""

    n_estimators: int | None = _setting(
        None, "trees", "--trees", _whole(1, MAX_TREES), "The number of trees, or the most rounds of boosting."
    )
    max_depth: int | None = _setting(
        20, "trees", "--max-depth", _whole(1, MAX_TREE_DEPTH), "The most levels of splits in a tree."
    )
    features: tuple[str, ...] | None = _setting(
        None,
        "all",
        "--features",
        _FAMILIES,
        "What the trees see: depth, shape, colour, infrared, dinov2. By default depth,shape, or colour for "
        "pictures.",
    )
    backbone: str | None = _setting(
        None, "all", "--backbone", _SOURCE, "The network of dinov2: its name on the hub, or a folder."
    )
    refine: bool = _setting(
        True, "classes", "--refine", _SWITCH, "Smooth the probabilities within surfaces when labelling."
    )
    pixels: int | None = _setting(
        None, "all", "--pixels", _whole(1, 2**26), "How many pixels to sample from each frame."
    )
    random_state: int = _setting(
        0, "all", "--seed", _whole(0, 2**64 - 1), "The seed. The same seed gives the same model."
    )
    balanced: bool | None = _setting(
        None, "classes", "--balanced", _SWITCH, "Sample about as many pixels of each class."
    )
    n_candidates: int | None = _setting(
        None, "trees", "--candidates", _whole(1, MAX_CANDIDATES), "How many features each node tries."
    )
    pool_size: int | None = _setting(
        None, "trees", "--pool-size", _whole(1, MAX_CANDIDATES), "Draw this many features once, for all use."
    )
    n_bins: int = _setting(
        32, "trees", "--bins", _BINS, "One more than the number of thresholds tried for a feature."
    )
    screening: bool = _setting(
        True, "trees", "--screening", _SWITCH, "Weed candidates out on a few samples before trying more."
    )
    criterion: str = _setting(
        "entropy", "forest", "--criterion", _one_of("entropy", "gini"), "The impurity that a split lowers."
    )
    min_samples_leaf: int = _setting(
        1, "trees", "--min-leaf", _whole(1, 2**24), "The fewest samples in a leaf, counting repeats."
    )
    max_leaf_nodes: int | None = _setting(
        None, "trees", "--max-leaves", _whole(2, 2**30), "The most leaves in a tree."
    )
    bootstrap: str = _setting(
        "auto",
        "forest",
        "--bootstrap",
        _one_of("auto", "frames", "pixels", "none"),
        "What each tree resamples. With auto it is recordings or frames if there are ten, or else pixels.",
    )
    frames_per_tree: int | None = _setting(
        None,
        "forest",
        "--frames-per-tree",
        _whole(1, 2**31),
        "Give each tree its own subset of this many frames, in place of a bootstrap.",
    )
    smoothing: float = _setting(
        1.0,
        "forest",
        "--smoothing",
        _number(0, 1e6),
        "How many samples' worth of its parent's probabilities a node starts with.",
    )
    learning_rate: float = _setting(
        0.3, "boosting", "--learning-rate", _number(1e-4, 2), "What each boosted tree is multiplied by."
    )
    l2_regularization: float = _setting(
        5.0, "softmax", "--l2", _number(0, 1e9), "How strongly a boosted node is drawn towards its parent."
    )
    subsample: float | None = _setting(
        None, "boosting", "--subsample", _number(1e-3, 1), "The share of samples that picks a round's splits."
    )
    validation_fraction: float | None = _setting(
        None,
        "classes",
        "--validation",
        _number(0, 0.5),
        "The share of frames to hold out, to score the model and stop boosting early. Zero does neither.",
    )
    patience: int = _setting(
        10, "early stopping", "--patience", _whole(1, MAX_TREES), "Rounds to wait for a lower held-out loss."
    )
    first_depth: int = _setting(
        9, "cascade", "--first-depth", _whole(1, MAX_TREE_DEPTH), "The depth of a cascade's first stage."
    )
    tolerance: float = _setting(
        0.005,
        "cascade",
        "--tolerance",
        _number(0, 0.5),
        "The mean class accuracy that a cascade's first stage may cost, on held-out frames.",
    )
    n_neighbours: int = _setting(
        9, "knn", "--neighbours", _whole(1, 1000), "How many of the nearest samples vote."
    )
    leaves: str = _setting(
        "constant",
        "regression",
        None,
        _one_of("constant", "linear"),
        "With linear, a stump fits a line to its own response on each side.",
    )
    min_offset: float | None = _setting(
        None, "all", "--min-offset", _LENGTH, "The shortest distance from a pixel to its probes."
    )
    max_offset: float | None = _setting(
        None, "all", "--max-offset", _LENGTH, "The longest distance from a pixel to its probes."
    )
    resolution: float = _setting(
        0.001, "all", "--resolution", _LENGTH, "The step to which depth is rounded. 65,534 steps fit."
    )

    def __post_init__(self) -> None:
        given = dict(vars(self))
        for each in fields(self):
            value = given[each.name]
            if value is not None or NoneType not in get_args(each.type):
                object.__setattr__(self, each.name, DECLARATIONS[each.name].values.check(each.name, value))
        for low, high in (("min_offset", "max_offset"), ("n_candidates", "pool_size")):
            if (getattr(self, low) or 0) > (getattr(self, high) or float("inf")):
                raise InputError(f"`{low}` ({given[low]}) is above `{high}` ({given[high]})")
        if self.backbone and not any(map(is_pretrained, self.features or ())):
            raise InputError("`backbone` is for a pretrained family; add dinov2 to `features`")

    def to_dict(self, names: Iterable[str]) -> dict[str, Any]:
        """With no `backbone` unless one was given, as few models have any use for it."""
        return {name: getattr(self, name) for name in names if name != "backbone" or self.backbone}


DECLARATIONS: dict[str, Declaration] = {each.name: each.metadata["declaration"] for each in fields(Settings)}


def in_groups(*groups: str) -> tuple[str, ...]:
    """The names of the settings in these groups."""
    return tuple(name for name, declared in DECLARATIONS.items() if declared.group in groups)
