"""Memory is judged by the container's and the process's limits, with no flag."""

import mmap
import resource
import subprocess
import sys

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.core import memory, parallel
from gpuforest.data.store.spool import MemorySpool
from tests.backends.cases import file_bytes

MB = 10**6


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Writes a made-up /proc and /sys."""
    monkeypatch.setattr(memory, "_ROOT", tmp_path)

    def write(groups, files):
        for name, content in {"../../../proc/self/cgroup": groups, **files}.items():
            path = (tmp_path / "sys/fs/cgroup" / name).resolve()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{content}\n")

    return write


@pytest.mark.parametrize(
    ("groups", "files", "room"),
    [
        ("0::/", {"memory.max": 900, "memory.stat": "anon 100\nfile 700\nshmem 50\nanon_thp 60"}, 750),
        ("0::/", {"memory.max": "max", "memory.high": "max"}, None),
        ("0::/job/step", {"job/memory.max": 500, "job/step/memory.max": "max"}, 500),
        ("0::/job", {"job/memory.max": 500, "job/memory.high": 400}, 400),
        ("5:cpu:/\n4:memory:/docker/a\n0::/", {"memory/memory.limit_in_bytes": 800}, 800),
        (
            "4:cpu,memory:/a",
            {"memory/a/memory.limit_in_bytes": 80, "memory/a/memory.stat": "total_rss 9"},
            71,
        ),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 9223372036854771712}, None),
    ],
)
def test_control_groups_of_both_versions(system, groups, files, room):
    system(groups, files)
    assert memory.room_under_limits() == room


def test_a_spool_moves_to_a_file_when_it_foresees_too_much(system):
    system("0::/", {"memory.max": 3 * MB})
    spool = MemorySpool(np.uint16, 1000)
    pieces = np.arange(1000 * 1000).astype(np.uint16).reshape(1000, -1)
    for piece in pieces:
        spool.append(piece)
    values = spool.finish()
    assert isinstance(values.base.obj, mmap.mmap)
    assert np.array_equal(values, pieces.ravel())


def test_a_containers_limit_changes_no_model_and_refuses_what_would_be_killed(system, shapes):
    model = gf.RandomForest(2, 8, pixels=2000, device="cpu")
    expected = file_bytes(model.fit(shapes))
    system("0::/", {"memory.max": 135 * MB})
    assert file_bytes(model.fit(shapes)) == expected
    assert model.backend.batch_bytes < 30 * MB
    system("0::/", {"memory.max": 100 * MB})
    with pytest.raises(gf.InputError, match=r"needs about \d+ MB more memory than the limit"):
        model.fit(shapes)


def test_a_cap_leaves_few_threads_on_many_cores(monkeypatch):
    monkeypatch.setattr(parallel, "_cores", lambda: 64)
    monkeypatch.setattr(resource, "getrlimit", lambda _: (2048 * MB, 2048 * MB))
    assert parallel.usable_cores() == 3


_UNDER_A_CAP = """
import resource, numpy as np, gpuforest as gf
from gpuforest.core import memory
depth = np.broadcast_to(np.arange(1000, 1640, dtype=np.uint16), (150, 480, 640))
data = gf.Dataset.from_arrays(depth, np.broadcast_to(depth[0] > 1300, depth.shape), 525)
model = gf.RandomForest(1, 3, features="depth", refine=False, validation_fraction=0, device="cpu", threads=1)
model.fit(data[:2])
cap = 1024 * memory._sum_of("VmSize", memory.Path("/proc/self/status")) + 300 * 10**6
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
print(model.fit(data).describe()["training_frames"])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says how many addresses are in use")
def test_frames_may_take_half_of_what_a_cap_on_addresses_leaves():
    done = subprocess.run([sys.executable, "-c", _UNDER_A_CAP], capture_output=True, text=True, check=False)
    assert done.stdout.split() == ["150"], done.stderr
