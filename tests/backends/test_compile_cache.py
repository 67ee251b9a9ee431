"""Whatever is wrong with the cache of compiled code, a function is compiled again and gives its answer."""

import logging
import random
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numba
import pytest

import gpuforest
from gpuforest.backends.cpu import compiling
from gpuforest.core.files import try_lock
from tests.disk import full_disk


@pytest.fixture(params=[compiling.kernel, compiling.cached_njit()], ids=["kernel", "njit"])
def run(request, tmp_path, monkeypatch):
    """Compiles a function as a new process would, and says whether the cache had it."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    compiling._say_that_nothing_is_kept.cache_clear()

    def compile_and_call():
        def scaled(x):
            return 12345 * x

        compiled = request.param(scaled)
        assert compiled(2) == 24690
        return bool(compiled.stats.cache_hits)

    return compile_and_call


def test_damaged_code_is_compiled_again_and_then_kept(run, tmp_path):
    assert [run(), run()] == [False, True]
    (file,) = tmp_path.glob("*/*.nbc")
    whole = file.read_bytes()
    place = random.Random(0).randrange(len(whole))
    for damaged in (b"", whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]):
        file.write_bytes(damaged)
        assert [run(), run()] == [False, True]


def test_a_full_cache(run, tmp_path):
    with full_disk(100):
        assert not run()
    assert [path.suffix for path in tmp_path.glob("*/*")] == [".lock"]


def test_no_folder_that_can_be_written(run, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "file" / "cache"))
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    with caplog.at_level(logging.INFO, "gpuforest"):
        assert [run(), run()] == [False, False]
    assert caplog.text.count("set NUMBA_CACHE_DIR") == 1


def test_nothing_uses_numbas_own_cache():
    sources = Path(gpuforest.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if "cache=True" in path.read_text(encoding="utf-8")] == []


def test_a_process_waits_for_another_that_is_compiling_the_same_kernel(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    compiled = compiling.kernel(lambda x: 2 * x)
    assert compiling.is_missing(compiled)
    with ThreadPoolExecutor(1) as pool:
        with open(f"{compiled._cache.stem}.lock", "wb") as lock:
            assert try_lock(lock)
            answer = pool.submit(compiled, 21)
            assert not wait([answer], 1).done
            assert not compiled.stats.cache_misses
        assert answer.result() == 42
    assert not compiling.is_missing(compiled)
