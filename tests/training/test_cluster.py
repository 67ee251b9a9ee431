"""A real scheduler and worker processes, on 127.0.0.1."""

import importlib
import os
import pickle
import signal
import time
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pytest

import gpuforest as gf
from gpuforest import backends
from gpuforest.body import writing
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from gpuforest.training import cluster, workers
from gpuforest.training.checkpoint import Checkpoint
from gpuforest.training.training_set import TrainingSet
from gpuforest.training.workers import Task
from tests.backends.cases import file_bytes

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
PATIENCE_S = 120


class LocalCluster(distributed.LocalCluster):
    def _update_worker_status(self, op, msg):
        """Dask may report the loss of a worker that its cluster does not list, and then fails on closing."""
        if op != "remove" or msg in self.scheduler_info["workers"]:
            super()._update_worker_status(op, msg)


@contextmanager
def local_client(n_workers, threads_per_worker=1, steals=False, **settings):
    """Idle workers steal tasks only by luck, so a test that counts tasks must not let them."""
    with (
        dask.config.set({"distributed.scheduler.work-stealing": steals}),
        LocalCluster(
            n_workers=n_workers, threads_per_worker=threads_per_worker, **LOOPBACK, **settings
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    """No test adds or removes its workers. Dask does both in the background, and so during the next test."""
    with local_client(2) as client:
        yield client


@contextmanager
def tasks_done(client, name):
    """Afterwards it counts how many tasks of this name each worker did."""
    n_done = Counter()
    with distributed.get_task_stream(client) as stream:
        yield n_done
    n_done.update(
        task["worker"] for task in stream.data if task["key"].startswith(name) and task["status"] == "OK"
    )


def test_the_coordinator_opens_no_card(client, command, shapes_folder, tmp_path, monkeypatch):
    opened, open_backend = [], backends.open_backend
    monkeypatch.setattr(backends, "open_backend", lambda *args: opened.append(args[0]) or open_backend(*args))
    flags = "--trees", 1, "--scheduler", client.scheduler.address
    assert command("train", shapes_folder, "-o", tmp_path / "m", *flags).code == 0
    assert set(opened) - {"numpy"} == {"cpu"}

    model = gf.RandomForest(1).fit(gf.open_dataset(shapes_folder), client=client, store=tmp_path / "s")
    assert set(opened) - {"numpy"} == {"cpu"}
    assert model.backend
    assert "cuda" in opened  # it labels on the best device, as ever


@pytest.mark.parametrize("n_workers", [1, 2, 3])
def test_any_number_of_workers_share_the_work_evenly_and_give_the_same_bytes(n_workers, shapes, tmp_path):
    models = (
        gf.RandomForest(2 * n_workers, pixels=300),  # whole trees
        gf.RandomForest(1, pixels=1000),  # and shards
        gf.GradientBoosting(2, pixels=400),
    )
    with local_client(n_workers) as fresh:
        for model in models:
            alone = file_bytes(model.fit(shapes))
            with tasks_done(fresh, "grow") as n_grown:
                assert file_bytes(model.fit(shapes, client=fresh, store=tmp_path / "s")) == alone
            assert len(n_grown) == n_workers
            assert len(set(n_grown.values())) == 1


def test_workers_that_may_steal_tasks_give_the_same_bytes(shapes, tmp_path):
    model = gf.RandomForest(5, pixels=300)
    alone = file_bytes(model.fit(shapes))
    with local_client(2, steals=True) as stealing:
        assert file_bytes(model.fit(shapes, client=stealing, store=tmp_path / "s")) == alone


def test_a_card_has_one_budget_for_all_its_threads_and_workers(card, shapes, tmp_path, monkeypatch):
    model = gf.RandomForest(4, 6, pixels=200, n_candidates=16, device="cpu")
    alone = file_bytes(model.fit(shapes))
    model.device = "cuda"
    pool = importlib.import_module("cupy").get_default_memory_pool()
    budgets, grow_shard = [], workers.grow_shard
    monkeypatch.setattr(
        workers, "grow_shard", lambda *args: budgets.append(pool.get_limit()) or grow_shard(*args)
    )
    monkeypatch.setattr(workers, "_WORKERS", {})
    pool.free_all_blocks()
    others_bytes = pool.total_bytes()
    with (
        card.visible(),
        local_client(2, 3, processes=False, protocol="tcp") as threaded,
        tasks_done(threaded, "grow") as n_grown,
    ):
        assert file_bytes(model.fit(shapes, client=threaded, store=tmp_path / "s", memory="400MB")) == alone
    assert list(n_grown.values()) == [4]
    assert budgets == [others_bytes + 400 * 10**6] * 4  # frames and all
    assert pool.get_limit() == 0


@pytest.mark.parametrize(
    ("n_trees", "expected"),
    [(4, [(0, 0, 1), (1, 0, 1), (2, 0, 1), (3, 0, 1)]), (3, [(0, 0, 1), (1, 0, 1), (2, 0, 2), (2, 1, 2)])],
)
def test_workers_take_whole_trees_and_draw_their_own_samples(
    client, n_trees, expected, shapes, tmp_path, monkeypatch
):
    model = gf.RandomForest(n_trees, 9, pixels=500)
    alone, sent, submit = file_bytes(model.fit(shapes)), [], cluster._submit
    monkeypatch.setattr(cluster, "_submit", lambda *args, **to: sent.append(args[2]) or submit(*args, **to))
    monkeypatch.delattr(TrainingSet, "place_frames")  # here, and not on the workers
    assert file_bytes(model.fit(shapes, client=client, store=tmp_path / "s")) == alone
    assert [each for each in sent if isinstance(each, Task)] == expected
    assert len(pickle.dumps(sent[0])) < 10_000


def test_a_cascade_and_adaboost(client, shapes, tmp_path):
    for model in (gf.Cascade(gf.RandomForest(1), pixels=200), gf.AdaBoost(3, pixels=300, subsample=0.5)):
        alone = file_bytes(model.fit(shapes))
        assert file_bytes(model.fit(shapes, client=client, store=tmp_path / "s")) == alone


def test_the_command(client, command, shapes_folder, tmp_path):
    with tasks_done(client, "grow") as n_grown:
        for name, more in (("here", []), ("there", ["--scheduler", client.scheduler.address])):
            command("train", shapes_folder, "-o", tmp_path / name, "--trees", 2, *more)
    assert (tmp_path / "here").read_bytes() == (tmp_path / "there").read_bytes()
    assert n_grown.total() == 2


def test_regression(client, tmp_path):
    depth, labels = draw_shapes(4)
    models = [
        gf.BoostedRegressor(2).fit(depth, np.sqrt(labels), FOCAL_PX, **how)
        for how in ({}, {"client": client, "store": tmp_path / "s"})
    ]
    assert file_bytes(models[0]) == file_bytes(models[1])


def test_a_worker_is_killed_part_way(shapes, tmp_path, monkeypatch):
    victims, save = [], Checkpoint.save_shard

    def kill_then_save(*args):
        while victims:
            os.kill(victims.pop(), signal.SIGKILL)  # the first part is back, and the others are out
        save(*args)

    model = gf.RandomForest(2, pixels=2000)
    expected = file_bytes(model.fit(shapes))
    monkeypatch.setattr(Checkpoint, "save_shard", kill_then_save)
    with local_client(3) as client:
        victims.append(min(client.run(os.getpid).values()))
        assert file_bytes(model.fit(shapes, client=client, store=tmp_path / "s")) == expected
        client.wait_for_workers(3, timeout=PATIENCE_S)  # its replacement must not start as the cluster closes
    assert not victims


def test_a_job_that_fails_leaves_nothing_on_the_cluster(client, shapes, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError("the disk is full")

    monkeypatch.setattr(Checkpoint, "save_tree", refuse)
    with pytest.raises(OSError, match="the disk is full") as failure:
        gf.RandomForest(12, pixels=300).fit(shapes, client=client, store=tmp_path / "s")
    deadline_s = time.monotonic() + PATIENCE_S
    while client.cluster.scheduler.tasks:
        assert time.monotonic() < deadline_s
        time.sleep(0.02)
    assert failure.traceback  # which a notebook keeps too, and with it the job's futures


def test_workers_need_a_store_that_they_can_see(client, shapes, tmp_path, monkeypatch):
    with pytest.raises(gf.InputError, match="give `store`"):
        gf.RandomForest().fit(shapes, client=client)
    monkeypatch.setattr(Checkpoint, "load_tree", lambda *_: (tmp_path / "s").unlink(missing_ok=True))
    with pytest.raises(gf.InputError, match="a worker cannot see"):
        gf.RandomForest(random_state=1).fit(shapes[1:], client=client, store=tmp_path / "s")


def test_a_scheduler_that_has_gone(command, shapes_folder, tmp_path, monkeypatch):
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as closed:
        address = closed.scheduler_address
    monkeypatch.setattr(cluster, "_CONNECTING_SECONDS", 0.5)
    command("train", shapes_folder, "-o", tmp_path / "m", "--scheduler", address).assert_refused(
        address, "no Dask scheduler"
    )


@pytest.mark.parametrize("flags", [[], ["--store"]])
def test_simulating(client, command, tmp_path, flags, monkeypatch):
    monkeypatch.setattr(writing, "_TASK_FRAMES", 3)
    with tasks_done(client, "make") as n_made:
        for name, more in (("here", []), ("there", ["--scheduler", client.scheduler.address])):
            assert command("simulate", "-o", tmp_path / name, "--frames", 14, *flags, *more).code == 0
    here, there = (
        {f.name: f.read_bytes() for f in (tmp_path / name).iterdir()} for name in ("here", "there")
    )
    assert here == there
    assert n_made.total() == 5


def test_workers_are_sent_the_reduced_feature_maps(client, tmp_path):
    depth, labels = draw_shapes(4)
    maps = np.eye(labels.max() + 1, dtype=np.float32)[labels[:, ::8, ::8]]

    def trained(**where):
        forest = gf.RandomForest(2, 5, features="depth,mine", pixels=200, device="cpu")
        return file_bytes(forest.fit(depth, labels, focal=FOCAL_PX, planes={"mine": maps}, **where))

    assert trained(client=client, store=tmp_path / "frames.store") == trained()
