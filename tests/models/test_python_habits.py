"""What Python users try first."""

import inspect
import pickle
import pydoc
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split

import gpuforest as gf
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from gpuforest.models.registry import CLASSIFIERS, KINDS, estimator_class
from tests.backends.cases import file_bytes

pytestmark = pytest.mark.filterwarnings("ignore::gpuforest.InputWarning")

DEPTH, MASKS = draw_shapes(9, 0, 30, 40)
TRAINABLE = [method for method in KINDS if method != "combination"]


def test_fit_and_score_take_arrays_or_a_dataset():
    data = gf.Dataset.from_arrays(DEPTH, MASKS, FOCAL_PX)
    model = gf.RandomForest(1, 4).fit(DEPTH, MASKS, focal=FOCAL_PX)
    assert file_bytes(model) == file_bytes(gf.RandomForest(1, 4).fit(data))
    scored = (DEPTH > 0) & (MASKS != 255)
    right = (model.predict(DEPTH, FOCAL_PX) == MASKS)[scored].mean()
    assert model.score(DEPTH, MASKS, focal=FOCAL_PX) == model.score(data) == pytest.approx(right)
    with pytest.raises(gf.InputError, match="give depth and its masks"):
        model.fit(DEPTH)
    with pytest.raises(gf.InputError, match="has its own masks"):
        model.fit(data, MASKS)


def test_classes_are_the_values_that_predict_gives():
    model = gf.RandomForest(1, 4)
    assert not hasattr(model, "classes_")
    model.fit(DEPTH, np.where(MASKS == 1, 7, 3))
    likeliest = model.classes_[model.predict_proba(DEPTH[0]).argmax(axis=2)]
    assert model.classes_.tolist() == [3, 7]
    assert np.array_equal(likeliest[DEPTH[0] > 0], model.predict(DEPTH[0])[DEPTH[0] > 0])


@pytest.mark.parametrize("method", TRAINABLE)
def test_a_clone_is_untrained_and_fit_changes_no_parameter(method):
    model = estimator_class(method)(pixels=20, min_offset="2cm")
    before = model.get_params()
    model.fit(DEPTH, MASKS)
    copy = clone(model)
    assert (model.method, type(copy)) == (method, type(model))
    assert model.get_params() == copy.get_params() == before
    assert (is_classifier(copy), is_regressor(copy)) == (method in CLASSIFIERS, method not in CLASSIFIERS)
    with pytest.raises(gf.InputError, match="not trained"):
        copy.predict(DEPTH)


def test_set_params_changes_all_or_nothing_and_reaches_a_last_stage():
    last = gf.RandomForest()
    model = gf.Cascade(last).set_params(last__max_depth=3, tolerance=0.1)
    assert (model.get_params()["last__max_depth"], model.tolerance, last.max_depth) == (3, 0.1, 20)
    for refused in ({"first_depth": 0}, {"depth": 3}, {"last__depth": 3}, {"pixels__x": 1}):
        with pytest.raises(gf.InputError, match=r"depth|pixels__x"):
            model.set_params(tolerance=0.2, **refused)
    assert model.tolerance == 0.1


def test_a_trained_model_keeps_its_bytes_when_parameters_change():
    model = gf.RandomForest(1, 3, device="cpu").fit(DEPTH, MASKS)
    before, labels = file_bytes(model), model.predict(DEPTH)
    model.set_params(max_depth=9, device="numpy")
    assert file_bytes(model) == before
    assert model.predictor.backend.name == "numpy"
    assert np.array_equal(model.predict(DEPTH), labels)


@pytest.mark.parametrize(
    "data", [(DEPTH, MASKS), (list(DEPTH), list(MASKS)), (gf.Dataset.from_arrays(DEPTH, MASKS),)]
)
def test_a_grid_search_finds_the_deeper_forest(data):
    search = GridSearchCV(gf.RandomForest(2), {"max_depth": [1, 8]}, cv=3, error_score="raise").fit(*data)
    assert search.best_params_ == {"max_depth": 8}
    assert search.predict(DEPTH).shape == MASKS.shape


def test_folds_are_datasets_and_are_scored_by_their_mean_iou():
    data = gf.Dataset.from_arrays(DEPTH, MASKS, FOCAL_PX)
    learn, test = train_test_split(data, test_size=len(data) // 2, shuffle=False)
    assert learn.names + test.names == data.names
    scores = cross_val_score(gf.RandomForest(2), data, scoring=gf.mean_iou_scorer, cv=2, error_score="raise")
    model = gf.RandomForest(2).fit(learn)
    assert scores[1] == model.evaluate(test).mean_iou
    assert scores[1] == gf.mean_iou_scorer(model, DEPTH[len(learn) :], MASKS[len(learn) :])


def test_a_class_that_only_the_held_out_fold_has_scores_nothing():
    model = gf.RandomForest(2).fit(DEPTH[1:], MASKS[1:], focal=FOCAL_PX)
    labels = model.predict(DEPTH[0])
    truth = labels.copy()
    rows, columns = np.nonzero(labels == 0)
    truth[rows[:2], columns[:2]] = 7, 9
    n_learnt = len(np.unique(labels[labels != 255]))
    expected = (n_learnt - 2 / len(rows)) / (n_learnt + 2)
    assert gf.mean_iou_scorer(model, DEPTH[:1], truth[None]) == pytest.approx(expected)


def test_a_regressor_is_scored_by_the_variance_that_it_explains():
    targets = np.where(MASKS == 255, np.nan, MASKS.astype(float))
    model = gf.BaggedRegressor(2, 8).fit(DEPTH, targets)
    errors = model.predict(DEPTH) - targets
    expected = 1 - np.nanmean(errors**2) / targets[np.isfinite(errors)].var()
    assert model.score(DEPTH, targets) == pytest.approx(expected)
    assert (cross_val_score(model, DEPTH, targets, cv=2, error_score="raise") < expected).all()


def test_scikit_learn_is_not_needed():
    script = (
        "import sys; sys.modules['sklearn'] = None\n"
        "import gpuforest as gf\n"
        "from gpuforest.data.shapes import draw_shapes\n"
        "data = draw_shapes(2)\n"
        "print(gf.RandomForest(device='numpy').set_params(max_depth=2).fit(*data).score(*data))"
    )
    assert 0.5 < float(subprocess.check_output([sys.executable, "-W", "ignore", "-c", script])) <= 1


def test_repr_shows_only_what_was_changed():
    assert repr(gf.ExtraTrees()) == "ExtraTrees()"
    assert repr(gf.RandomForest(5, device="cpu")) == "RandomForest(n_estimators=5, device='cpu')"
    assert repr(gf.Cascade(gf.AdaBoost(max_depth=1))) == "Cascade(last=AdaBoost(max_depth=1))"


@pytest.mark.parametrize("method", TRAINABLE)
def test_help_explains_each_parameter(method):
    kind = estimator_class(method)
    text = pydoc.render_doc(kind)
    assert all(f" {name}: " in kind.__doc__ for name in inspect.signature(kind).parameters.keys() - {"last"})
    assert "random_state: The seed." in text


def test_notebooks_show_names_as_text():
    data = gf.Dataset.from_arrays(DEPTH, MASKS == 1, class_names={0: "a & b", 1: "<script>"})
    model = gf.RandomForest(1, 2)
    assert "Not trained" in model._repr_html_()
    for shown in (model.fit(data), model.evaluate(data)):
        assert "&lt;script&gt;" in shown._repr_html_()
        assert "<script>" not in shown._repr_html_()


@pytest.mark.parametrize("method", [*CLASSIFIERS, "combination"])
def test_a_labeller_pickles_with_its_options(method):
    model = gf.load(Path(__file__).parents[1] / f"formats/1/{method.replace('combination', 'vote')}.model")
    options = {
        "stride": 2,
        "region": MASKS[0] != 1,
        "mirrored": True,
        "levels": None if method == "knn" else 2,
    }
    labeller = model.labeller(DEPTH.shape[1:], 60, **options)
    assert np.array_equal(pickle.loads(pickle.dumps(labeller)).proba(DEPTH), labeller.proba(DEPTH))


def test_models_and_labellers_pickle_whatever_their_backend(backend):
    model = gf.RandomForest(1, 2, device=backend).fit(DEPTH, MASKS)
    assert pickle.loads(pickle.dumps(model)).device == backend.name
    assert backend.name.encode() in pickle.dumps(model.labeller(DEPTH.shape[1:]))


def test_load_checks_the_kind(forest_file):
    assert gf.load(forest_file, kind=gf.RandomForest).method == "forest"
    with pytest.raises(gf.InputError, match="holds a RandomForest, and not a Cascade"):
        gf.load(forest_file, kind=gf.Cascade)


def test_a_type_checker_knows_the_public_names(tmp_path):
    program = [
        "import gpuforest as gf",
        "reveal_type(gf.load('m').labeller((4, 4)))",
        "reveal_type(gf.load('m', kind=gf.RandomForest).out_of_bag)",
        "reveal_type(gf.AdaBoost(3, learning_rate=0.5).fit(gf.open_dataset('d')))",
        *(f"gf.{name}" for name in gf.__all__),
        "gf.RandomForrest",
    ]
    checking = [sys.executable, "-m", "mypy", "--cache-dir", tmp_path, "--follow-imports=silent"]
    (tmp_path / "program.py").write_text("\n".join(program))
    checkout = Path(__file__).parents[2]
    said = subprocess.run(
        [*checking, tmp_path / "program.py"], capture_output=True, text=True, cwd=checkout
    ).stdout
    assert all(name in said for name in ("labeller.Labeller", "metrics.Report | None", "adaboost.AdaBoost"))
    assert [line for line in said.splitlines() if "error:" in line and "RandomForrest" not in line] == []
    assert "RandomForrest" in said
    assert Path(gf.__file__).with_name("py.typed").exists()
