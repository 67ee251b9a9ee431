"""Scoring, and the commands, with a model of the user's own maps."""

import json

import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from tests.features.scenes import painted

DEPTH, _, MASKS = painted(6, height=32)
MAPS = (MASKS[:, ::2, ::2, None] * [3, -2] + np.random.default_rng(0).normal(0, 0.1, (6, 16, 20, 2))).astype(
    "f"
)
DATA = gf.Dataset.from_arrays(DEPTH, MASKS, 40, planes={"mine": MAPS})


@pytest.fixture(scope="module")
def model():
    return gf.RandomForest(2, 6, features="depth,mine").fit(DATA[:4])


def test_a_dataset_is_assessed_with_its_pictures(model):
    assessment = gf.assess(model, DATA[4:])
    assert assessment.report.mean_iou == model.evaluate(DATA[4:]).mean_iou > 0.8
    assert assessment.to_html().count("data:image/png") >= 8
    with pytest.raises(gf.InputError, match="give `focal` where it is made"):
        gf.assess(model, DATA, focal=40)


@pytest.mark.parametrize("layout", ["{name}_{role}.png", "{role}/{name}.png"])
def test_the_commands_read_them_from_files(layout, model, command, tmp_path):
    folder = tmp_path / "frames"
    (folder / "own_planes" / "mine").mkdir(parents=True)
    for i in (4, 5):
        np.save(folder / "own_planes" / "mine" / f"{i}.npy", MAPS[i])
        for role, image in (("depth", DEPTH[i]), ("label", MASKS[i])):
            path = folder / layout.format(name=i, role=role)
            path.parent.mkdir(exist_ok=True)
            Image.fromarray(image).save(path)
    model.save(tmp_path / "m")
    words = tmp_path / "m", folder, "--focal", 40
    done = command("evaluate", *words, "--report", tmp_path / "r.html", "--json")
    assert json.loads(done.out)["mean_iou"] == model.evaluate(DATA[4:]).mean_iou
    assert "leaving out" not in done.err
    assert "data:image/png" in (tmp_path / "r.html").read_text()
    assert command("label", *words, "-o", tmp_path / "out", "--overlay").code == 0
    labels = np.array(Image.open(next((tmp_path / "out").rglob("5_label.png"))))
    assert np.array_equal(labels, model.predict(DATA.using(model.profile.families).frame(5)))
    (folder / "own_planes" / "mine" / "5.npy").write_bytes(b"")
    command("evaluate", *words).assert_refused("5.npy cannot be read")
    (folder / "own_planes" / "mine" / "5.npy").unlink()
    command("evaluate", *words).assert_refused("own_planes/mine/FRAME.npy")
