import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from gpuforest.models.registry import CLASSIFIERS
from tests.backends.cases import file_bytes


def test_the_command_trains_what_python_trains(command, shapes_folder, tmp_path):
    flags = "--trees 2 --max-depth 6 --pixels 300 --seed 5 --criterion gini --balanced"
    flags += " --max-offset 40cm --augment --copies 1"
    done = command("train", shapes_folder, "-o", tmp_path / "new" / "m", *flags.split())
    model = gf.RandomForest(2, 6, pixels=300, random_state=5, criterion="gini", balanced=True, max_offset=0.4)
    model.fit(gf.open_dataset(shapes_folder), augment=gf.Augmentation(1))
    assert (tmp_path / "new" / "m").read_bytes() == file_bytes(model)
    assert "by the trees that did not learn from it" in done.out
    assert "Device: " in done.err


@pytest.mark.parametrize("method", CLASSIFIERS)
def test_every_method_works_with_every_command(method, command, shapes_folder, tmp_path):
    model = tmp_path / "m"
    assert (
        command("train", shapes_folder, "-o", model, "--method", method, "--pixels", 100, "--json").json[
            "method"
        ]
        == method
    )
    assert method in command("inspect", model).out
    assert command("evaluate", model, shapes_folder, "--json").json["pixel_accuracy"] > 0.8
    assert command("label", model, shapes_folder / "00_depth.png", "-o", tmp_path / "out").code == 0
    assert set(np.unique(Image.open(tmp_path / "out" / "00_label.png"))) == {0, 1, 2, 255}


def test_a_cascade_hands_tree_settings_to_its_last_stage(command, shapes_folder, tmp_path):
    flags = "--method cascade --last forest --trees 2 --first-depth 3 --features depth --pixels 100 --json"
    facts = command("train", shapes_folder, "-o", tmp_path / "m", *flags.split()).json
    assert (facts["first_stage"]["depth"], facts["last_stage"]["method"], facts["last_stage"]["trees"]) == (
        3,
        "forest",
        2,
    )


def empty(folder):
    for file in folder.iterdir():
        file.unlink()


def truncate(folder):
    (folder / "03_depth.png").write_bytes((folder / "03_depth.png").read_bytes()[:900])


def mismatch(folder):
    Image.fromarray(np.zeros((40, 40), np.uint8)).save(folder / "05_label.png")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (empty, ["shapes"]),
        (truncate, ["03_depth.png"]),
        (mismatch, ["05_label.png", "05_depth.png", "40×40", "80×60"]),
    ],
)
def test_bad_data_leaves_an_existing_model_intact(command, shapes_folder, forest_file, spoil, words):
    before = forest_file.read_bytes()
    spoil(shapes_folder)
    command("train", shapes_folder, "-o", forest_file).assert_refused(*words)
    assert forest_file.read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--trees 0", "--trees is 0"),
        ("--method jungle", "gradient-boosting"),
        ("--learning-rate 0.1", "--learning-rate does not apply to forest"),
        ("--last forest", "--last does not apply"),
        ("--min-offset 1m --max-offset 1cm", "--min-offset (1m) is above --max-offset"),
        ("--copies 2", "add --augment"),
        ("--focal 0.5", "in pixels"),
    ],
)
def test_bad_flags_are_named(command, shapes_folder, tmp_path, flags, words):
    command("train", shapes_folder, "-o", tmp_path / "m", *flags.split()).assert_refused(words)


def test_the_model_cannot_replace_a_frame_or_a_folder(command, shapes_folder):
    command("train", shapes_folder, "-o", shapes_folder / "00_label.png").assert_refused("another name")
    command("train", shapes_folder, "-o", shapes_folder).assert_refused("is a folder")


def test_a_damaged_model_is_one_clear_message(command, shapes_folder, forest_file):
    forest_file.write_bytes(forest_file.read_bytes()[:-9])
    command("evaluate", forest_file, shapes_folder).assert_refused(forest_file, "damaged")


def test_ctrl_c_exits_with_130_and_keeps_the_old_model(command, shapes_folder, forest_file, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    before = forest_file.read_bytes()
    monkeypatch.setattr("gpuforest.training.trees.grower.GrowingTree.grow", interrupt)
    assert command("train", shapes_folder, "-o", forest_file).code == 130
    assert forest_file.read_bytes() == before


def test_a_validation_folder_is_not_learnt_from_unless_asked(command, shapes_folder, tmp_path):
    for file in list(shapes_folder.glob("*.png")):
        split = shapes_folder / ("Val" if file.name < "03" else "train/test" if file.name < "04" else "train")
        split.mkdir(parents=True, exist_ok=True)
        file.rename(split / file.name)
    data = gf.open_dataset(shapes_folder)
    in_train = [i for i, name in enumerate(data.names) if name.startswith("train/")]
    model_file = tmp_path / "m.gpuforest"
    train = "train", shapes_folder, "-o", model_file, "--trees", 1
    assert command(*train).err.count("keeping those in Val/ for scoring") == 1
    assert "trained on" not in command("evaluate", model_file, shapes_folder / "Val").err
    assert f"{len(in_train)} of these {len(data)}" in command("evaluate", model_file, shapes_folder).err
    assert "for scoring" not in command(*train, "--all-splits").err
    assert f"{len(data)} of these {len(data)}" in command("evaluate", model_file, shapes_folder).err

    weights = np.arange(1.0, len(data) + 1)
    by_default = gf.RandomForest(n_estimators=1).fit(data, sample_weight=weights)
    chosen = gf.RandomForest(n_estimators=1).fit(data[in_train], sample_weight=weights[in_train])
    assert np.array_equal(by_default.grown.trees.nodes, chosen.grown.trees.nodes)
