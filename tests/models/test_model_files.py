import json
import os
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gpuforest as gf
from gpuforest.core import container
from gpuforest.data.shapes import draw_shapes
from gpuforest.models.loading import UPGRADES

DEPTH = draw_shapes(1)[0]
RELEASED = Path(__file__).parents[1] / "formats"
STORED = sorted(RELEASED.glob("*/*.model"))


def images_for(file, window=np.s_[:]):
    stored = np.load(file.parent / "answers.npz")
    return {name: stored[name][window] for name in ("colour", "infrared", "own") if name in stored}


def stored_name(file):
    return f"{file.parent.name}/{file.stem}"


@pytest.mark.parametrize("file", STORED, ids=stored_name)
def test_stored_models_open_and_answer_as_they_did(file):
    """Never write these again: a new format gets a new folder beside them."""
    expected = np.load(file.parent / "answers.npz")
    answer = gf.load(file).predict(expected["depth"], planes=images_for(file))
    assert np.array_equal(answer, expected[file.stem], equal_nan=True)


def test_a_forest_of_format_1_gains_trees_with_the_features_that_it_began_with():
    model = gf.load(RELEASED / "1/forest.model")
    old = model.grown.trees
    data = gf.Dataset.from_arrays(
        *draw_shapes(6, 0, 18, 24), 24, class_names=dict(enumerate(["wall", "ball", "box"]))
    )
    more = gf.RandomForest(3, 7, pixels=60, n_candidates=24).fit(data, resume=model)
    assert (more.settings["features"], more.settings["refine"]) == (("depth",), False)
    assert np.array_equal(more.grown.trees[:2].nodes, old.nodes)
    assert len(more.grown.trees) == 3


def test_a_store_of_format_1_trains_with_shape():
    data = gf.open_dataset(RELEASED / "1")
    assert gf.RandomForest(1, 4).fit(data).feature_importances_[1:].sum() > 0


def test_every_kind_of_model_has_a_stored_example():
    from gpuforest.models.registry import KINDS

    assert {gf.load(file).method for file in RELEASED.glob("*/*.model")} == set(KINDS)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=80)
@given(place=st.floats(0, 1, exclude_max=True), flip=st.integers(0, 255))
def test_damage_is_refused_or_harmless(forest, forest_file, place, flip):
    """A flip of zero stands for cutting the file short. Squaring aims more often at the header."""
    content = bytearray(forest_file.read_bytes())
    at = int(place**2 * len(content))
    content[at] ^= flip
    forest_file.with_name("damaged").write_bytes(content if flip else content[:at])
    try:
        outcome = gf.load(forest_file.with_name("damaged")).predict(DEPTH).tobytes()
    except gf.InputError as error:
        outcome = "refused" if "damaged" in str(error) else error
    assert outcome in ("refused", forest.predict(DEPTH).tobytes())


@pytest.mark.parametrize(
    ("array", "place", "value"),
    [
        ("nodes", (0, 3), 10**8),
        ("nodes", (0, 3), -5),
        ("nodes", (1, 3), 1),
        ("nodes", (0, 2), 10**6),
        ("roots", 1, -1),
        ("values", (2, 0), 0),
    ],
)
def test_bad_trees_with_a_good_checksum_never_reach_a_kernel(forest, tmp_path, array, place, value):
    profile, member = forest.to_members()
    arrays = {name: each.copy() for name, each in forest.grown.trees.to_arrays().items()}
    arrays[array][place] = value
    container.write_members(
        tmp_path / "m", (profile, replace(member, members=(replace(member.members[0], arrays=arrays),)))
    )
    with pytest.raises(gf.InputError, match="damaged"):
        gf.load(tmp_path / "m")


@pytest.mark.parametrize("name", ["centre", "step"])
def test_a_regressors_whole_numbers_count_as_floats(tmp_path, name):
    def answers(value):
        model = gf.load(RELEASED / "1/l2-boosting.model")
        model.grown.record[name] = value
        model.save(tmp_path / "m")
        return gf.load(tmp_path / "m").predict(DEPTH, 80)

    assert np.array_equal(answers(10**30), answers(1e30), equal_nan=True)


def test_a_newer_format_or_method_asks_for_an_upgrade(forest, tmp_path, monkeypatch, command):
    profile, member = forest.to_members()
    container.write_members(tmp_path / "method", (profile, replace(member, type="jungle")))
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT_VERSION", 99)
        forest.save(tmp_path / "format")
    command("inspect", tmp_path / "format").assert_refused("version 99", "upgrade")
    command("inspect", tmp_path / "method").assert_refused("jungle", "upgrade")


def test_a_failed_save_leaves_the_old_file(forest, forest_file, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    forest_file.write_bytes(b"old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=forest_file.name):
        forest.save(forest_file)
    assert [file.read_bytes() for file in forest_file.parent.iterdir()] == [b"old"]


def test_nothing_about_the_run_is_stored(shapes_folder, tmp_path):
    gf.RandomForest(1, 2, threads=2).fit(gf.open_dataset(shapes_folder)).save(tmp_path / "m")
    text = json.dumps([member.facts for member in container.read_members(tmp_path / "m")])
    assert "max_depth" in text
    assert not any(word in text for word in (tmp_path.name, "threads", "device"))


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "m").open("wb") as file:
        file.truncate(container.MAX_BYTES + 1)  # sparse
    with pytest.raises(gf.InputError, match="limit is 64 GB"):
        gf.load(tmp_path / "m")


def spoilt(members, chance):
    """One fact, array or member, at any depth, is replaced by something else."""
    members, i = list(members), chance.randrange(len(members))
    member = members[i]
    if member.members and chance.random() < 0.6:
        members[i] = replace(member, members=spoilt(member.members, chance))
    elif member.arrays and chance.random() < 0.6:
        name = chance.choice(sorted(member.arrays))
        array = member.arrays[name].copy()
        array.reshape(-1).view(np.uint8)[chance.randrange(max(array.nbytes, 1)) :][:1] = chance.randrange(256)
        members[i] = replace(
            member, arrays=member.arrays | {name: chance.choice([array, array, array[1:], array[:0]])}
        )
    else:
        facts = at = json.loads(json.dumps(member.facts or {"none": 0}))
        while isinstance(at[key := chance.choice(sorted(at))], dict) and at[key]:
            at = at[key]
        at[key] = chance.choice([None, -1, 0, 10**30, 1e300, "x", [], [[]], {}, True])
        members[i] = replace(member, facts=facts)
    return tuple(members)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("file", STORED, ids=stored_name)
def test_nonsense_with_a_good_checksum_is_refused_or_still_answers(file, tmp_path):
    chance = random.Random(0)
    members = container.read_members(file, upgrades=UPGRADES)
    n_refused = 0
    for _ in range(int(os.environ.get("GPUFOREST_FUZZ", "40"))):
        container.write_members(tmp_path / "m", spoilt(members, chance), durable=False)
        try:
            model = gf.load(tmp_path / "m", "numpy")  # NumPy checks every index
        except gf.InputError:
            n_refused += 1
        else:
            assert model.predict(DEPTH[:, :9, :9], 24, planes=images_for(file, np.s_[:, :9, :9])).shape == (
                1,
                9,
                9,
            )
            assert model.describe()["method"] in str(model)
    assert n_refused > 10
