import pytest

from gpuforest.runs import budget


@pytest.fixture
def small_parts(monkeypatch):
    """Trees of a few thousand samples are grown in parts, as those of millions are."""
    monkeypatch.setattr(budget, "_PART_SAMPLES", 1000)
