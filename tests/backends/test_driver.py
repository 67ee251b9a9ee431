"""`CupyDriver`'s streams and memory. On the emulated card, a missing wait is a fault or gives wrong bytes."""

import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest

from gpuforest.backends.cuda import driver as driver_module
from gpuforest.backends.cuda import sources
from tests.needs import need

PIECES = [np.arange(size, dtype=np.uint16) + size for size in (50, 50, 50, 7, 90, 0, 50)]


@pytest.fixture
def driver(new_cuda):
    return new_cuda().driver


def finish_copies(driver, *turns):
    """Waits for the streams of uploads, idle or under way, and not for the kernels."""
    for slots in [*driver._idle_slots, *(each.gi_frame.f_locals["slots"] for each in turns)]:
        for slot in slots:
            slot._copy_stream.synchronize()


@pytest.mark.parametrize("copies_run_first", [False, True])
def test_each_kernel_sees_its_own_upload_however_the_streams_interleave(driver, copies_run_first):
    seen = []
    turns = driver.upload_in_turns(PIECES)
    for array in turns:
        if copies_run_first:
            finish_copies(driver, turns)
        seen.append(array + 0)
    assert [array.get().tolist() for array in seen] == [piece.tolist() for piece in PIECES]


def test_a_copy_need_not_wait_for_the_kernel_before_it(driver, card):
    list(driver.upload_in_turns(PIECES[:2]))
    card.reset_counts()
    turns = driver.upload_in_turns(PIECES[2:4])
    seen = next(turns) + 0
    second = next(turns)
    finish_copies(driver, turns)
    assert np.array_equal(second.get(driver.xp.cuda.Stream(non_blocking=True)), PIECES[3])
    assert not card.instructions
    assert np.array_equal(seen.get(), PIECES[2])
    assert card.instructions


def test_upload_buffers_are_kept_even_by_a_call_that_is_abandoned(driver):
    addresses = [array.data.ptr for array in driver.upload_in_turns(PIECES[:3])]
    turns = driver.upload_in_turns(PIECES[:3])
    seen = next(turns) + 0
    turns.close()
    others = [driver.xp.empty(100, np.uint8) for _ in range(2)]  # these would take buffers that were given up
    turns = driver.upload_in_turns([PIECES[0] + 1])
    assert next(turns).data.ptr == addresses[0]
    finish_copies(driver, turns)
    assert np.array_equal(seen.get(), PIECES[0])
    assert {array.data.ptr for array in others}.isdisjoint(addresses)


def test_two_uploads_at_once_do_not_share_buffers(driver):
    pairs = zip(driver.upload_in_turns(PIECES), driver.upload_in_turns(PIECES[::-1]), strict=True)
    for (first, second), piece, other in zip(pairs, PIECES, PIECES[::-1], strict=True):
        assert np.array_equal(first.get(), piece)
        assert np.array_equal(second.get(), other)


def test_a_lane_waits_once_for_a_piece(driver, card):
    lane = driver.new_lane()
    for piece in filter(len, PIECES):
        card.reset_counts()
        lane.start(lambda array: (array + 0, array[:3] + 0), (piece,))
        assert [result.tolist() for result in lane.finish()] == [piece.tolist(), piece[:3].tolist()]
        assert card.counts["waits"] == 1


@pytest.mark.parametrize(("users", "asked", "inside"), [(0, 5, 5), (90, 5, 5), (3, 5, 3), (3, None, 3)])
def test_a_memory_limit_bounds_the_pool_and_restores_the_users(driver, monkeypatch, users, asked, inside):
    """The sizes are in MiB, beyond one that is in use."""
    pool = driver.xp.cuda.MemoryPool()
    monkeypatch.setattr(driver.xp, "get_default_memory_pool", lambda: pool)
    _held = pool.malloc(1 << 20)
    pool.malloc(2 << 20)  # idle at once
    pool.set_limit(size=users and (users + 1) << 20)
    before = pool.get_limit()
    seen = []

    def fail():
        with driver.memory_limit(asked and asked << 20):
            seen.extend([pool.get_limit(), driver.free_bytes()])
            pool.malloc((inside + 1) << 20)

    with pytest.raises(MemoryError):
        fail()
    assert seen == [(inside + 1) << 20, inside << 20]
    assert pool.get_limit() == before


@pytest.mark.parametrize(
    ("integrated", "meminfo", "free"),
    [
        (True, "MemFree: 1 kB\nMemAvailable:  5 kB\n", 5120),
        (False, "MemAvailable: 5 kB", 1024),
        (True, None, 1024),
    ],
)
def test_a_card_that_shares_the_hosts_memory_may_use_the_page_cache(
    card, limit_card, new_cuda, monkeypatch, tmp_path, integrated, meminfo, free
):
    card.is_integrated = integrated
    driver = new_cuda().driver
    limit_card(1024)
    monkeypatch.setattr(driver_module, "_MEMINFO", tmp_path / "meminfo")
    if meminfo:
        (tmp_path / "meminfo").write_text(meminfo)
    assert driver.free_bytes() == free + driver.xp.get_default_memory_pool().free_bytes()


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
