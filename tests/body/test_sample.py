from pathlib import Path

import gpuforest as gf
from gpuforest.body.parts import PART_NAMES
from gpuforest.body.scores import evaluate_joints

SAMPLE = Path(__file__).parents[2] / "datasets" / "sample"


def test_the_sample_still_looks_like_the_simulators_frames(body_model):
    data = gf.open_dataset(SAMPLE)
    assert tuple(entry.name for entry in data.description.classes) == PART_NAMES
    assert body_model.evaluate(data).mean_class_accuracy > 0.45
    assert evaluate_joints(body_model, SAMPLE).share_within > 0.7
