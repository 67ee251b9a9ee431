"""Opening a saved model of any method, and of any older format."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, overload

from gpuforest.backends import check_device
from gpuforest.backends.base import Backend
from gpuforest.core.container import MALFORMED, Member, Upgrades, damaged, read_members
from gpuforest.core.errors import InputError
from gpuforest.core.families import DEPTH_ONLY, check_families, numbered_planes
from gpuforest.features.backbones import located
from gpuforest.models.estimator import Estimator
from gpuforest.models.model import Model

_REGRESSORS = "bagged-regression", "l2-boosting"


def _from_version_1(members: tuple[Member, ...]) -> tuple[Member, ...]:
    """Its models saw depth alone, and were not refined."""
    upgraded = []
    for member in members:
        facts = member.facts
        if member.type == "profile":
            facts = facts | {"features": DEPTH_ONLY, "thickness": 0}
        elif "settings" in facts:
            added = {"features": DEPTH_ONLY} | ({} if member.type in _REGRESSORS else {"refine": False})
            facts = facts | {"settings": facts["settings"] | added}
        upgraded.append(replace(member, facts=facts, members=_from_version_1(member.members)))
    return tuple(upgraded)


def _from_version_2(members: tuple[Member, ...]) -> tuple[Member, ...]:
    """Its planes followed from its families, and a forest had a score of its trees alone."""
    upgraded = []
    for member in members:
        facts = member.facts
        if member.type == "profile":
            facts = facts | {"planes": numbered_planes(check_families("features", facts["features"]))}
        if "out_of_bag" in member.arrays and member.arrays["out_of_bag"].any():
            n_frames = member.members[0].facts["record"]["out_of_bag_frames"]
            facts = facts | {"score": {"by": "unrefined", "frames": n_frames}}
            member = replace(member, arrays={"confusion": member.arrays["out_of_bag"]})
        upgraded.append(replace(member, facts=facts, members=_from_version_2(member.members)))
    return tuple(upgraded)


UPGRADES: Upgrades = {1: _from_version_1, 2: _from_version_2}


def _with_backbone(members: tuple[Member, ...], source: str | os.PathLike[str]) -> tuple[Member, ...]:
    moved = []
    for member in members:
        facts = member.facts
        if member.type == "reduction" and facts["backbone"]:
            facts = facts | {"backbone": facts["backbone"] | {"source": located(source), "revision": ""}}
        moved.append(replace(member, facts=facts, members=_with_backbone(member.members, source)))
    return tuple(moved)


Source = str | os.PathLike[str] | None
Kind = TypeVar("Kind", bound=Estimator)


@overload
def load(
    path: str | os.PathLike[str],
    device: str | Backend = ...,
    threads: int | None = ...,
    *,
    backbone: Source = ...,
) -> Model | Any: ...
@overload
def load(
    path: str | os.PathLike[str],
    device: str | Backend = ...,
    threads: int | None = ...,
    *,
    kind: type[Kind],
    backbone: Source = ...,
) -> Kind: ...
def load(
    path: str | os.PathLike[str],
    device: str | Backend = "auto",
    threads: int | None = None,
    *,
    kind: type[Estimator] = Estimator,
    backbone: Source = None,
) -> Any:
    """Read a model or a regressor, checking its checksum and every index that a kernel will follow.

    Args:
        path: A file that `save` or the command wrote.
        device: Where the model is to run: "auto", "cuda", "cpu" or "numpy".
        threads: By default, one for each core.
        kind: The class that it must be, such as `RandomForest`. Type checkers then know its methods too.
        backbone: Where a pretrained family's weights are now, if not where they were in training.
    """
    check_device(device, threads)
    path = Path(path)
    if str(path) == "people" and not path.is_file():
        raise InputError(
            "people is the packaged tracker, which only `gpuforest track` and `gpuforest evaluate` run. It "
            "cannot be exported, but `track` writes JSON, CSV and BVH, and sends OSC and ROS 2 messages. "
            "Give the file of a model that you trained"
        )
    members = read_members(path, upgrades=UPGRADES)
    try:
        model = Estimator.restore(_with_backbone(members, backbone) if backbone else members, device, threads)
    except NotImplementedError as error:
        message = f"{path} holds {error}, which this gpuforest does not know; upgrade it"
        raise InputError(message) from None
    except MALFORMED as error:
        raise damaged(path, error) from error
    if kind is Model and not isinstance(model, Model):
        raise InputError(f"{path} predicts numbers, not classes; use it from Python, with gpuforest.load")
    if not isinstance(model, kind):
        raise InputError(f"{path} holds a {type(model).__name__}, and not a {kind.__name__}")
    return model
