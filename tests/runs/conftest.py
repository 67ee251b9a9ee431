import pytest

from gpuforest.backends.base import Backend
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.runs import parts


@pytest.fixture
def small_parts(monkeypatch):
    """Trees of a few thousand samples are grown in parts, as those of millions are."""
    for kind in (Backend, CudaBackend):
        monkeypatch.setattr(kind, "part_samples", 1000)
    monkeypatch.setattr(parts, "_SUBTREES_IN_A_PART", 2)
