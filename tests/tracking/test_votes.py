from dataclasses import replace

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.backends.reference.bodies import decode
from gpuforest.body.tracking import fitting, mlp
from gpuforest.body.tracking.annotations import SOME_PART, AnnotatedFrame
from gpuforest.body.tracking.votes import N_CLASSES, N_JOINTS, N_OUTPUTS, OffsetVotes, UNet
from gpuforest.core.container import MALFORMED

SMALL = gf.VoteSettings(n_trees=3, max_leaves=200, code_length=16, width=48, pixels=400, passes=4)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bodies")
    gf.write_dataset(gf.SimulatorSettings(0, 160, 120, turned_share=0), folder, 150, threads=1)
    return folder


def test_votes_are_fitted_to_a_dataset_and_kept_in_the_models_file(command, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "VoteSettings", lambda: SMALL)
    model_file = tmp_path / "own.gpuforest"
    trained = command("train", folder, "-o", model_file, "--trees", 1, "--pixels", 50, "--votes", "--json")
    assert trained.json["votes"]["code_length"] == 16
    gf.write_dataset(gf.SimulatorSettings(1, 160, 120, turned_share=0), tmp_path / "new", 12, threads=1)
    scores = command("evaluate", model_file, tmp_path / "new", "--json").json
    assert scores["recall"] > 0.7
    assert scores["joints"]["share_within"] > 0.4


def test_votes_need_joints(command, shapes_folder, tmp_path):
    command("train", shapes_folder, "-o", tmp_path / "m", "--votes").assert_refused("joints.csv")


def test_a_model_without_votes_borrows_the_packaged_ones(alone):
    model = gf.RandomForest(1, 4, pixels=50).fit(
        gf.Dataset.from_arrays(
            alone.depth_mm, alone.parts < 31, alone.focal_px, class_names={0: "floor", 1: "Person"}
        )
    )
    (person,) = gf.PeopleTracker((240, 320), alone.focal_px, model=model)(alone.depth_mm)
    assert np.median(np.linalg.norm(person.joints_m - alone.joints_m, axis=1)) < 0.04


def test_joints_tell_whose_each_pixel_is_and_roughly_which_part(walk):
    frame = walk[0]
    is_body = frame.people > 0
    guessed = AnnotatedFrame.by_joints(
        frame.depth_mm,
        frame.camera,
        np.where(is_body, SOME_PART, frame.parts).astype(np.uint8),
        frame.joints_m,
    )
    assert (guessed.people == frame.people)[is_body].mean() > 0.98
    assert (guessed.parts == frame.parts)[is_body].mean() > 0.45


def test_a_room_gives_a_cut_out_of_each_person_in_the_rooms_own_axes(packaged, walk):
    cut_outs = fitting.gather_examples(packaged, walk[:1], seed=0)
    alone = [each for each in cut_outs if len({*each.people[each.depth_mm > 0]} - {0}) == 1]
    assert len(alone) >= 2 * len(walk[0].joints_m)
    for each in alone:
        rows, columns = np.nonzero((each.parts == 0) & (each.depth_mm > 0))
        if len(rows):
            neck_m = each.camera.points(columns, rows, each.depth_mm[rows, columns] / 1000).mean(axis=0)
            assert np.linalg.norm(each.joints_m[:, 1] - neck_m, axis=1).min() < 0.15


def test_the_gradients_are_those_of_the_loss():
    rng = np.random.default_rng(0)
    outputs = rng.normal(size=(4, N_OUTPUTS))
    parts = np.array([0, 7, 19, 31])
    true_m = rng.normal(0, 0.2, (4, 20, 3))

    def loss(outputs):
        proba, offsets_m, spreads_m = decode(outputs, N_CLASSES, N_JOINTS)
        errors = np.square(offsets_m - true_m).sum(axis=2) / spreads_m**2
        votes = 3 * np.log(spreads_m) + (mlp.DEGREES + 3) / 2 * np.log1p(errors / mlp.DEGREES)
        return (votes * mlp.JOINT_WEIGHTS[parts]).sum() - np.log(proba[range(4), parts]).sum()

    step = rng.normal(0, 1e-6, outputs.shape)
    expected = (mlp.output_gradients(outputs, parts, true_m) * step).sum()
    assert loss(outputs + step) - loss(outputs) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("name", ["levels", "steps", "splits", "layer_1", "context_layer", "person_weights"])
def test_votes_that_do_not_fit_together_are_refused(packaged, name):
    member = packaged.additions["votes"].to_member()
    with pytest.raises(MALFORMED):
        OffsetVotes.from_member(replace(member, arrays=member.arrays | {name: member.arrays[name][:-1]}))


def test_votes_of_model_format_2_give_no_weight_to_the_features_that_came_later(packaged):
    member = packaged.additions["votes"].to_member()
    stored = member.arrays["person_weights"][:36]
    votes = OffsetVotes.from_member(replace(member, arrays=member.arrays | {"person_weights": stored}))
    assert votes.person_weights.tolist() == [*stored.tolist(), 0, 0, 0]


@pytest.mark.parametrize("name", ["convolution_0", "convolution_5", "convolution_16", "layer_0"])
@pytest.mark.parametrize("spoil", [lambda a: a[:-1], lambda a: a[:, :-1], lambda a: a + np.float16("nan")])
def test_a_unet_that_does_not_fit_together_is_refused(packaged, name, spoil):
    member = packaged.additions["votes"].unet.to_member()
    with pytest.raises(MALFORMED):
        UNet.from_member(replace(member, arrays=member.arrays | {name: spoil(member.arrays[name])}))
