import tracemalloc

import numpy as np
import pytest

from gpuforest import InputError
from gpuforest.body.parts import (
    BACKGROUND,
    JOINT_NAMES,
    PART_COLOURS,
    PART_NAMES,
    PART_PAIRS,
    SCORED_JOINTS,
    UNLABELLED,
)
from gpuforest.body.simulator import Simulator, SimulatorSettings
from gpuforest.core.parallel import map_ahead


def points_m(frame, part):
    rows, columns = np.nonzero(frame.parts == PART_NAMES.index(part))
    z = frame.depth_mm[rows, columns] / 1000
    return np.column_stack([(columns - 160) * z / frame.focal_px, (rows - 120) * z / frame.focal_px, z])


def test_there_are_31_parts_with_their_own_colours_and_15_pairs():
    assert len(set(PART_NAMES)) == len(set(PART_COLOURS)) == 31
    assert len(PART_PAIRS) == 15
    assert all(PART_NAMES[left].replace("left", "right") == PART_NAMES[right] for left, right in PART_PAIRS)
    assert (len(JOINT_NAMES), len(SCORED_JOINTS)) == (20, 16)


@pytest.mark.parametrize("scene", ["none", "room"])
def test_a_frame_depends_on_the_seed_and_index_alone(scene):
    settings = SimulatorSettings(seed=3, scene=scene)
    in_order = [Simulator(settings).frame(index) for index in range(8)]
    backwards = list(map_ahead(Simulator(settings).frame, reversed(range(8)), threads=3))
    for one, other in zip(in_order, reversed(backwards), strict=True):
        for name, value in vars(one).items():
            np.testing.assert_array_equal(value, getattr(other, name))
    other_seed = Simulator(SimulatorSettings(seed=4, scene=scene)).frame(0)
    assert len({frame.depth_mm.tobytes() for frame in (*in_order, other_seed)}) == 9


def test_every_part_is_usually_seen_and_only_where_there_is_depth(people):
    seen = np.array([np.bincount(frame.parts.ravel(), minlength=256) > 0 for frame in people])
    assert seen[:, :31].mean(axis=0).min() > 0.7
    assert not seen[:, 31:UNLABELLED].any()
    assert all((frame.parts[frame.depth_mm == 0] == UNLABELLED).all() for frame in people)


@pytest.mark.parametrize("joint", [name for name in SCORED_JOINTS if name != "head"])
def test_a_visible_joint_lies_just_behind_its_part(people, joint):
    index = JOINT_NAMES.index(joint)
    views = [(frame.joints_m[index], points_m(frame, joint)) for frame in people if frame.visible[index]]
    gaps_m = np.array([position - surface.mean(axis=0) for position, surface in views if len(surface)])
    assert len(gaps_m) > 40
    assert np.median(np.linalg.norm(gaps_m, axis=1)) < 0.09
    assert np.median(gaps_m[:, 2]) > 0.01


def test_left_is_the_persons_own_and_y_points_down(people):
    at = dict(zip(JOINT_NAMES, np.stack([frame.joints_m for frame in people], axis=1), strict=True))
    assert (at["left_hip"][:, 0] > at["right_hip"][:, 0]).all()
    assert (at["head"][:, 1] < at["left_foot"][:, 1]).all()


def test_a_joint_outside_the_frame_is_not_visible(people):
    pixels = np.array([f.joints_m[:, :2] / f.joints_m[:, 2:] * f.focal_px for f in people])
    outside = (np.abs(pixels) > (161, 121)).any(axis=2)
    visible = np.array([frame.visible for frame in people])
    assert outside.sum() > 20
    assert not visible[outside].any()
    assert 0.7 < visible[~outside].mean() < 0.99


def test_people_cameras_and_floor_scraps_vary(people):
    knee, ankle = JOINT_NAMES.index("left_knee"), JOINT_NAMES.index("left_ankle")
    shins_m = [np.linalg.norm(frame.joints_m[knee] - frame.joints_m[ankle]) for frame in people]
    assert min(shins_m) < 0.28 < 0.40 < max(shins_m)
    assert np.ptp([frame.joints_m[0, 2] for frame in people]) > 2
    assert np.ptp([frame.focal_px for frame in people]) > 80
    scraps = [((frame.parts == UNLABELLED) & (frame.depth_mm > 0)).any() for frame in people]
    assert 0.3 < np.mean(scraps) < 0.9


def test_a_room_is_mostly_background_around_a_person():
    simulator = Simulator(SimulatorSettings(scene="room", width=200, height=150))
    frames = [simulator.frame(index) for index in range(30)]
    assert simulator.class_names[BACKGROUND] == "background"
    assert all(frame.depth_mm.shape == (150, 200) for frame in frames)
    assert all(((frame.parts == UNLABELLED) == (frame.depth_mm == 0)).all() for frame in frames)
    assert np.mean([frame.parts == BACKGROUND for frame in frames]) > 0.75
    assert np.median([(frame.parts < BACKGROUND).sum() for frame in frames]) > 500


def test_a_motion_is_one_person_moving_in_a_loop():
    frames = list(Simulator().motion(0, n_poses=3, steps=12))
    joints_m = np.array([frame.joints_m for frame in frames])
    steps_m = np.linalg.norm(joints_m - np.roll(joints_m, 1, axis=0), axis=2)
    assert len(frames) == 36
    assert 0.03 < steps_m.max() < 0.35
    wrist, hand = JOINT_NAMES.index("left_wrist"), JOINT_NAMES.index("left_hand")
    assert np.ptp(np.linalg.norm(joints_m[:, wrist] - joints_m[:, hand], axis=1)) < 1e-6


def test_frames_leave_nothing_behind_in_memory():
    simulator = Simulator()
    for index in range(20):
        simulator.frame(index)
    tracemalloc.start()
    for index in range(20):
        simulator.frame(index)
    kept_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept_bytes < 320 * 240 * 2


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"seed": -1}, "`seed` is -1"),
        ({"seed": 1.5}, "whole number"),
        ({"width": 8}, "from 32 to 4,096"),
        ({"scene": "garden"}, "'none' or 'room'"),
        ({"turned_share": float("nan")}, "`turned_share` is nan"),
        ({"mocap": 3}, "path of a BVH file"),
        ({"joint_map": {"head": "Skull"}}, "without motion capture"),
        ({"mocap": "clips", "joint_map": {"nose": "Nose"}}, "nose=Nose"),
    ],
)
def test_bad_settings_are_refused(given, words):
    with pytest.raises(InputError, match=words):
        SimulatorSettings(**given)
