import itertools

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.backends import open_backend
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from gpuforest.models.evaluation.metrics import MemberErrors
from gpuforest.models.labelling.merging import Mean, Vote
from gpuforest.models.labelling.predictor import as_evidence, as_proba
from tests.backends.cases import file_bytes

NUMPY = open_backend("numpy")
DEPTH = draw_shapes(2, seed=1)[0]


@pytest.fixture(scope="module")
def members(shapes):
    """One good and two poor."""
    kinds = gf.GradientBoosting(20, pixels=1000), gf.RandomForest(1, 2), gf.NaiveBayes(pool_size=6)
    return [model.set_params(refine=False).fit(shapes) for model in kinds]


@pytest.fixture(scope="module")
def held_out():
    return gf.Dataset.from_arrays(*draw_shapes(12, seed=7), FOCAL_PX)


def test_three_independent_voters_who_are_right_80_percent_of_the_time():
    """Every combination of five cases each. A wrong voter is surer than a right one, and still outvoted."""
    is_right = np.array(list(itertools.product([1, 1, 1, 1, 0], repeat=3))).T
    evidence = [as_evidence(np.where(each[:, None], [0.51, 0.49], [0.01, 0.99])) for each in is_right]
    assert (Vote(np.full(3, 1 / 3)).merge(evidence, NUMPY).argmax(axis=1) == 0).mean() == pytest.approx(0.896)


def test_a_tied_vote_goes_to_the_surer_member():
    evidence = [as_evidence(np.array([proba])) for proba in ([0.6, 0.4], [0.1, 0.9])]
    assert Vote(np.full(2, 0.5)).merge(evidence, NUMPY).argmax() == 1


@pytest.mark.parametrize("count", [2, 5])
def test_uncorrelated_members_leave_one_mth_of_the_squared_error(count):
    truth, errors = np.array([0.6, 0.4]), np.array(list(itertools.product([0.2, -0.2], repeat=count))).T
    evidence = [as_evidence(truth + error[:, None] * [1, -1]) for error in errors]
    merged = as_proba(Mean(np.full(count, 1 / count)).merge(evidence, NUMPY))
    assert np.mean((merged - truth) ** 2) == pytest.approx(0.2**2 / count, rel=1e-4)


def test_a_posterior_worked_by_hand():
    """Two observations at 0.8 against two at 0.4 are 4 to 1, and the prior is 1 to 2."""
    own_proba = np.repeat([[0.8], [0.4]], 1000, axis=1)
    assert Mean.posterior(np.array([1.0, 2.0]), own_proba, 2).weights == pytest.approx(
        [2 / 3, 1 / 3], abs=1e-3
    )


def test_the_average_is_the_mean_of_the_probabilities(members):
    expected = np.mean([member.predict_proba(DEPTH) for member in members], axis=0)
    assert gf.combine(members).predict_proba(DEPTH) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("by", ["stacking", "bayesian"])
def test_fitted_weights_find_the_good_member(by, members, held_out, new_shapes):
    model = gf.combine(members, by, held_out)
    score, mean, good = (m.evaluate(new_shapes).mean_iou for m in (model, gf.combine(members), members[0]))
    assert score > mean + 0.01
    assert score > good - 0.005
    assert model.weights.argmax() == 0
    assert f"{model.weights[0]:.4f}" in str(model)


def test_tempering_keeps_similar_members_in_play(shapes, held_out):
    twins = [gf.RandomForest(3, 8, pixels=500, random_state=seed).fit(shapes) for seed in (0, 1)]
    assert gf.combine(twins, "bayesian", held_out).weights.min() > 0.2
    assert gf.combine(twins, "bayesian", held_out, observations=4800).weights.min() < 1e-6


def test_combinations_nest_and_survive_their_file(members, held_out, tmp_path):
    model = gf.combine([gf.combine(members, "stacking", held_out), gf.combine(members, "vote")])
    model.save(tmp_path / "model")
    loaded = gf.load(tmp_path / "model")
    assert np.array_equal(loaded.predict_proba(DEPTH), model.predict_proba(DEPTH))
    assert file_bytes(loaded) == file_bytes(model)


def test_members_may_round_depth_differently(plain_forest, shapes):
    coarse = gf.RandomForest(2, 8, resolution="2mm", pixels=500, refine=False).fit(shapes)
    expected = (plain_forest.predict_proba(DEPTH) + coarse.predict_proba(DEPTH)) / 2
    assert gf.combine([coarse, plain_forest]).predict_proba(DEPTH) == pytest.approx(expected, abs=1e-5)


def test_frames_that_were_trained_on_bring_a_warning(members, shapes):
    with pytest.warns(gf.InputWarning, match="3 of these 3 frames were trained on"):
        gf.combine(members, "bayesian", shapes[:3])


@pytest.mark.parametrize(
    ("values", "names", "words"),
    [
        ([0, 1, 5], None, "only model 1 has 2; only model 2 has 5"),
        ([0, 1, 1], None, "only model 1 has 2\\."),
        ([0, 1, 2], {0: "0", 1: "1", 2: "box"}, r"only model 2 has 2 \(box\)"),
    ],
)
def test_classes_that_differ_are_named(forest, values, names, words):
    depth, labels = draw_shapes(2)
    other = gf.RandomForest(1, 2).fit(
        gf.Dataset.from_arrays(depth, np.array(values)[labels], FOCAL_PX, class_names=names)
    )
    with pytest.raises(gf.InputError, match=words):
        gf.combine([forest, other])


def test_the_command(members, shapes_folder, tmp_path, command):
    files = [tmp_path / name for name in "abc"]
    for member, file in zip(members, files, strict=True):
        member.save(file)
    out = tmp_path / "all"
    done = command("combine", *files, "--by", "bayesian", "--data", shapes_folder, "-o", out, "--json").json
    assert done["weights"] == gf.load(out).weights.tolist()
    assert command("evaluate", out, shapes_folder, "--json").json["mean_iou"] > 0.8
    assert "naive-bayes" in command("inspect", out).out
    command("combine", *files, "--by", "stacking", "-o", out).assert_refused("--data")
    command("combine", *files, "--data", shapes_folder, "-o", out).assert_refused("takes no data")
    command("combine", files[0], "-o", out).assert_refused("from 2")
    command("combine", *files, "-o", files[0]).assert_refused("another name")
    command(
        "combine", *files, "--by", "bayesian", "--data", shapes_folder, "--prior", 1, "-o", out
    ).assert_refused("each of the 3")


def test_error_correlation_worked_by_hand():
    """Each of three members is wholly wrong on a shared pixel and on one of its own, among four."""
    errors, wrong = MemberErrors(3), [[1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 0, 1]]
    errors.add([np.eye(2)[each] for each in wrong], np.zeros(4, int))
    curve = errors.curve()
    assert (curve.member_error, curve.correlation) == (1, 0.5)
    assert curve.errors == curve.predicted == pytest.approx([1, 0.75, 2 / 3])
    assert curve.wrong_shares == [0.5, 0.25, 0.25]


def test_evaluate_reports_what_more_trees_give(plain_forest, members, new_shapes):
    report = plain_forest.evaluate(new_shapes, ensemble=True)
    curve = report.ensemble
    assert curve.sizes == [1, 2, 3]
    assert 0.1 < curve.correlation < 0.9
    assert curve.errors[-1] < curve.errors[0]
    assert curve.wrong_shares[-1] == pytest.approx(1 - report.pixel_accuracy)
    assert "correlation c" in str(report)
    assert members[0].evaluate(new_shapes, ensemble=True).ensemble is None


def test_models_come_as_a_list_with_a_name_for_each(forest):
    with pytest.raises(gf.InputError, match="as one list"):
        gf.combine(forest, forest)
    with pytest.raises(gf.InputError, match="one for each of the 2"):
        gf.combine([forest, forest], names=["a"])
