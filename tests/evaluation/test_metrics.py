import numpy as np
import pytest
from sklearn import metrics

import gpuforest as gf
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from gpuforest.models.evaluation.metrics import mean_iou_interval


def test_scores_match_scikit_learns(forest):
    depth, labels = draw_shapes(3, seed=1)
    labels[:, :10] = 255
    report, scored = (
        forest.evaluate(gf.Dataset.from_arrays(depth, labels, FOCAL_PX)),
        (depth > 0) & (labels != 255),
    )
    truth, predicted, proba = (
        labels[scored],
        forest.predict(depth)[scored],
        forest.predict_proba(depth)[scored],
    )
    assert np.array_equal(report.confusion, metrics.confusion_matrix(truth, predicted))
    assert report.pixel_accuracy == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert report.mean_class_accuracy == pytest.approx(metrics.balanced_accuracy_score(truth, predicted))
    assert report.iou == pytest.approx(metrics.jaccard_score(truth, predicted, average=None))
    assert report.log_loss == pytest.approx(metrics.log_loss(truth, proba), rel=1e-4)


def test_an_absent_class_is_left_out_of_the_means():
    report = gf.Report(["a", "b", "c"], np.array([[3, 1, 0], [0, 4, 0], [0, 0, 0]]), 1)
    assert (report.mean_class_accuracy, report.mean_iou) == pytest.approx((0.875, 0.775))
    assert report.to_dict()["classes"][2] == {"name": "c", "pixels": 0, "accuracy": None, "iou": None}


def test_scoring_training_frames_brings_a_warning(forest, shapes):
    with pytest.warns(gf.InputWarning, match="2 of these 2 frames were trained on"):
        forest.evaluate(shapes[:2])


def test_more_pixels_of_the_same_frames_do_not_narrow_an_interval():
    good, poor = [[9, 9], [10, 10], [10, 10]], [[5, 5], [10, 10], [10, 10]]
    few, many = (mean_iou_interval(np.array([good, poor] * count)) for count in (5, 80))
    assert mean_iou_interval(1000 * np.array([good, poor] * 5)) == pytest.approx(few)
    assert few[0] < many[0] < 7 / 13 < many[1] < few[1]
