import json
import logging
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpuforest as gf
from gpuforest import backends
from gpuforest.backends.reference.backend import ReferenceBackend
from gpuforest.data.shapes import draw_shapes
from gpuforest.reports import diagnosis

CHECKOUT = Path(__file__).parents[2]


def run(script, *args, **settings):
    command = [sys.executable, "-c", script, *map(str, args)]
    return subprocess.run(command, cwd=CHECKOUT, env=os.environ | settings, capture_output=True, text=True)


def test_auto_trains_and_labels_without_cupy_and_numba(shapes_folder, tmp_path, command):
    script = "import sys; sys.modules.update(cupy=None, numba=None); from gpuforest.cli import main; main()"
    settings = ["--trees", 1, "--max-depth", 5, "--pixels", 200]
    trained = run(script, "train", shapes_folder, "-o", tmp_path / "plain", *settings)
    assert trained.returncode == 0, trained.stderr
    assert "Device: numpy" in trained.stderr
    assert "cpu is not usable: Numba cannot be imported" in trained.stderr
    assert run(script, "label", tmp_path / "plain", shapes_folder, "-o", tmp_path / "out").returncode == 0
    assert len(list((tmp_path / "out").glob("*_label.png"))) == 12
    command("train", shapes_folder, "-o", tmp_path / "quick", "--device", "cpu", *settings)
    assert (tmp_path / "plain").read_bytes() == (tmp_path / "quick").read_bytes()


def test_cuda_never_falls_back(shapes_folder, forest_file):
    before, script = forest_file.read_bytes(), "from gpuforest.cli import main; main()"
    done = run(script, "train", shapes_folder, "-o", forest_file, "--device", "cuda", CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 2
    assert done.stderr.startswith("error: cuda is not usable: ")
    assert done.stderr.count("\n") == 1
    assert forest_file.read_bytes() == before


def test_importing_loads_neither_cuda_nor_the_compiler():
    script = "import sys, json, gpuforest; gpuforest.RandomForest(); print(json.dumps(list(sys.modules)))"
    assert not {"cupy", "numba"} & set(json.loads(run(script).stdout))


def test_help_does_not_import_numpy():
    script = "import sys; from gpuforest.cli import build_app; build_app(); print('numpy' in sys.modules)"
    assert run(script).stdout == "False\n"


def test_compiled_kernels_load_without_the_rest_of_the_compiler(forest_file, shapes_folder, tmp_path):
    script = "import sys; from gpuforest.cli import main\ntry: main()\nfinally: print(*sys.modules)"
    runs = [
        run(script, "label", forest_file, shapes_folder, "-o", tmp_path, "--device", "cpu") for _ in range(2)
    ]
    assert runs[1].returncode == 0, runs[1].stderr
    assert {"numba", "numba.np.linalg"} & set(runs[1].stdout.split()) == {"numba"}


def test_doctor_compares_the_usable_devices(command):
    found = command("doctor", "--json").json
    usable = {check["device"]: check["fingerprint"] for check in found["devices"] if check["usable"]}
    assert found["agree"]
    assert usable["cpu"] == usable["numpy"]
    assert found["versions"]["numba"]


@pytest.mark.parametrize("fault", [lambda totals: totals + totals.max() // 10, lambda totals: 1 / 0])
def test_doctor_finds_a_device_that_disagrees(command, monkeypatch, fault):
    totals = ReferenceBackend.add_at
    monkeypatch.setattr(ReferenceBackend, "add_at", lambda *args: fault(totals(*args)))
    monkeypatch.setattr(diagnosis, "DEVICES", ("cpu", "numpy"))
    done = command("doctor")
    assert (done.code, "DISAGREE" in done.out) == (1, True)


@pytest.mark.parametrize("has_driver", [False, True])
def test_advice_on_cuda_is_given_only_where_there_is_a_card(has_driver, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(backends, "_has_nvidia_driver", lambda: has_driver)
    with caplog.at_level(logging.INFO, "gpuforest"):
        assert backends.select_backend().name == "cpu"
    assert ('pip install "gpuforest[cuda12]"' in caplog.text) == has_driver


def test_more_threads_than_a_memory_cap_has_room_for(command, shapes_folder, tmp_path, monkeypatch):
    resource = pytest.importorskip("resource")
    monkeypatch.setattr(resource, "getrlimit", lambda _: (4 * 10**9, 4 * 10**9))
    for words in (["train", shapes_folder], ["simulate"]):
        command(*words, "-o", tmp_path / "out", "--threads", 1024).assert_refused("--threads", "4,000 MB")
    assert not (tmp_path / "out").exists()


def test_a_device_that_is_set_after_use_takes_effect(plain_file):
    model = gf.load(plain_file, "cpu")
    depth = draw_shapes(1)[0]
    labels = model.predict(depth)
    model.device = "numpy"
    assert isinstance(model.predictor.backend, ReferenceBackend)
    assert np.array_equal(model.predict(depth), labels)
