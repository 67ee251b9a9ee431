import multiprocessing
import os
import random
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import gpuforest as gf
from gpuforest.cli import main
from gpuforest.core.container import read_members
from gpuforest.data.shapes import draw_shapes
from gpuforest.training.checkpoint import Checkpoint
from gpuforest.training.trees.grower import Grower, GrowingTree
from tests.backends.cases import file_bytes

FLAGS = {
    "forest": "--trees 3 --pixels 400 --device cpu --threads 1",
    "boosting": "--method gradient-boosting --trees 5 --validation 0 --pixels 400 --device cpu --threads 1",
    "cascade": "--method cascade --trees 2 --first-depth 8 --validation 0 --pixels 200 --features depth",
}
pytestmark = pytest.mark.usefixtures("small_parts")


@pytest.fixture
def train(command, shapes_folder, tmp_path):
    return lambda name, flags: command("train", shapes_folder, "-o", tmp_path / name, *flags.split())


@pytest.fixture
def growth(monkeypatch):
    """Lists the samples of everything that is grown, and raises `fault` once there are `limit` entries."""

    class Growth(list):
        limit, fault = None, KeyboardInterrupt

    log, grow = Growth(), GrowingTree.grow

    def counted(self, **options):
        if options.get("most_open") and self.level.depth:  # a top that has been grown already
            return grow(self, **options)
        if len(log) == log.limit:
            log.limit = None
            raise log.fault
        log.append(len(self.level.order))
        return grow(self, **options)

    monkeypatch.setattr(GrowingTree, "grow", counted)
    return log


@pytest.mark.parametrize("method", FLAGS)
def test_a_stopped_run_goes_on_inside_its_tree(method, train, growth, tmp_path):
    train("whole", FLAGS[method])
    n_steps = len(growth)
    growth.limit = 2 * n_steps - 1  # before the last part of the last tree
    stopped = train("m", FLAGS[method])
    assert (stopped.code, "--resume" in stopped.err, (tmp_path / "m").exists()) == (130, True, False)
    growth.clear()
    assert train("m", FLAGS[method] + " --resume").code == 0
    assert len(growth) == 2  # that tree's top, and that part
    assert (tmp_path / "m").read_bytes() == (tmp_path / "whole").read_bytes()
    assert not (tmp_path / "m.checkpoint").exists()


def test_a_full_disk(train, tmp_path, monkeypatch):
    train("whole", FLAGS["forest"])
    with monkeypatch.context() as patch:
        save = Checkpoint.save_tree

        def fill_up(self, number, tree):
            if number == 1:
                raise OSError(28, "No space left on device", "somewhere")
            save(self, number, tree)

        patch.setattr(Checkpoint, "save_tree", fill_up)
        train("m", FLAGS["forest"]).assert_refused("No space left", "--resume")
    assert "1 trees already grown" in train("m", FLAGS["forest"] + " --resume --memory 1GB").err
    assert (tmp_path / "m").read_bytes() == (tmp_path / "whole").read_bytes()


def start(*args):
    """A forked child has the kernels loaded, so nearly all of its life is the work under test."""
    child = multiprocessing.get_context("fork").Process(
        target=main, args=([str(arg) for arg in args],), daemon=True
    )
    child.start()
    return child


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
@pytest.mark.parametrize(("method", "more"), [("forest", "--memory 1GB"), ("boosting", "")])
def test_killed_at_20_random_moments(method, more, train, shapes_folder, tmp_path):
    flags, chance, n_killed = f"{FLAGS[method]} {more}", random.Random(0), 0
    train("whole", flags)
    started = time.monotonic()
    train("whole", flags)
    lifetime = time.monotonic() - started
    for attempt in range(200):
        child = start("train", shapes_folder, "-o", tmp_path / str(attempt), *flags.split())
        time.sleep(chance.uniform(0, lifetime))
        os.kill(child.pid, signal.SIGKILL if attempt % 5 else signal.SIGTERM)
        child.join()
        n_killed += child.exitcode == -signal.SIGKILL
        assert train(str(attempt), flags + " --resume").code == 0
        assert (tmp_path / str(attempt)).read_bytes() == (tmp_path / "whole").read_bytes()
        if n_killed == 20:
            break
    assert n_killed == 20


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_two_runs_at_once_may_share_a_store(train, shapes_folder, tmp_path):
    flags = [f"{FLAGS['forest']} --resolution {size} --memory 1GB" for size in ("1mm", "2mm")]
    alone = [
        train(f"alone{i}", each).code == 0 and (tmp_path / f"alone{i}").read_bytes()
        for i, each in enumerate(flags)
    ]
    outputs = [tmp_path / "a", tmp_path / "b"]
    store = ["--store", tmp_path / "frames"]
    for _ in range(3):
        children = [
            start("train", shapes_folder, "-o", o, *f.split(), *store)
            for o, f in zip(outputs, flags, strict=True)
        ]
        assert [child.join(120) or child.exitcode for child in children] == [0, 0]
        assert [output.read_bytes() for output in outputs] == alone


def repaint(folder):
    mask = np.array(Image.open(folder / "04_label.png"))
    Image.fromarray(np.roll(mask, 1, axis=1)).save(folder / "04_label.png")


def drop_a_frame(folder):
    for file in folder.glob("07_*"):
        file.unlink()


@pytest.mark.parametrize("is_finished", [False, True])
@pytest.mark.parametrize(
    ("flags", "change", "words"),
    [
        ("--seed 3", None, "--seed (0 then, 3 now)."),
        ("--focal 70", None, ": the focal lengths."),
        ("--method extra-trees", None, ": --method (forest then, extra-trees now)."),
        ("--augment --copies 1", None, "altered copies (0 then, 12 now)"),
        ("", repaint, ": the masks."),
        ("", drop_a_frame, "the number of frames (12 then, 11 now)"),
    ],
)
def test_a_change_is_named_and_nothing_is_lost(
    flags, change, words, is_finished, train, growth, shapes_folder, tmp_path
):
    growth.limit = None if is_finished else 8
    train("m", FLAGS["forest"])
    kept = {path: path.read_bytes() for path in tmp_path.glob("m.checkpoint/*/*")} or {
        tmp_path / "m": (tmp_path / "m").read_bytes()
    }
    if change:
        change(shapes_folder)
    train("m", f"{FLAGS['forest']} --resume {flags}").assert_refused(words)
    assert {path: path.read_bytes() for path in kept} == kept


def test_trees_are_added_to_a_finished_forest(train, growth, tmp_path):
    train("whole", "--trees 5 --pixels 50")
    train("m", "--trees 2 --pixels 50")
    growth.clear()
    train("m", "--trees 5 --pixels 50 --resume")
    assert len(growth) == 3
    assert (tmp_path / "m").read_bytes() == (tmp_path / "whole").read_bytes()
    train("m", "--trees 4 --pixels 50 --resume").assert_refused("has 5 trees")


def test_so_they_are_in_python(shapes, growth):
    model = gf.RandomForest(1, pixels=20).fit(shapes)
    model.n_estimators = 3
    model.fit(shapes, resume=True)
    assert len(growth) == 3
    assert file_bytes(model) == file_bytes(gf.RandomForest(3, pixels=20).fit(shapes))
    with pytest.raises(gf.InputError, match="nothing to resume"):
        gf.RandomForest().fit(shapes, resume=True)


def test_a_users_own_files_are_not_cleared_away(train, tmp_path):
    (tmp_path / "m.checkpoint").mkdir()
    (tmp_path / "m.checkpoint" / "notes.txt").write_text("mine")
    train("m", "--trees 1 --pixels 50")
    assert [path.name for path in (tmp_path / "m.checkpoint").iterdir()] == ["notes.txt"]


@pytest.mark.filterwarnings("ignore::gpuforest.InputWarning")
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(which=st.integers(0, 2), place=st.floats(0, 1, exclude_max=True), flip=st.integers(0, 255))
def test_a_damaged_checkpoint_is_grown_again(shapes, tmp_path, which, place, flip):
    model = gf.RandomForest(2, 4, pixels=20, device="cpu")
    expected = file_bytes(model.fit(shapes[:4], checkpoint=tmp_path))
    file = sorted(tmp_path.glob("*/*"))[which]
    content = bytearray(file.read_bytes())
    content[int(place * len(content))] ^= flip
    file.write_bytes(content if flip else content[: int(place * len(content))])
    assert file_bytes(model.fit(shapes[:4], checkpoint=tmp_path, resume=True)) == expected


def test_a_stored_checkpoint_still_resumes(growth, tmp_path):
    """Never write it again: a new format gets a new folder beside it."""
    stored = Path(__file__).parents[1] / "formats" / "1"
    folder, depth = shutil.copytree(stored / "checkpoint", tmp_path / "c"), np.load(stored / "depth.npy")
    data = gf.Dataset.from_arrays(depth, depth // 16 % 2, 40)
    (saved,) = read_members(next(folder.glob("*/tree-0")), version=1)
    trees = gf.RandomForest(2, 3).fit(data, checkpoint=folder, resume=True).grown.trees
    assert len(growth) == 1 + 2 * 2  # the second tree, and those of two folds
    fresh = gf.RandomForest(2, 3, features="depth").fit(data).grown.trees
    for name, array in saved.arrays.items():
        assert np.array_equal(trees[:1].to_arrays()[name], array)
        assert np.array_equal(trees[1:].to_arrays()[name], fresh[1:].to_arrays()[name])


@pytest.mark.parametrize("kind", [gf.BaggedRegressor, gf.BoostedRegressor])
def test_a_regressor_resumes_with_the_same_targets_only(kind, tmp_path, monkeypatch):
    depth, masks = draw_shapes(4, 0, 20, 30)
    whole = file_bytes(kind(3, 3).fit(depth, masks, 30))
    kind(2, 3, threads=1).fit(depth, masks, 30, checkpoint=tmp_path)
    with pytest.raises(gf.InputError, match="changed: the targets"):
        kind(3, 3).fit(depth, masks + 0.5, 30, checkpoint=tmp_path, resume=True)
    started, start = [], Grower.start
    monkeypatch.setattr(Grower, "start", lambda *args: started.append(args[1]) or start(*args))
    assert file_bytes(kind(3, 3).fit(depth, masks, 30, checkpoint=tmp_path, resume=True)) == whole
    assert started == [2]


def test_a_refused_resume_stays_refused(shapes):
    model = gf.RandomForest(1, 2, pixels=50).fit(shapes)
    model.max_depth = 3
    for _ in range(2):
        with pytest.raises(gf.InputError, match=r"`max_depth` \(2 then, 3 now"):
            model.fit(shapes, resume=True)


def test_a_finished_boosted_model_does_not_resume_on_other_frames(shapes, new_shapes):
    model = gf.GradientBoosting(1, 2, pixels=50).fit(shapes)
    with pytest.raises(gf.InputError, match="the depth"):
        model.fit(new_shapes, resume=True)


def stop_after_two_trees(train, flags, monkeypatch):
    save = Checkpoint.save_tree

    def save_and_stop(self, number, tree):
        save(self, number, tree)
        if number == 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save_tree", save_and_stop)
        assert train("m", flags).code == 130


@pytest.mark.parametrize("other", ["--trees 3 --seed 1", "--trees 1"])
def test_a_finished_run_leaves_another_runs_checkpoint(other, train, monkeypatch, tmp_path):
    small = "--pixels 50 --threads 1 --memory 1GB"
    stop_after_two_trees(train, f"{small} --trees 3", monkeypatch)
    assert "holds the work of another run" in train("m", f"{small} {other}").err
    assert "2 trees already grown" in train("m", f"{small} --trees 3 --resume").err
    assert not (tmp_path / "m.checkpoint").exists()


def test_another_runs_checkpoint_does_not_stop_trees_being_added(train, monkeypatch, tmp_path):
    stop_after_two_trees(train, "--pixels 50 --threads 1 --trees 3 --seed 1", monkeypatch)
    train("m", "--pixels 50 --trees 1")
    assert "1 trees already grown" in train("m", "--pixels 50 --trees 2 --resume").err
    assert len(list(tmp_path.glob("m.checkpoint/*/tree-*"))) == 2


def test_a_store_that_the_user_put_in_the_checkpoints_folder_stays(train, tmp_path):
    store = tmp_path / "m.checkpoint" / "frames.store"
    assert train("m", f"--trees 1 --pixels 50 --store {store}").code == 0
    assert list(store.parent.iterdir()) == [store]


def test_the_command_keeps_a_finished_boosted_model_from_other_frames(train, shapes_folder, tmp_path):
    flags = "--method gradient-boosting --trees 1 --pixels 50"
    train("m", flags)
    before = (tmp_path / "m").read_bytes()
    drop_a_frame(shapes_folder)
    train("m", f"{flags} --resume").assert_refused("the finished model", "the depth")
    assert (tmp_path / "m").read_bytes() == before
