"""Planes are stored by name, and what was stored before they were goes on with the planes that it had."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.backends.levels import Round
from gpuforest.core.container import write_members
from gpuforest.data.store.file import open_store
from gpuforest.training.trees.grower import GrowthSettings

FORMATS = Path(__file__).parents[1] / "formats"
TRAINING = np.load(FORMATS / "2/training.npz")  # with the nodes of the two trees that format 2 grew from it
FEATURES = "depth", "shape", "colour", "own"


@pytest.fixture
def data():
    images = {"colour": TRAINING["colour"], "planes": {"own": TRAINING["own"]}}
    return gf.Dataset.from_arrays(TRAINING["depth"], TRAINING["masks"], 24, **images)


def forest(n_trees):
    return gf.RandomForest(n_trees, 5, features=FEATURES, pixels=100)


def resumed(version, data, tmp_path, n_trees=2):
    folder = shutil.copytree(FORMATS / version / "checkpoint", tmp_path / "c", dirs_exist_ok=True)
    return forest(n_trees).fit(data, checkpoint=folder, resume=True)


@pytest.fixture
def old_screening(monkeypatch):
    """The rounds with which the stored trees were grown, so that new trees can be held to their bytes."""
    rounds = Round(48, 128, 8), Round(16, 512, 16), Round(16, 4096, 32)
    monkeypatch.setattr(GrowthSettings, "rounds", rounds)


@pytest.mark.filterwarnings("error")
@pytest.mark.usefixtures("old_screening")
def test_an_old_checkpoint_goes_on_with_its_own_planes(data, tmp_path):
    model = resumed("2", data, tmp_path)
    assert "shape/relief" in model.profile.planes
    assert np.array_equal(model.grown.trees.nodes, TRAINING["nodes"])
    again = forest(2).fit(data, checkpoint=tmp_path / "c", resume=True)
    assert np.array_equal(again.grown.trees.nodes, TRAINING["nodes"])


@pytest.mark.usefixtures("old_screening")
def test_an_old_forest_gains_trees_with_its_own_planes(data, tmp_path):
    resumed("2", data, tmp_path, n_trees=1).save(tmp_path / "m")
    model = forest(2).fit(data, resume=gf.load(tmp_path / "m"))
    assert np.array_equal(model.grown.trees.nodes, TRAINING["nodes"])


def test_trees_of_other_planes_are_never_mixed_in(data, tmp_path):
    folder = shutil.copytree(FORMATS / "2/checkpoint", tmp_path / "c")
    (tree,) = folder.glob("*/tree-0")
    old = tree.read_bytes()
    fresh = forest(2).fit(data, checkpoint=folder)
    tree.write_bytes(old)
    with pytest.warns(gf.InputWarning, match="grown again"):
        model = forest(2).fit(data, checkpoint=folder, resume=True)
    assert np.array_equal(model.grown.trees.nodes, fresh.grown.trees.nodes)


@pytest.mark.filterwarnings("error")
def test_a_checkpoint_that_names_its_planes_resumes(data, tmp_path):
    stored = gf.load(FORMATS / "3/forest.model")
    model = resumed("3", data, tmp_path)
    assert model.profile.planes == stored.profile.planes
    assert np.array_equal(model.grown.trees[:1].nodes, stored.grown.trees[:1].nodes)


@pytest.mark.parametrize("name", ["2/planes.store", "3/images.store"])
def test_stores_of_each_format_open_and_train(name):
    store = open_store(FORMATS / name)
    assert np.array_equal([store.whole_frame(i)[0] for i in range(3)], TRAINING["depth"])
    from_arrays = gf.Dataset.from_arrays(TRAINING["depth"], TRAINING["masks"], 24)
    found, expected = (
        gf.RandomForest(1, 4).fit(each) for each in (gf.open_dataset(FORMATS / name), from_arrays)
    )
    assert np.array_equal(found.grown.trees.nodes, expected.grown.trees.nodes)


def test_a_store_keeps_images_as_they_came():
    images = open_store(FORMATS / "3/images.store").images
    assert np.array_equal([images["colour"][i] for i in range(3)], TRAINING["colour"])
    assert np.array_equal([images["own"][i][..., 0] for i in range(3)], TRAINING["own"])


def test_shape_adds_nothing_to_a_store(data, tmp_path):
    for name in "depth", "depth,shape":
        gf.RandomForest(1, 2, features=name).fit(data.using(("depth",)), store=tmp_path / name)
    assert (tmp_path / "depth,shape").stat().st_size < (tmp_path / "depth").stat().st_size + 20


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda planes: [*planes, "shape/curvature"], r"shape/curvature.*upgrade"),
        (lambda planes: planes[::-1], "damaged"),
        (lambda planes: [*planes, planes[1]], "damaged"),
        (lambda planes: [name for name in planes if name != "own"], "damaged"),
    ],
)
def test_planes_that_cannot_be_made_are_refused(change, words, tmp_path):
    profile, *others = gf.load(FORMATS / "3/forest.model").to_members()
    facts = profile.facts | {"planes": change(profile.facts["planes"])}
    write_members(tmp_path / "m", (replace(profile, facts=facts), *others))
    with pytest.raises(gf.InputError, match=words):
        gf.load(tmp_path / "m")
