"""Training's choice of refinement, and its score of itself."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from gpuforest.backends import open_backend
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from gpuforest.models.evaluation.metrics import Report, confusion_matrix
from gpuforest.models.registry import CLASSIFIERS, estimator_class
from gpuforest.training.bagging import default_pixels, default_trees
from tests.backends.cases import CASES, at_full_strength, file_bytes


def cables(n_frames, seed, n_with_cable=None):
    """A table with a box on it, and a cable that is one or two pixels wide and 8 mm high."""
    random = np.random.default_rng(seed)
    y, x = np.indices((90, 120))
    labels = np.zeros((n_frames, *y.shape), np.uint8)
    for i, own in enumerate(labels):
        top, left, row = random.integers((0, 0, 15), (55, 85, 75))
        own[top : top + 35, left : left + 35] = 1
        if i < (n_with_cable or n_frames):
            own[(abs(y - row - 10 * np.sin(x / 15 + left)) < 0.5 + i % 2 / 2) & (own == 0)] = 2
    depth = 1000 - np.array([0, 150, 8])[labels] + random.integers(0, 2, labels.shape)
    return depth.astype(np.uint16), labels


def losses(model, depth, labels):
    """What refinement takes from each class's IoU, and the IoU that is left."""
    both = (model.labeller(focal=120, refine=refine)(depth) for refine in (False, True))
    plain, refined = (Report([], confusion_matrix(labels.ravel(), each.ravel(), 3), 0).iou for each in both)
    return plain - refined, refined


@pytest.mark.parametrize(
    ("n_frames", "n_with_cable", "settings"),
    [(12, 12, {}), (5, 5, {}), (1, 1, {}), (30, 2, {}), (6, 6, {"validation_fraction": 0})],
)
def test_refinement_spares_a_thin_class(n_frames, n_with_cable, settings):
    model = gf.RandomForest(pixels=3000, **settings).fit(*cables(n_frames, 0, n_with_cable), focal=120)
    lost, left = losses(model, *cables(4, 1))
    assert lost.max() < 0.01
    assert left[2] > 0.6
    assert losses(at_full_strength(model), *cables(4, 1))[0][2] > 0.2


def test_refinement_is_kept_where_it_gains(shapes, new_shapes):
    refined, plain = (gf.RandomForest(4, pixels=300, refine=refine).fit(shapes) for refine in (True, False))
    gains = refined.evaluate(new_shapes).iou - plain.evaluate(new_shapes).iou
    assert gains.min() > -0.01
    assert gains.mean() > 0.01


def test_classes_weights_give_the_same_bytes_on_every_backend(backend, shapes):
    model = at_full_strength(gf.RandomForest(2, 6, pixels=99, validation_fraction=0).fit(shapes[:4]), True)
    depth = draw_shapes(1, 5, 21, 30)[0]
    found, expected = (model.set_params(device=each).predict_proba(depth, 80) for each in (backend, "numpy"))
    assert found.tobytes() == expected.tobytes()
    unweighted = at_full_strength(model).predict_proba(depth, 80)
    assert expected[..., 2].sum() > unweighted[..., 2].sum()


@pytest.mark.parametrize("method", CLASSIFIERS)
def test_every_method_scores_itself_about_as_new_frames_do(method, shapes, tmp_path):
    kind = estimator_class(method)
    small = {"n_estimators": 10} if "n_estimators" in kind.takes else {}
    small |= {"last": gf.GradientBoosting(6)} if method == "cascade" else {}
    small |= {"pool_size": {"bagging": 32, "knn": 6}[method]} if method in ("bagging", "knn") else {}
    model = kind(pixels=150, **small).fit(shapes)
    new = model.evaluate(gf.Dataset.from_arrays(*draw_shapes(10, seed=1), focal=FOCAL_PX))
    assert model.held_out.pixel_accuracy == pytest.approx(new.pixel_accuracy, abs=0.05)
    assert model.held_out.mean_iou == pytest.approx(new.mean_iou, abs=0.13)  # of a few small frames
    model.save(tmp_path / "m")
    assert model.held_out.summary() in str(gf.load(tmp_path / "m"))


def test_the_score_of_frames_that_are_held_out_is_that_of_their_labels(shapes):
    model = gf.RandomForest(3, pixels=200, validation_fraction=0.25)
    _, checking = model.prepare(shapes).hold_out(0.25)
    held_out = model.fit(shapes).held_out
    with pytest.warns(gf.InputWarning, match="trained on"):
        labelled = model.evaluate(shapes[np.flatnonzero(checking.in_use)])
    assert held_out.n_frames == 6
    assert held_out.iou == pytest.approx(labelled.iou, abs=0.005)


@pytest.mark.filterwarnings("ignore::gpuforest.InputWarning")
@pytest.mark.parametrize("case", CASES)
def test_data_at_the_edges_of_what_is_allowed_is_scored_or_not_and_stored(case, tmp_path):
    for model in gf.RandomForest(2, 4), gf.Cascade(gf.GradientBoosting(1, 3), first_depth=1):
        model.fit(*CASES[case](), focal=30).save(tmp_path / "m")
        assert gf.load(tmp_path / "m").describe() == model.describe()


def test_a_forest_of_the_last_release_is_never_scored_on_frames_that_it_has_learnt_from():
    depth = np.random.default_rng(0).integers(500, 3000, (340, 4, 6), np.uint16)
    data = gf.Dataset.from_arrays(depth, depth > 2000, 9)
    model = gf.RandomForest(1, 2, features="depth", validation_fraction=0).fit(data)
    model.grown.record["out_of_bag_frames"] = 120
    model._fitted = replace(model.fitted, settings=replace(model.fitted.settings, validation_fraction=None))
    for n_trees in 2, 3:
        model = gf.RandomForest(n_trees, 2, features="depth").fit(data, resume=model)
        assert model.fitted.score.by == "out-of-bag"


def near_copies(n_scenes, n_copies, seed=0):
    """(scenes, copies, H, W) depth and labels. Only a scene's own copies tell which of its blocks is what."""
    random = np.random.default_rng(seed)
    blocks = np.ones((12, 12), int)
    depth = np.kron(random.integers(600, 3000, (n_scenes, 1, 5, 6)), blocks)
    labels = np.kron(random.integers(0, 4, (n_scenes, 1, 5, 6)), blocks)
    shifts = random.integers(0, 3, (n_copies, 2))
    depth, labels = (
        np.hstack([each[..., y : y + 56, x : x + 68] for y, x in shifts]) for each in (depth, labels)
    )
    return (depth + random.integers(0, 5, depth.shape)).astype(np.uint16), labels.astype(np.uint8)


@pytest.mark.parametrize("name", ["{scene}/{copy}", "{scene}-{copy}", "{copy}-{scene}", "{copy}/{scene}"])
@pytest.mark.parametrize("image", ["depth", "colour"])
def test_near_copies_never_vouch_for_one_another(tmp_path, name, image):
    depth, labels = near_copies(6, 5)
    pictures = depth if image == "depth" else (depth // 12).astype(np.uint8)
    for scene, copy in np.ndindex(6, 5):
        stem = tmp_path / name.format(scene=scene, copy=copy)
        stem.parent.mkdir(exist_ok=True)
        Image.fromarray(pictures[scene, copy]).save(f"{stem}_{image}.png")
        Image.fromarray(labels[scene, copy]).save(f"{stem}_label.png")
    data = gf.open_dataset(tmp_path, focal=70)
    model = gf.RandomForest(3, pixels=400).fit(data)
    with pytest.warns(gf.InputWarning, match="trained on"):
        assert model.evaluate(data[:3]).pixel_accuracy > 0.8
    assert model.held_out.pixel_accuracy < 0.4


@pytest.mark.parametrize("n_copies", [1, 12])
def test_there_is_no_score_of_one_scene(n_copies):
    depth, labels = (each[0] for each in near_copies(1, n_copies))
    model = gf.RandomForest(3, pixels=200).fit(depth, labels, focal=70)
    assert (model.held_out, model.out_of_bag, model.describe()["held_out"]) == (None, None, None)
    assert "No score" in str(model)
    assert "IoU" not in str(model)


def test_different_strokes_do_not_tell_near_copies_apart():
    depth, labels = (each[0] for each in near_copies(1, 4))
    strokes = np.where(np.arange(56)[:, None] // 4 == 3 * np.arange(4)[:, None, None], labels, 255)
    assert gf.RandomForest(2, pixels=200).fit(depth, strokes, focal=70).held_out is None


def test_folders_that_sort_frames_by_class_are_not_recordings(tmp_path):
    for i, (depth, labels) in enumerate(zip(*draw_shapes(12), strict=True)):
        (folder := tmp_path / str(i % 2)).mkdir(exist_ok=True)
        Image.fromarray(depth * np.isin(labels, (0, 1 + i % 2))).save(folder / f"{i}_depth.png")
        Image.fromarray(labels.astype(np.uint8)).save(folder / f"{i}_label.png")
    model = gf.RandomForest(pixels=300).fit(gf.open_dataset(tmp_path, focal=FOCAL_PX))
    assert model.held_out.iou.min() > 0.2


@pytest.mark.parametrize("backend", ["cpu", "cuda"], indirect=True)
def test_frames_that_are_spared_give_the_same_bytes_on_every_backend(backend):
    depth = np.random.default_rng(0).integers(500, 3000, (333, 4, 6), np.uint16)
    first, second = (
        gf.RandomForest(1, 3, features="depth", device=each).fit(depth, depth > 2000, focal=9)
        for each in (backend, open_backend("numpy"))
    )
    assert (first.fitted.score.by, first.held_out.n_frames) == ("hold-out", 33)
    assert file_bytes(first) == file_bytes(second)


def test_no_default_takes_a_step_down_as_frames_are_added():
    depth = np.random.default_rng(0).integers(500, 3000, (900, 16, 16), np.uint16)
    labels = np.zeros(depth.shape, np.uint8)
    labels[:, 0, :4] = 1
    whole = gf.RandomForest().prepare(gf.Dataset.from_arrays(depth, labels, 9))
    learnt = []
    for n_frames in (9, 10, 199, 200, 300, 301, 331, 332, 343, 344, 640, 641, 900):
        learning, _ = replace(whole, in_use=np.arange(900) < n_frames).hold_out(None)
        learnt.append(learning.n_frames)
        common, rare = learning.quota(0, 40).sum(axis=0)
        assert rare / common > 5 * 4 / 252
    assert learnt == sorted(learnt)
    counts = np.arange(1, 20_000)
    trees = np.array([*map(default_trees, counts)])
    samples = counts * trees * [*map(default_pixels, counts)]
    assert np.abs(np.diff(trees)).max() == 1
    assert (samples > 0.99 * np.maximum.accumulate(samples)).all()
