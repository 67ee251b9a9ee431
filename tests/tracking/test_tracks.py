from types import SimpleNamespace

import numpy as np
import pytest

from gpuforest.body.bones import bone_lengths_m
from gpuforest.body.limbs import NO_SURFACE
from gpuforest.body.scores import PeopleScorer
from gpuforest.body.simulation.skeleton import REST_JOINTS
from gpuforest.body.tracking.tracks import Tracks
from gpuforest.core.camera import Camera
from gpuforest.core.skeleton import JOINT, TWINS

BODY_M = REST_JOINTS * (1.7, -1.7, -1.7) + np.array((0, 0.9, 3))
CAMERA = Camera(320, 240, 240)  # which sees 2 m to each side of that body


def at(x_m, confidence=0.95, noise_m=0.0):
    joints_m = BODY_M + np.array((x_m, 0, 0)) + noise_m
    return SimpleNamespace(
        joints_m=joints_m, confidence=confidence, joint_confidence=np.full(20, 0.9), surface=NO_SURFACE
    )


def test_smoothing_calms_someone_who_stands_and_keeps_up_with_someone_who_walks():
    noise_m = np.random.default_rng(0).normal(0, 0.005, (60, 20, 3))
    standing = Tracks(0.8)
    seen_m = np.array(
        [standing.update([at(0, noise_m=each)], 1 / 30, CAMERA)[0].skeleton.joints_m() for each in noise_m]
    )
    assert np.diff(seen_m, 2, axis=0).std() < np.diff(noise_m, 2, axis=0).std() / 3
    walking = Tracks(0.8)
    for step in range(20):
        (track,) = walking.update([at(step / 30)], 1 / 30, CAMERA)
    assert np.abs(track.skeleton.joints_m() - at(19 / 30).joints_m).max() < 0.025


def hand_leaps_m(confidence):
    """For someone whose left forearm is found hanging and raised in turn."""
    tracks, hands_m = Tracks(0.8), []
    forearm = [JOINT["left_wrist"], JOINT["left_hand"]]
    for step in range(30):
        found = at(0)
        if step:
            found.joint_confidence[forearm] = confidence
        if step % 2:
            found.joints_m[forearm] += (0, -0.25, -0.25)
        hands_m.append(tracks.update([found], 1 / 30, CAMERA)[0].skeleton.joints_m()[JOINT["left_hand"]])
    return np.linalg.norm(np.diff(hands_m, axis=0), axis=1)


def test_a_doubtful_arm_does_not_flail_and_a_sure_one_is_followed():
    assert hand_leaps_m(0.2).max() < 0.06
    assert hand_leaps_m(0.95).min() > 0.2


def test_bones_keep_the_lengths_that_they_have_had():
    tracks = Tracks(0.8)
    first_m = bone_lengths_m(tracks.update([at(0)], 1 / 30, CAMERA)[0].skeleton.joints_m())
    stray = at(0)
    stray.joints_m[7] += 1.0
    stray.joint_confidence[7] = 0.2
    (track,) = tracks.update([stray], 1.0, CAMERA)
    assert bone_lengths_m(track.skeleton.joints_m()) == pytest.approx(first_m)
    assert first_m == pytest.approx(bone_lengths_m(BODY_M), rel=0.03)


def test_a_child_who_comes_in_half_hidden_is_measured_again():
    tracks = Tracks(0.8)
    child = SimpleNamespace(**vars(at(0)) | {"joints_m": BODY_M * 0.7})
    glimpse = SimpleNamespace(**vars(child) | {"joint_confidence": np.full(20, 0.2)})
    sizes = [
        bone_lengths_m(tracks.update([each], 1 / 30, CAMERA)[0].skeleton.joints_m()).sum()
        / bone_lengths_m(BODY_M).sum()
        for each in (glimpse, *[child] * 60)
    ]
    assert sizes[0] > 0.95
    assert sizes[-1] == pytest.approx(0.7, rel=0.1)


def follow(speed_m_per_s, is_wrong, joint_confidence):
    """Whether left is left in each frame, for someone who faces the camera and comes towards it."""
    tracks = Tracks(0.8)
    are_right = []
    for step, wrong in enumerate(is_wrong):
        found = at(0, noise_m=(0, 0, -speed_m_per_s * step / 30))
        found.joints_m = found.joints_m[TWINS] if wrong else found.joints_m
        found.joint_confidence[:] = joint_confidence
        joints_m = tracks.update([found], 1 / 30, CAMERA)[0].skeleton.joints_m()
        are_right.append(joints_m[JOINT["left_hand"], 0] - joints_m[JOINT["right_hand"], 0] > 0.3)
    return are_right


def test_left_and_right_hold_through_a_run_of_mistakes():
    assert all(follow(0, [False] * 20 + [True] * 8 + [False] * 5, 0.9))


def test_the_way_that_someone_walks_overrules_doubtful_votes_but_not_sure_ones():
    assert all(follow(1, [True] * 45, 0.4)[-10:])
    assert all(follow(-0.6, [False] * 90, 0.9))


def test_someone_hidden_while_passing_comes_out_with_their_own_number():
    tracks = Tracks(0.8)
    for x_m in np.arange(-1, 1, 1 / 30):
        seen = tracks.update([at(x_m), at(-x_m)][: 1 if abs(x_m) < 0.25 else 2], 1 / 30, CAMERA)
    assert [(track.id, track.skeleton.joints_m()[0, 0] > 0) for track in seen] == [(1, True), (2, False)]


@pytest.mark.parametrize(
    ("last_x_m", "next_x_m", "deeper_m", "number"),
    [(2, 2, 0.2, 1), (2, 2, 0.7, 2), (-2, -2, -0.6, 2), (1, 1, 0.7, 1), (1, 2, 0, 1)],
)
def test_only_someone_who_walks_out_of_the_frame_must_come_back_where_they_went(
    last_x_m, next_x_m, deeper_m, number
):
    tracks = Tracks(0.8)
    for x_m in np.linspace(0, last_x_m, 30 * abs(last_x_m)):
        tracks.update([at(x_m)], 1 / 30, CAMERA)
    for _ in range(40):
        tracks.update([], 1 / 30, CAMERA)
    (track,) = tracks.update([at(next_x_m, 0.999, (0, 0, deeper_m))], 1 / 30, CAMERA)
    assert track.id == number


def test_a_doubtful_detection_continues_a_track_and_one_sure_frame_of_it_begins_none():
    tracks = Tracks(0.8)
    assert [len(tracks.update([at(0, confidence)], 1 / 30, CAMERA)) for confidence in (0.9, 0.5)] == [1, 1]
    tracks.forget()
    seen = [
        len(tracks.update([at(0, confidence)], 1 / 30, CAMERA)) for confidence in (0.5, 0.9, 0.5, *[0.99] * 5)
    ]
    assert (seen[:3], seen[-1]) == ([0, 0, 0], 1)


def reported(confidences, speed_m_per_s=0):
    """How many are reported in each frame. A confidence of None is a frame with no detection."""
    tracks = Tracks(0.8)
    frames = ([at(speed_m_per_s * i / 30, each)] if each else [] for i, each in enumerate(confidences))
    return [len(tracks.update(each, 1 / 30, CAMERA)) for each in frames]


def test_in_a_recording_a_sure_newcomer_is_reported_at_once_and_a_doubtful_one_after_some_frames():
    assert reported([None, 0.999]) == [0, 1]
    assert reported([None, 0.9, None, 0.93, None, 0.9]) == [0] * 6
    assert reported([None, *[0.938] * 30])[1::29] == [0, 1]


def test_what_flickers_and_never_moves_is_let_go():
    assert not any(reported([0.95, *[0.3, None, None, 0.97, 0.2, None] * 10])[6:])


def test_a_doubtful_shape_is_taken_for_a_person_only_if_it_moves():
    assert not any(reported([0.85] * 60)[30:])
    assert all(reported([0.85] * 60, speed_m_per_s=0.8)[30:])


def test_someone_is_followed_through_doubt_if_they_have_moved_and_comes_back_if_they_were_only_hidden():
    assert all(reported([0.99] * 30 + [0.5] * 30, speed_m_per_s=1))
    assert all(reported([0.97] * 30 + [0.9] * 30))
    assert all(reported([0.9999] * 30 + [None] * 30 + [0.9999] * 10)[-6:])


def test_scores_count_swaps_misses_and_strangers():
    def person(number, x_m):
        return SimpleNamespace(id=number, **vars(at(x_m)))

    view = np.full((240, 320), 2950, np.uint16), Camera(320, 240, 200)
    truth = {"a": at(-1).joints_m, "b": at(1).joints_m, "out of sight": at(9).joints_m}
    scorer = PeopleScorer(is_sequence=True)
    for numbers in ((1, 2), (1, 2), (2, 1)):
        scorer.add_joints([person(numbers[0], -1), person(numbers[1], 1)], *view, truth)
    scorer.add_joints([person(1, -1), person(3, 0), person(4, 4)], *view, truth)
    scores = scorer.scores()
    assert (scores.recall, scores.precision, scores.idf1) == (7 / 8, 7 / 9, 2 * 5 / (8 + 9))
    assert scores.joints.share_within == 7 / 8
    assert scores.joints.mean_average_precision == pytest.approx(7 / 8 * 7 / 9)
