"""`CupyDriver`'s own logic, against a fake CuPy, and the same promises from the tests' `HostDriver`."""

import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest

from gpuforest.backends.cuda import driver as driver_module
from gpuforest.backends.cuda import sources
from gpuforest.backends.cuda.driver import CupyDriver
from tests.hostcuda.driver import HostDriver
from tests.hostcuda.fake_cupy import FakeCupy
from tests.hostcuda.needs import need

PIECES = [np.arange(size, dtype=np.uint16) + size for size in (50, 50, 50, 7, 90, 0, 50)]


@pytest.fixture
def cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", FakeCupy())
    return sys.modules["cupy"]


@pytest.mark.parametrize("copies_run_first", [False, True])
def test_each_kernel_sees_its_own_upload_however_the_streams_interleave(cupy, copies_run_first):
    driver = CupyDriver()
    seen = []
    for array in driver.upload_in_turns(PIECES):
        for stream in cupy.streams[1:] if copies_run_first else ():
            stream.synchronize()
        seen.append(cupy.launch_copy(array))
    assert [array.get().tolist() for array in seen] == [piece.tolist() for piece in PIECES]


def test_a_copy_need_not_wait_for_the_kernel_before_it(cupy):
    uploads = CupyDriver().upload_in_turns
    list(uploads(PIECES[:2]))
    turns = uploads(PIECES[2:4])
    seen = cupy.launch_copy(next(turns))
    second = next(turns)
    for stream in cupy.streams[1:]:
        assert stream.non_blocking
        stream.synchronize()
    assert np.array_equal(second.memory, PIECES[3])
    assert not seen.memory.any()


def test_upload_buffers_are_kept_even_by_a_call_that_is_abandoned(cupy):
    driver = CupyDriver()
    list(driver.upload_in_turns(PIECES[:3]))
    turns = driver.upload_in_turns(PIECES[:3])
    seen = cupy.launch_copy(next(turns))
    turns.close()
    for _ in driver.upload_in_turns([PIECES[0] + 1]):
        cupy.streams[1].synchronize()
    assert np.array_equal(seen.get(), PIECES[0])
    assert cupy.n_allocations == 2


def test_two_uploads_at_once_do_not_share_buffers(cupy):
    driver = CupyDriver()
    pairs = zip(driver.upload_in_turns(PIECES), driver.upload_in_turns(PIECES[::-1]), strict=True)
    for (first, second), piece, other in zip(pairs, PIECES, PIECES[::-1], strict=True):
        assert np.array_equal(first.get(), piece)
        assert np.array_equal(second.get(), other)


def test_a_lane_waits_once_for_a_piece(cupy):
    lane = CupyDriver().new_lane()
    for piece in PIECES:
        lane.start(lambda array: (cupy.launch_copy(array), cupy.launch_copy(array[:3])), (piece,))
        assert [result.tolist() for result in lane.finish()] == [piece.tolist(), piece[:3].tolist()]
    assert cupy.n_waits == len(PIECES)


@pytest.mark.parametrize(
    ("users", "asked", "inside"), [(0, 500, 600), (9000, 500, 600), (300, 500, 300), (300, None, 300)]
)
def test_a_memory_limit_bounds_the_pool_and_then_restores_the_users(cupy, users, asked, inside):
    driver = CupyDriver()
    vars(cupy.pool).update(limit=users, used=100, idle=150)
    seen = []

    def fail():
        with driver.memory_limit(asked):
            seen.extend([cupy.pool.limit, driver.free_bytes()])
            raise MemoryError

    with pytest.raises(MemoryError):
        fail()
    assert seen == [inside, inside - 100]
    assert cupy.pool.limit == users


@pytest.mark.parametrize(
    ("integrated", "meminfo", "free"),
    [
        (True, "MemFree: 1 kB\nMemAvailable:  5 kB\n", 5120),
        (False, "MemAvailable: 5 kB", 1024),
        (True, None, 1024),
    ],
)
def test_a_card_that_shares_the_hosts_memory_may_use_the_page_cache(
    monkeypatch, tmp_path, integrated, meminfo, free
):
    monkeypatch.setitem(sys.modules, "cupy", FakeCupy(integrated, free_bytes=1024))
    monkeypatch.setattr(driver_module, "_MEMINFO", tmp_path / "meminfo")
    if meminfo:
        (tmp_path / "meminfo").write_text(meminfo)
    assert CupyDriver().free_bytes() == free


def test_the_host_stand_in_counts_and_poisons_its_upload_buffers():
    driver = HostDriver(None)
    with driver.memory_limit(300):
        given_up = []
        for array, piece in zip(driver.upload_in_turns(PIECES[:4]), PIECES[:4], strict=True):
            assert np.array_equal(array.memory, piece)
            assert all((old.memory == 0xA5A5).all() for old in given_up)
            given_up = [array]
        assert (driver.used, driver.counts["bytes_up"]) == (200, 314)
        with pytest.raises(MemoryError):
            driver.xp.empty((101,), np.uint8)
        del array, given_up
    assert driver.free_bytes() == 1 << 30


def import_with(tmp_path, **settings):
    """Import the real CuPy in a process whose home cannot be made, and store a kernel."""
    need(importlib.util.find_spec("cupy"), "CuPy is not installed")
    (tmp_path / "file").touch()
    (tmp_path / "temporary").mkdir()
    environment = {name: value for name, value in os.environ.items() if name != "CUPY_CACHE_DIR"}
    environment |= {"HOME": str(tmp_path / "file" / "home"), "TMPDIR": str(tmp_path / "temporary")}
    script = (
        "from gpuforest.backends.cupy_import import import_cupy\n"
        "cache = import_cupy().cuda.compiler._kernel_cache_backend\n"
        "cache.save('kernel', b'binary', '')\n"
        "print(cache.load('kernel'))"
    )
    return subprocess.run(
        [sys.executable, "-c", script], env=environment | settings, capture_output=True, text=True
    )


def test_cupy_works_with_no_writable_home_and_leaves_nothing(tmp_path):
    done = import_with(tmp_path)
    assert done.stdout == "b'binary'\n", done.stderr
    assert not list((tmp_path / "temporary").iterdir())


def test_a_cache_folder_that_cannot_be_made_is_a_reason_to_fall_back(tmp_path):
    reason = import_with(tmp_path, CUPY_CACHE_DIR=str(tmp_path / "file" / "cache")).stderr.splitlines()[-1]
    assert "DeviceError" in reason
    assert "set CUPY_CACHE_DIR" in reason


def test_any_locale_can_write_a_kernels_source(monkeypatch, tmp_path):
    assert all(sources.kernel_source(name).isascii() for name in sources.kernel_names())
    (tmp_path / "kernel.cu").write_text('// 8 × 4\n#include "header.cuh"', encoding="utf-8")
    (tmp_path / "header.cuh").write_text("// a − b", encoding="utf-8")
    monkeypatch.setattr(sources, "KERNEL_FOLDER", tmp_path)
    assert sources.kernel_source("kernel") == "// 8 \\xd7 4\n// a \\u2212 b"
