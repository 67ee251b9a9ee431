import pytest
from PIL import Image

import gpuforest as gf


def test_methods_share_one_held_out_split(command, shapes_folder, tmp_path):
    flags = "--method forest,naive-bayes --method knn --pixels 200 --features depth --no-refine --json"
    done = command("compare", shapes_folder, *flags.split(), "--plot", tmp_path / "plot.png")
    found = done.json
    assert (found["training_frames"], found["held_out_frames"], found["pixels"]) == (9, 3, 200)
    assert [entry["method"] for entry in found["entries"]] == ["forest", "naive-bayes", "knn"]
    assert found["entries"][0]["training_error"] < found["entries"][0]["held_out_error"]
    assert "trained on" not in done.err
    assert Image.open(tmp_path / "plot.png").width > 1000


def test_scores_are_those_of_the_model_trained_alone(shapes, new_shapes):
    result = gf.compare(shapes, new_shapes, methods=["extra-trees"], pixels=300)
    (entry,), report = result.entries, gf.ExtraTrees(pixels=300).fit(shapes).evaluate(new_shapes)
    assert (entry.mean_iou, entry.held_out_error) == pytest.approx(
        (report.mean_iou, 1 - report.pixel_accuracy)
    )
    assert entry.mean_iou_interval[0] < entry.mean_iou < entry.mean_iou_interval[1]
    assert f"{entry.mean_iou:.4f}" in str(result)


def test_refusals(command, shapes_folder, shapes):
    command("compare", shapes_folder, "--method", "jungle").assert_refused("jungle")
    command("compare", shapes_folder, "--plot", "plot.gif").assert_refused(".svg")
    with pytest.raises(gf.InputError, match="`test`"):
        gf.compare(shapes[:3])
