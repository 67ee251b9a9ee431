import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from gpuforest.body.joint_files import read_people
from gpuforest.body.parts import BACKGROUND, JOINT_NAMES, UNLABELLED
from gpuforest.body.simulation.crowd import mounted_viewpoint
from gpuforest.body.simulation.rendering import Canvas
from gpuforest.core.skeleton import ANGLE_NAMES, angles_deg, facing

SPINE = JOINT_NAMES.index("spine")
FEET = [JOINT_NAMES.index("left_foot"), JOINT_NAMES.index("right_foot")]


def simulated(count, **settings):
    simulator = gf.Simulator(gf.SimulatorSettings(width=160, height=120, **settings))
    return [simulator.frame(index) for index in range(count)]


def points_m(frame, chosen):
    y, x = np.nonzero(chosen)
    rays = np.stack([(x - 80) / frame.focal_px, (y - 60) / frame.focal_px, np.ones(len(x))], axis=1)
    return rays * frame.depth_mm[y, x, None] / 1000


def test_a_crowds_masks_agree_with_each_other_and_with_the_joints():
    frames = simulated(60, scene="crowd")
    assert {len(frame.joints_m) for frame in frames} >= {0, 1, 2, 3, 4}
    gaps_m = []
    for frame in frames:
        assert np.array_equal(frame.parts == UNLABELLED, frame.depth_mm == 0)
        assert np.array_equal(frame.people > 0, frame.parts < BACKGROUND)
        for number in np.unique(frame.people[frame.people > 0]):
            to_joints = points_m(frame, frame.people == number)[:, None] - frame.joints_m[number - 1]
            gaps_m.append(np.median(np.linalg.norm(to_joints, axis=2).min(axis=1)))
    assert np.percentile(gaps_m, 95) < 0.25
    assert np.array_equal(simulated(8, scene="crowd")[7].depth_mm, frames[7].depth_mm)


def test_the_people_of_a_walk_move_smoothly_and_keep_apart():
    spines_m = np.array([frame.joints_m[:, SPINE] for frame in simulated(40, scene="walk", seed=3)])
    assert spines_m.shape[1] == 4
    assert np.linalg.norm(np.diff(spines_m, axis=0), axis=2).max() < 0.06
    assert np.linalg.norm(spines_m[-1] - spines_m[0], axis=1).mean() > 0.3
    assert (np.linalg.norm(spines_m[:, :, None] - spines_m[:, None], axis=3) + np.eye(4)).min() > 0.4


def test_a_crowds_joints_are_written_for_each_person(command, tmp_path):
    size = "--width", 160, "--height", 120
    assert command("simulate", "-o", tmp_path, "--scene", "crowd", "--frames", 6, *size).code == 0
    written = read_people(tmp_path / "joints.csv", gf.open_dataset(tmp_path).names)
    for people, frame in zip(written, simulated(6, scene="crowd"), strict=True):
        assert list(people) == [str(number + 1) for number in range(len(frame.joints_m))]
        assert np.allclose(np.reshape([*people.values()], (-1, 20, 3)), frame.joints_m, atol=1e-4)


def write_room(folder, viewpoint, has_floor=True):
    canvas = Canvas(viewpoint)
    canvas.draw_plane(np.array((0.0, 0.0, 1.0)), 6.0, 0)
    if has_floor:
        canvas.draw_plane(np.array((0.0, 1.0, 0.0)), 0.0, 0)
    depth_mm = np.rint(1000 / canvas.inv_depth).astype(np.uint16)
    folder.mkdir()
    Image.fromarray(depth_mm).save(folder / "room.png")
    return depth_mm


def test_people_stand_on_the_floor_of_a_users_room_which_stays_as_it_was(tmp_path):
    viewpoint = mounted_viewpoint((320, 240), 280.0, 2.1, 22.0, 4.0)
    room_mm = write_room(tmp_path / "room", viewpoint)[::2, ::2]
    frames = simulated(20, backgrounds=tmp_path / "room", focal=280)
    feet_m = (
        np.concatenate([frame.joints_m[:, FEET] for frame in frames]) @ viewpoint.axes + viewpoint.position_m
    )
    assert len(feet_m) > 20
    assert np.median(feet_m[..., 1].min(axis=1)) == pytest.approx(0.04, abs=0.05)
    for frame in frames:
        assert frame.focal_px == 140
        assert len(frame.joints_m) or np.array_equal(frame.depth_mm, room_mm)
        assert (frame.depth_mm == room_mm)[frame.people == 0].mean() > 0.5


def test_backgrounds_that_cannot_be_used_are_refused(command, tmp_path):
    write_room(tmp_path / "wall", mounted_viewpoint((160, 120), 140.0, 1.0, 0.0, 0.0), has_floor=False)
    simulate = "simulate", "-o", tmp_path / "out"
    command(*simulate, "--backgrounds", tmp_path / "wall", "--focal", 140).assert_refused("floor")
    command(*simulate, "--backgrounds", tmp_path / "wall", "--scene", "walk").assert_refused("--scene")
    command(*simulate, "--backgrounds", tmp_path / "nothing").assert_refused("nothing")
    command(*simulate, "--focal", 140).assert_refused("--backgrounds")
    assert not (tmp_path / "out").exists()


def test_a_ceiling_camera_sees_heads_above_feet_on_every_side():
    joints_m = np.concatenate([frame.joints_m for frame in simulated(15, scene="ceiling")])
    assert np.median(joints_m[:, -1, 2] - joints_m[:, 0, 2]) > 1.3
    assert len({tuple(signs) for signs in np.sign(joints_m[:, 0, :2])}) == 4


def test_people_under_a_ceiling_camera_face_every_way():
    joints_m = np.concatenate([frame.joints_m for frame in simulated(40, scene="ceiling")])
    assert np.linalg.norm(np.mean([*map(facing, joints_m)], axis=0)[:2]) < 0.25


def test_cluttered_rooms_are_mostly_empty_and_their_labels_wobble_with_their_depth():
    frames = [*simulated(24, scene="clutter")]
    assert 6 <= sum(not len(frame.joints_m) for frame in frames) < 24
    for frame in frames:
        for number, joints_m in enumerate(frame.joints_m, 1):
            if (is_own := frame.people == number).any():
                gaps_m = abs(frame.depth_mm[is_own, None] / 1000 - joints_m[:, 2]).min(axis=1)
                assert np.median(gaps_m) < 0.2


def test_seated_people_have_their_thighs_raised():
    joints_m = np.concatenate([frame.joints_m for frame in simulated(12, scene="seated")])
    assert np.median(angles_deg(joints_m)[:, ANGLE_NAMES.index("left_hip")]) > 50
