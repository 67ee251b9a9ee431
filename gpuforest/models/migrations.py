"""What makes the members of an older model file those of the next version."""

from dataclasses import replace

from gpuforest.core.container import Member, Upgrades
from gpuforest.core.families import DEPTH_ONLY, check_families, numbered_planes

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
    """Its planes followed from its families."""
    upgraded = []
    for member in members:
        facts = member.facts
        if member.type == "profile":
            facts = facts | {"planes": numbered_planes(check_families("features", facts["features"]))}
        upgraded.append(replace(member, facts=facts, members=_from_version_2(member.members)))
    return tuple(upgraded)


UPGRADES: Upgrades = {1: _from_version_1, 2: _from_version_2}
