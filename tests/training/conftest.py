import pytest

from gpuforest.backends.base import Backend
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.training import shards


@pytest.fixture
def small_parts(monkeypatch):
    """Trees of a few thousand samples are grown in shards, as those of millions are."""
    for kind in (Backend, CudaBackend):
        monkeypatch.setattr(kind, "shard_samples", 1000)
    monkeypatch.setattr(shards, "_SUBTREES_IN_A_SHARD", 2)
