"""The model that comes with gpuforest. `scripts/build_people_model.py` makes it."""

from pathlib import Path

from gpuforest.backends.base import Backend
from gpuforest.body.tracking.votes import OffsetVotes
from gpuforest.models.loading import load
from gpuforest.models.model import Model

PACKAGED_FILE = Path(__file__).with_name("people.gpuforest")


def packaged_model(device: str | Backend = "auto", threads: int | None = None) -> Model:
    """Its classes are "background" and "person", and it has offset votes."""
    return load(PACKAGED_FILE, device, threads, kind=Model)


def votes_of(model: Model) -> OffsetVotes:
    """The model's own votes, or else the packaged model's."""
    votes = model.additions.get("votes") or packaged_model(model.backend).additions["votes"]
    assert isinstance(votes, OffsetVotes)
    return votes
