import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from gpuforest.body.parts import PART_COLOURS
from gpuforest.reports import demo


def test_the_demo_trains_scores_and_draws_and_can_be_run_again(command, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "_KEY_POSES", 2)
    monkeypatch.setattr(demo, "_ANIMATED_FRAMES", 3)
    result = command("demo", "-o", tmp_path, "--frames", 60, "--threads", 1, "--json").json
    assert result["parts"]["mean_class_accuracy"] > 0.3
    assert result["joints"]["share_within"] > 0.5
    rescored = gf.load(result["model"]).evaluate(gf.open_dataset(tmp_path / "test"))
    assert rescored.mean_iou == result["parts"]["mean_iou"]
    with Image.open(result["picture"]) as picture:
        assert set(PART_COLOURS) <= set(map(tuple, np.reshape(picture, (-1, 3)).tolist()))
    with Image.open(result["animation"]) as animation:
        assert animation.n_frames > 12
    with Image.open(result["people_picture"]) as picture, Image.open(result["people_animation"]) as animation:
        assert (np.ptp(np.array(picture), axis=2) > 50).mean() > 0.03  # the people are in colour
        assert animation.n_frames == 3

    again = command("demo", "-o", tmp_path, "--frames", 10, "--threads", 1)
    assert "from 10 simulated frames" in again.out
    assert len(gf.open_dataset(tmp_path / "train")) == 10


@pytest.mark.parametrize("name", ["demo.png", "about.txt"])
def test_a_users_folder_is_never_touched(command, tmp_path, name):
    (tmp_path / name).write_bytes(b"mine")
    command("demo", "-o", tmp_path).assert_refused(name, "new folder")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [(name, b"mine")]


@pytest.mark.parametrize(("option", "value"), [("--frames", 3), ("--device", "abacus"), ("--threads", 0)])
def test_bad_options_are_refused_before_anything_is_written(command, tmp_path, option, value):
    command("demo", "-o", tmp_path / "out", option, value).assert_refused(value)
    assert not (tmp_path / "out").exists()
