import gc
import importlib.util
import json
import os
import shutil
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

import emulator
import gpuforest as gf
from gpuforest.backends import open_backend
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.backends.cuda.driver import CupyDriver
from gpuforest.cli import main
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from tests.backends.cases import PLAIN, at_full_strength
from tests.needs import ON_GPU, need

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")

CAN_EMULATE = not ON_GPU and importlib.util.find_spec("cupy") and shutil.which("gcc")
if CAN_EMULATE:  # now, before any test imports CuPy; and hidden, so that the machine still has no GPU
    emulator.install().is_visible = False


def pytest_configure(config):
    config.addinivalue_line("markers", "on_card: uses the real card if GPUFOREST_GPU is set")
    config.addinivalue_line("markers", "emulated: needs the emulated card's counts or checks")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        chosen = getattr(getattr(item, "callspec", None), "params", {})
        device = chosen.get("backend") or chosen.get("other") or "cuda" * ("new_cuda" in item.fixturenames)
        if "card" in item.fixturenames:
            item.add_marker("emulated")
        elif str(device).startswith("cuda"):
            item.add_marker("on_card")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public datasets that GPUFOREST_DATA names."""
    if not os.environ.get("GPUFOREST_DATA"):
        pytest.skip("GPUFOREST_DATA is not set")
    return Path(os.environ["GPUFOREST_DATA"])


@pytest.fixture
def card():
    """The emulated card, with its counts at zero. `device="cuda"` and "auto" find it in `card.visible()`."""
    need(CAN_EMULATE, "the emulated card needs CuPy and gcc, and GPUFOREST_GPU unset")
    import cupy

    card = emulator.install()
    cupy.get_default_memory_pool().free_all_blocks()
    card.reset_counts()
    yield card
    card.memory_bytes = emulator.DEFAULT_MEMORY_BYTES
    card.is_integrated = False
    card.captures.clear()  # one that a failure left open would fail every later test
    card.synchronize()  # a fault in work that nothing waited for is still this test's


@pytest.fixture
def new_cuda(request):
    """Makes CUDA backends: on the real card if GPUFOREST_GPU is set, else on the emulated one."""
    if ON_GPU and os.environ.get("GPUFOREST_NO_POOL"):  # so that a sanitizer sees where each array ends
        CupyDriver().xp.cuda.set_allocator(None)

    def new(**geometry):
        marks = {mark.name for mark in request.node.iter_markers()}
        assert marks & {"on_card", "emulated"}, "mark this test on_card, or scripts/check-gpu will miss it"
        with nullcontext() if ON_GPU else request.getfixturevalue("card").visible():
            return CudaBackend(CupyDriver(), **geometry)

    return new


@pytest.fixture
def limit_card(card):
    """Leaves so many bytes free on the emulated card, whatever earlier tests still hold."""
    import cupy

    def limit(n_bytes):
        gc.collect()
        cupy.get_default_memory_pool().free_all_blocks()
        card.reset_counts()
        card.memory_bytes = card.peak_bytes + n_bytes

    return limit


@pytest.fixture(params=["numpy", "cpu", "cuda"])
def backend(request):
    return (
        request.getfixturevalue("new_cuda")() if request.param == "cuda" else open_backend(request.param, 2)
    )


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    def assert_refused(self, *words):
        errors = [line for line in self.err.splitlines() if line.startswith("error: ")]
        assert (self.code, len(errors)) == (2, 1), self.err
        assert "Traceback" not in self.err
        for word in words:
            assert str(word) in self.err


@pytest.fixture
def command(capsys):
    """Runs `gpuforest` with the given arguments in this process."""

    def run(*args):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(arg) for arg in args])
        return Outcome(stopped.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def shapes():
    return gf.Dataset.from_arrays(*draw_shapes(24), focal=FOCAL_PX)


@pytest.fixture(scope="session")
def new_shapes():
    return gf.Dataset.from_arrays(*draw_shapes(8, seed=1), focal=FOCAL_PX)


@pytest.fixture(scope="session")
def forest(shapes):
    """Shared between tests, so they must not change it."""
    return at_full_strength(gf.RandomForest(3, 12, pixels=1000, device="cpu").fit(shapes), weighted=True)


@pytest.fixture
def forest_file(forest, tmp_path):
    forest.save(tmp_path / "forest.gpuforest")
    return tmp_path / "forest.gpuforest"


@pytest.fixture(scope="session")
def plain_forest(shapes):
    """It sees depth alone and is not refined, so each pixel's answer comes straight from the trees."""
    return gf.RandomForest(3, 12, pixels=1000, device="cpu", **PLAIN).fit(shapes)


@pytest.fixture
def plain_file(plain_forest, tmp_path):
    plain_forest.save(tmp_path / "plain.gpuforest")
    return tmp_path / "plain.gpuforest"


@pytest.fixture
def shapes_folder(tmp_path):
    """Twelve PNG pairs, and a dataset.json with their focal length."""
    folder = tmp_path / "shapes"
    folder.mkdir()
    for i, (depth, labels) in enumerate(zip(*draw_shapes(12, seed=2), strict=True)):
        Image.fromarray(depth).save(folder / f"{i:02}_depth.png")
        Image.fromarray(labels.astype(np.uint8)).save(folder / f"{i:02}_label.png")
    (folder / "dataset.json").write_text(json.dumps({"focal_px": FOCAL_PX}))
    return folder
