"""Opening a saved model of any method."""

import os
from pathlib import Path

from gpuforest.backends import check_device
from gpuforest.backends.base import Backend
from gpuforest.ensembles.forest import RandomForest
from gpuforest.ensembles.model import Model
from gpuforest.ensembles.profile import Profile
from gpuforest.errors import InputError
from gpuforest.modelfile import damaged, read_members

METHODS = {method.method: method for method in (RandomForest,)}


def load(path: str | os.PathLike[str], device: str | Backend = "auto", threads: int | None = None) -> Model:
    """Read a model, checking its checksum and every index that a kernel will follow."""
    check_device(device, threads)
    path = Path(path)
    members = read_members(path)
    if len(members) == 2 and str(members[1].type) not in METHODS:
        raise InputError(
            f"{path} holds a {members[1].type!r} model, which this gpuforest does not know; upgrade it"
        )
    try:
        profile, member = members
        return METHODS[member.type]._from_member(Profile.from_member(profile), member, device, threads)
    except (ValueError, TypeError, KeyError) as error:
        raise damaged(path, error) from error
