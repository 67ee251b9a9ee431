"""The scripts that users copy."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpuforest as gf

SCRIPTS = Path(__file__).parents[2] / "scripts"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *args):
        monkeypatch.setattr(sys, "argv", [name, *map(str, args)])
        runpy.run_path(str(SCRIPTS / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_train(run, shapes_folder, tmp_path):
    for split, pattern in (("train", "0[0-7]_*"), ("test", "*.png")):
        (shapes_folder / split).mkdir()
        for path in sorted(shapes_folder.glob(pattern)):
            path.rename(shapes_folder / split / path.name)
    printed = run("train.py", shapes_folder / "train", shapes_folder / "test", tmp_path / "m")
    report = gf.load(tmp_path / "m").evaluate(gf.open_dataset(shapes_folder / "test"))
    assert printed.strip() == str(report)
    assert (report.n_frames, report.pixel_accuracy > 0.85) == (4, True)


def test_label_live(run, forest, forest_file, shapes_folder):
    labels = forest.predict(np.asarray(Image.open(shapes_folder / "11_depth.png")))
    assert f"11: 1, {(labels == 1).sum()} pixels, at (" in run("label_live.py", forest_file, shapes_folder)
