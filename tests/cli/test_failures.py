"""The system fails the command: nowhere to print, no memory, no threads."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.core import progress
from gpuforest.data.shapes import draw_shapes
from gpuforest.models.methods import combining
from gpuforest.streams.pipeline import Pipeline
from gpuforest.training.training_set import TrainingSet
from tests.disk import full_disk

needs_dev_full = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
TINY = "--trees 1 --max-depth 2 --pixels 20 --features depth --device numpy"


def run(*words, **streams):
    return subprocess.run([sys.executable, "-m", "gpuforest", *map(str, words)], text=True, **streams)


@needs_dev_full
@pytest.mark.parametrize("fault", ["full", "no reader", "closed"])
def test_training_goes_on_without_stderr(fault, shapes_folder, tmp_path):
    reader, pipe = os.pipe()
    os.close(reader)
    with open("/dev/full", "w") as full, open(pipe, "w") as unread:
        streams = {
            "full": {"stderr": full},
            "no reader": {"stderr": unread},
            "closed": {"preexec_fn": lambda: os.close(2)},
        }
        words = "train", shapes_folder, "-o", tmp_path / "m", *TINY.split()
        done = run(*words, stdout=subprocess.PIPE, **streams[fault])
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "Method: forest")
    assert len(gf.load(tmp_path / "m").classes) == 3


def test_so_it_does_in_python(shapes, monkeypatch):
    reader, pipe = os.pipe()
    os.close(reader)
    with open(pipe, "w") as unread:
        monkeypatch.setattr(sys, "stderr", unread)
        assert len(gf.RandomForest(1, 2, pixels=20).fit(shapes, progress=True).grown.trees) == 1
        with open(os.devnull, "w") as sink:  # so that closing it can flush what it holds
            os.dup2(sink.fileno(), pipe)


@needs_dev_full
@pytest.mark.parametrize("flags", ["--json", "-o -", "--counts n.csv"])
def test_a_full_stdout_is_named(flags, plain_file, shapes_folder, tmp_path):
    words = "label", plain_file, shapes_folder, "--frames", 1, "--device", "numpy"
    with open("/dev/full", "w") as full:
        done = run(
            *words, *flags.replace("n.csv", f"{tmp_path}/n.csv").split(), stdout=full, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr.splitlines()[-1]) == (2, "error: stdout: No space left on device")


def test_a_full_scratch_folder_is_named(command, shapes_folder, tmp_path):
    with full_disk(5000):
        done = command("train", shapes_folder, "-o", tmp_path / "m", "--memory", "1GB", *TINY.split())
    done.assert_refused(f"error: {tmp_path / 'm.checkpoint'}: ")
    assert not (tmp_path / "m.checkpoint").exists()


def test_out_of_memory_advises_the_commands_own_flags(command, plain_file, shapes_folder, monkeypatch):
    def exhaust(*_, **__):
        raise MemoryError

    monkeypatch.setattr(Pipeline, "run", exhaust)
    monkeypatch.setattr(TrainingSet, "read", exhaust)
    labelled = command("label", plain_file, shapes_folder, "--json")
    labelled.assert_refused("out of memory", "--stride")
    assert "--pixels" not in labelled.err
    command("train", shapes_folder, "-o", plain_file).assert_refused("--memory", "--pixels")


def test_no_more_threads(command, shapes_folder, tmp_path, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    command("train", shapes_folder, "-o", tmp_path / "m", "--threads", 2).assert_refused("lower --threads")


def test_nesting_has_a_limit(monkeypatch):
    monkeypatch.setattr(combining, "MAX_NESTING", 3)
    depth, labels = draw_shapes(2, 0, 20, 30)
    model = one = gf.RandomForest(1, 2, features="depth").fit(depth, labels, focal=30)
    for _ in range(3):
        model = gf.combine([one, model])
    assert np.array_equal(model.predict(depth), one.predict(depth))
    with pytest.raises(gf.InputError, match="nested 3 deep"):
        gf.combine([one, model])


def test_the_wait_for_the_compiler_is_no_part_of_an_estimate(monkeypatch, capsys):
    clock = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    steps = [(12, 0.01), (25, 0.02), *((25 + second, 2 * second) for second in range(1, 50))]
    with progress.stage("Growing", 100, True) as advance:
        for clock[0], done in steps:
            advance(done)
    assert capsys.readouterr().err.splitlines()[:3] == [
        "Growing: 0%",
        "Growing: 0%",
        "Growing: 10%, 0:00:45 left",
    ]
