from contextlib import contextmanager

import pytest


@contextmanager
def full_disk(room_bytes):
    """No file grows past this size. As on a full disk, a write takes what fits, and the next one fails."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
