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


LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


class LocalCluster(distributed.LocalCluster):
    def _update_worker_status(self, op, msg):
        """Dask may report the loss of a worker that its cluster does not list, and then fails on closing."""
        if op != "remove" or msg in self.scheduler_info["workers"]:
            super()._update_worker_status(op, msg)


@contextmanager
def local_client(n_workers, threads_per_worker=1, **settings):
    with (
        LocalCluster(
            n_workers=n_workers, threads_per_worker=threads_per_worker, **LOOPBACK, **settings
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    with local_client(1) as client:
        yield client


def with_workers(client, count):
    client.cluster.scale(count)
    client.wait_for_workers(count, timeout=120)
    while len(client.nthreads()) > count:
        time.sleep(0.05)
    return client


def tasks_done(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


@contextmanager
def trees_grown(client):
    """Afterwards it counts the trees and shards that each worker grew."""
    n_grown = Counter()
    with distributed.get_task_stream(client) as stream:
        yield n_grown
    n_grown.update(task["worker"] for task in stream.data if task["key"].startswith("grow"))


def test_a_first_job_uses_every_worker(shapes, tmp_path):
    """Idle workers may steal tasks, but only by luck, so that is turned off."""
    no_stealing = importlib.import_module("dask").config.set({"distributed.scheduler.work-stealing": False})
    with no_stealing, local_client(3) as fresh, trees_grown(fresh) as n_grown:
        gf.RandomForest(6, pixels=300).fit(shapes, client=fresh, store=tmp_path / "s")
    assert list(n_grown.values()) == [2, 2, 2]


def test_the_coordinator_opens_no_card(client, command, shapes_folder, tmp_path, monkeypatch):
    opened, open_backend = [], backends.open_backend
    monkeypatch.setattr(backends, "open_backend", lambda *args: opened.append(args[0]) or open_backend(*args))
    flags = "--trees", 1, "--scheduler", client.scheduler.address
    assert command("train", shapes_folder, "-o", tmp_path / "m", *flags).code == 0
    assert set(opened) == {"cpu"}

    model = gf.RandomForest(1).fit(gf.open_dataset(shapes_folder), client=client, store=tmp_path / "s")
    assert set(opened) == {"cpu"}
    assert model.backend
    assert "cuda" in opened  # it labels on the best device, as ever


@pytest.mark.parametrize("n_workers", [1, 2, 3])
def test_any_number_of_workers_share_one_tree_and_give_the_same_bytes(client, n_workers, shapes, tmp_path):
    for model in (gf.RandomForest(1, pixels=1000), gf.GradientBoosting(2, pixels=400)):
        alone = file_bytes(model.fit(shapes))
        with trees_grown(with_workers(client, n_workers)) as n_grown:
            assert file_bytes(model.fit(shapes, client=client, store=tmp_path / "s")) == alone
        assert len(n_grown) == n_workers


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
        trees_grown(threaded) as n_grown,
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
    assert file_bytes(model.fit(shapes, client=with_workers(client, 2), store=tmp_path / "s")) == alone
    assert [each for each in sent if isinstance(each, Task)] == expected
    assert len(pickle.dumps(sent[0])) < 10_000


def test_a_cascade_and_adaboost(client, shapes, tmp_path):
    for model in (gf.Cascade(gf.RandomForest(1), pixels=200), gf.AdaBoost(3, pixels=300, subsample=0.5)):
        alone = file_bytes(model.fit(shapes))
        assert file_bytes(model.fit(shapes, client=with_workers(client, 2), store=tmp_path / "s")) == alone


def test_the_command(client, command, shapes_folder, tmp_path):
    before = sum(tasks_done(client).values())
    command("train", shapes_folder, "-o", tmp_path / "here", "--trees", 2)
    command(
        "train",
        shapes_folder,
        "-o",
        tmp_path / "there",
        "--trees",
        2,
        "--scheduler",
        client.scheduler.address,
    )
    assert (tmp_path / "here").read_bytes() == (tmp_path / "there").read_bytes()
    assert sum(tasks_done(client).values()) > before


def test_regression(client, tmp_path):
    depth, labels = draw_shapes(4)
    models = [
        gf.BoostedRegressor(2).fit(depth, np.sqrt(labels), FOCAL_PX, **how)
        for how in ({}, {"client": client, "store": tmp_path / "s"})
    ]
    assert file_bytes(models[0]) == file_bytes(models[1])


def test_a_worker_is_killed_part_way(client, shapes, tmp_path, monkeypatch):
    victims, save = list(with_workers(client, 3).run(os.getpid).values())[:1], Checkpoint.save_shard

    def kill_then_save(*args):
        while victims:
            os.kill(victims.pop(), signal.SIGKILL)  # the first part is back, and the others are out
        save(*args)

    model = gf.RandomForest(2, pixels=2000)
    expected = file_bytes(model.fit(shapes))
    monkeypatch.setattr(Checkpoint, "save_shard", kill_then_save)
    assert file_bytes(model.fit(shapes, client=client, store=tmp_path / "s")) == expected
    assert not victims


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
    address, before = with_workers(client, 2).scheduler.address, sum(tasks_done(client).values())
    for name, more in (("here", []), ("there", ["--scheduler", address])):
        assert command("simulate", "-o", tmp_path / name, "--frames", 14, *flags, *more).code == 0
    here, there = (
        {f.name: f.read_bytes() for f in (tmp_path / name).iterdir()} for name in ("here", "there")
    )
    assert here == there
    assert sum(tasks_done(client).values()) == before + 5


def test_workers_are_sent_the_reduced_feature_maps(client, tmp_path):
    depth, labels = draw_shapes(4)
    maps = np.eye(labels.max() + 1, dtype=np.float32)[labels[:, ::8, ::8]]

    def trained(**where):
        forest = gf.RandomForest(2, 5, features="depth,mine", pixels=200, device="cpu")
        return file_bytes(forest.fit(depth, labels, focal=FOCAL_PX, planes={"mine": maps}, **where))

    assert trained(client=client, store=tmp_path / "frames.store") == trained()
