from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import gpuforest as gf
from gpuforest.body.bones import USUAL_M, bone_lengths_m
from gpuforest.body.parts import JOINT_NAMES, PART_PAIRS
from gpuforest.body.scores import PeopleScorer
from gpuforest.body.tracking import finder, skeletons
from gpuforest.body.tracking.votes import PACKAGED_FILE, packaged_model
from gpuforest.core.limits import PART_BITS
from gpuforest.core.skeleton import TWINS

SHAPE = 240, 320


def test_the_packaged_model_is_small():
    assert PACKAGED_FILE.stat().st_size < 10_000_000


def test_people_keep_their_numbers_as_they_cross(packaged, walk):
    tracker = gf.PeopleTracker(SHAPE, walk[0].camera.fx, model=packaged, frame_rate=10)
    scorer = PeopleScorer(is_sequence=True)
    for frame in walk:
        people = tracker(frame.depth_mm)
        scorer.add_mask(people, frame.people > 0, frame.depth_mm > 0)
        scorer.add_joints(people, frame.depth_mm, frame.camera, dict(zip("abc", frame.joints_m, strict=True)))
        assert sum(person.mask for person in people).max() == 1
        for person in people:
            assert np.array_equal(person.parts != 255, person.mask)
            assert not (bone_lengths_m(person.joints_m) > 1.31 * USUAL_M).any()
    across_m = np.array([frame.joints_m[:, 0, 0] for frame in walk])
    assert len({tuple(order) for order in across_m.argsort(axis=1)}) > 2
    assert scorer.scores().idf1 > 0.9
    assert scorer.scores().person_iou > 0.9


@pytest.mark.parametrize("mirrored", [False, True])
def test_bones_and_orientations_give_the_joints_back(packaged, walk, mirrored):
    tracker = gf.PeopleTracker(SHAPE, walk[0].camera.fx, model=packaged, frame_rate=10, mirrored=mirrored)
    for person in (person for frame in walk[:12] for person in tracker(frame.depth_mm)):
        bones_m = Rotation.from_quat(person.orientations).apply(person.offsets_m)
        assert person.joints_m[[*person.parents]] + bones_m == pytest.approx(person.joints_m, abs=1e-6)
    assert len(tracker.followed_ids) > 1


def test_people_are_found_from_a_ceiling_whose_frames_are_not_turned(packaged):
    simulator = gf.Simulator(gf.SimulatorSettings(77, scene="ceiling"))
    tracker = gf.PeopleTracker(model=packaged, still=True)
    scorer = PeopleScorer(is_sequence=False)
    odds = np.zeros(4)
    for frame in map(simulator.frame, range(16)):
        given = gf.Frame(frame.depth_mm, camera=frame.camera, gravity=(0, 1))
        scorer.add_joints(tracker(given), frame.depth_mm, frame.camera, dict(enumerate(frame.joints_m)))
        odds += tracker.camera_checks(tracker.completed(given))
    assert scorer.scores().recall > 0.6
    assert odds[0] > 2 * odds[1:].max()


def test_each_who_passes_a_doorway_has_one_number_of_their_own(packaged):
    simulator = gf.Simulator(gf.SimulatorSettings(2004, scene="doorway"))
    tracker = gf.PeopleTracker(model=packaged, frame_rate=10)
    pairs = {
        (np.bincount(frame.people[person.mask]).argmax(), person.id)
        for frame in map(simulator.frame, range(0, 420, 3))
        for person in tracker(gf.Frame(frame.depth_mm, camera=frame.camera))
    }
    assert pairs == {(number, number) for number in range(1, 7)}


def test_pieces_of_one_person_are_joined():
    joints = np.zeros((4, len(JOINT_NAMES), 3))
    joints[:, :, 0] = np.c_[[0.1, 0.6, 0.0, 9.0]]
    marks = np.array([1 << PART_BITS | 7, 2 << PART_BITS | 8, 3 << PART_BITS | 9, 0], np.uint16)
    kept, joined = finder._without_duplicates(np.array([2, 1, 0]), joints, marks)
    assert kept.tolist() == [1, 2]
    assert joined.tolist() == [3 << PART_BITS | 7, *marks[1:]]
    assert finder._without_duplicates(np.array([0, 2]), joints, marks)[1][2] == 1 << PART_BITS | 9


def test_an_empty_room_and_an_empty_frame_hold_no_one(packaged):
    simulator = gf.Simulator(gf.SimulatorSettings(77, scene="crowd"))
    rooms = [frame for frame in map(simulator.frame, range(40)) if not len(frame.joints_m)]
    tracker = gf.PeopleTracker(SHAPE, 280, model=packaged, still=True)
    assert len(rooms) > 5
    assert [tracker(frame.depth_mm) for frame in rooms] == [[]] * len(rooms)
    assert tracker(np.zeros(SHAPE, np.uint16)) == []


@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (37, 51)])
@pytest.mark.parametrize("focal", [20, 5000])
def test_frames_of_any_size_are_taken(packaged, shape, focal):
    depth = np.random.default_rng(0).integers(1000, 1100, shape).astype(np.uint16)
    assert gf.PeopleTracker(shape, focal, model=packaged, fixed_camera=True)(depth) == []


def test_mirroring_units_and_size_change_nothing_else(packaged, alone):
    def find(depth, focal=alone.focal_px, **options):
        (person,) = gf.PeopleTracker(depth.shape, focal, model=packaged, **options)(depth)
        return person

    person = find(alone.depth_mm)
    assert np.median(np.linalg.norm(person.joints_m - alone.joints_m, axis=1)) < 0.04
    mirrored = find(alone.depth_mm[:, ::-1], mirrored=True, centre=(159, 120))
    assert np.array_equal(mirrored.joints_m * (-1, 1, 1), person.joints_m)
    assert np.array_equal(mirrored.parts[:, ::-1], person.parts)
    assert np.array_equal(find(alone.depth_mm / 1000).joints_m, person.joints_m)
    large = find(alone.depth_mm.repeat(2, 0).repeat(2, 1), 2 * alone.focal_px)
    assert np.array_equal(large.joints_m, person.joints_m)
    assert np.array_equal(large.mask[::2, ::2], person.mask)


def test_parts_change_sides_with_the_joints(packaged, alone, monkeypatch):
    tracker = gf.PeopleTracker(SHAPE, alone.focal_px, model=packaged)
    (first,) = tracker(alone.depth_mm)
    monkeypatch.setattr(skeletons, "_voted_log_odds", lambda _: -1000)
    (swapped,) = tracker(alone.depth_mm)
    assert swapped.joints_m[TWINS] == pytest.approx(first.joints_m, abs=0.03)
    for left, right in PART_PAIRS:
        assert np.array_equal(swapped.parts == left, first.parts == right)


def test_joints_far_outside_the_frame_are_inferred(packaged, alone):
    waist_row = 120 + alone.focal_px * np.divide(*alone.joints_m[JOINT_NAMES.index("spine"), 1:])
    depth = alone.depth_mm[: int(waist_row)]
    (person,) = gf.PeopleTracker(depth.shape, alone.focal_px, centre=(160, 120), model=packaged)(depth)
    found = dict(zip(person.joint_names, ~person.is_inferred, strict=True))
    assert (found["head"], found["left_foot"], found["right_foot"]) == (True, False, False)
    assert np.isfinite(person.joints_m).all()


def test_a_number_lasts_through_a_short_loss_but_not_a_long_one(packaged, alone):
    tracker = gf.PeopleTracker(SHAPE, alone.focal_px, model=packaged)
    frames = [(alone.depth_mm, 0), (0 * alone.depth_mm, 0.5), (alone.depth_mm, 1), (alone.depth_mm, 9)]
    assert [[person.id for person in tracker(*frame)] for frame in frames] == [[1], [], [1], [2]]
    tracker.reset()
    assert tracker(alone.depth_mm)[0].id == 1


def test_a_fixed_camera_learns_a_statue_but_not_someone_who_has_moved(packaged, alone):
    def count(shifts_px):
        tracker = gf.PeopleTracker(SHAPE, alone.focal_px, model=packaged, fixed_camera=True, frame_rate=1)
        return [len(tracker(np.roll(alone.depth_mm, shift, axis=1))) for shift in shifts_px]

    assert count([0] * 6) == [1, 1, 1, 1, 0, 0]
    assert count([40] + [0] * 6) == [1] * 7


@pytest.mark.parametrize("has_unet", [True, False])
def test_every_backend_finds_the_same_people(backend, walk, has_unet):
    """The networks and mean shift add floats in any order, so joints agree only closely."""
    models = packaged_model("cpu", 1), packaged_model(backend)
    for model in () if has_unet else models:
        model.additions["votes"] = replace(model.additions["votes"], unet=None)
    small = walk[0].reduced(2)
    frame = gf.Frame(small.depth_mm, camera=small.camera)
    expected, found = (gf.PeopleTracker(model=model, min_confidence=0.3)(frame) for model in models)
    assert len(expected) > 1
    for person, other in zip(expected, found, strict=True):
        assert (person.parts == other.parts)[person.mask | other.mask].mean() > 0.99
        assert other.joints_m == pytest.approx(person.joints_m, abs=0.001, nan_ok=True)
        assert other.joint_confidence == pytest.approx(person.joint_confidence, abs=0.005)
        assert other.confidence == pytest.approx(person.confidence, abs=0.005)


def test_on_a_card_a_frame_is_one_launch_and_one_wait(packaged, card, new_cuda, walk):
    first, second = (each.reduced(4) for each in walk[::20])
    trackers = [
        gf.PeopleTracker(first.camera.shape, first.camera.fx, rotate=0, model=model)
        for model in (packaged, packaged_model(new_cuda()))
    ]
    card.reset_counts()
    for frame in (first, second):
        expected, found = (np.array([each.joints_m for each in track(frame.depth_mm)]) for track in trackers)
        assert len(expected)
        assert found == pytest.approx(expected, abs=0.001, nan_ok=True)
    assert (card.counts["launches"], card.counts["waits"]) == (2, 2)


def test_a_frame_brings_its_own_camera_unit_and_time(packaged, alone):
    (expected,) = gf.PeopleTracker(SHAPE, alone.focal_px, model=packaged)(alone.depth_mm)
    tracker = gf.PeopleTracker(focal=999, model=packaged)
    for number, time_s in ((1, 0), (2, 9)):
        (person,) = tracker(
            gf.Frame(2 * alone.depth_mm, camera=alone.camera, depth_unit="0.5mm", time_s=time_s)
        )
        assert person.id == number
        assert np.array_equal(person.joints_m, expected.joints_m)


def test_a_camera_on_its_side_gives_results_in_its_own_pixels_and_axes(packaged, alone):
    tracker = gf.PeopleTracker(model=packaged, still=True)
    (upright,) = tracker(gf.Frame(alone.depth_mm, camera=alone.camera))
    (person,) = tracker(gf.Frame(np.rot90(alone.depth_mm), camera=alone.camera.turned(), gravity=(1, 0)))
    assert np.array_equal(person.parts, np.rot90(upright.parts))
    assert person.joints_m == pytest.approx(upright.joints_m[:, [1, 0, 2]] * (1, -1, 1))


def test_bad_arguments_are_refused(packaged, forest):
    for options, word in (
        ({"model": forest}, "no class named 'person'"),
        ({"model": 3}, "`model`"),
        ({"min_confidence": 2}, "`min_confidence`"),
        ({"still": True, "fixed_camera": True}, "leave one out"),
    ):
        with pytest.raises(gf.InputError, match=word):
            gf.PeopleTracker(SHAPE, 280, **{"model": packaged} | options)
    with pytest.raises(gf.InputError, match=r"one frame of \(240, 320\)"):
        gf.PeopleTracker(SHAPE, 280, model=packaged)(np.zeros((2, *SHAPE), np.uint16))
