"""The floor, in rooms of exact planes."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import gpuforest as gf
from gpuforest.core.skeleton import OUTWARDS, PARENTS, REST_OFFSETS

CAMERA = gf.Camera(160, 120, 140)


def view_of(pitch_deg, roll_deg=0):
    """Takes the floor's axes to those of a camera that looks down by this much."""
    return Rotation.from_euler("zxz", [180, pitch_deg, roll_deg], degrees=True)


def room(pitch_deg=20, height_m=1.5, roll_deg=0, wall_m=5, table=None, seed=0):
    """A floor and a wall. `table` is its height, and its near and far edges."""
    rows, columns = np.indices(CAMERA.shape)
    rays = view_of(pitch_deg, roll_deg).inv().apply(CAMERA.points(columns, rows, 1.0).reshape(-1, 3))
    with np.errstate(divide="ignore"):
        hits = [height_m / -rays[:, 1], wall_m / rays[:, 2]]
        if table:
            top = (height_m - table[0]) / -rays[:, 1]
            hits.append(np.where((table[1] < top * rays[:, 2]) & (top * rays[:, 2] < table[2]), top, np.inf))
    depth_m = np.where(np.array(hits) > 0, hits, np.inf).min(axis=0).reshape(CAMERA.shape)
    depth_m += np.random.default_rng(seed).normal(0, 0.0015 * depth_m**2)
    return gf.Frame(depth_m.astype(np.float32), camera=CAMERA)


def standing(pitch_deg, height_m, away_m):
    joints_m = np.zeros((20, 3))
    for joint in OUTWARDS:
        joints_m[joint] = joints_m[PARENTS[joint]] + 1.7 * REST_OFFSETS[joint]
    joints_m += 0, -joints_m[:, 1].min() - height_m, away_m
    marks = np.zeros(CAMERA.shape, np.uint16)
    seen_m = view_of(pitch_deg).apply(joints_m)
    return gf.Person(
        1, seen_m, 1.0, np.ones(20), np.zeros(20, bool), 1.7 * REST_OFFSETS, np.zeros(3), marks, 1
    )


@pytest.mark.parametrize(("pitch_deg", "height_m", "roll_deg"), [(0, 0.9, 0), (20, 1.5, 8), (50, 2.6, -5)])
def test_its_axes_have_y_up_and_z_away_from_below_the_camera(pitch_deg, height_m, roll_deg):
    floor = gf.FloorFinder()(room(pitch_deg, height_m, roll_deg))
    point_m = np.array([0.5, 1.0, 3.0])
    seen_m = view_of(pitch_deg, roll_deg).apply(point_m - (0, height_m, 0))
    assert floor.points(seen_m) == pytest.approx(point_m, abs=0.02)
    assert np.dot(floor.plane, [*seen_m, 1]) == pytest.approx(1, abs=0.02)


def test_a_camera_on_its_side_has_the_same_floor():
    frame = room()
    turned = gf.Frame(np.rot90(frame.depth), camera=CAMERA.turned(), gravity=(1, 0, 0))
    assert gf.FloorFinder()(turned).height_m == pytest.approx(1.5, abs=0.01)


def test_a_table_is_not_the_floor_though_it_is_larger():
    assert gf.FloorFinder()(room(30, table=(0.75, 0, 1.4))).height_m == pytest.approx(1.5, abs=0.02)


def test_a_table_that_hides_the_floor_is_known_by_the_feet_below_it():
    frame = room(20, table=(0.75, 0, 9))
    assert gf.FloorFinder()(frame, [standing(20, 1.5, 3)]) is None


def test_a_plane_that_faces_the_camera_is_the_floor_once_someone_stands_on_it():
    finder = gf.FloorFinder()
    from_above = room(90, 3)
    assert finder(from_above) is None
    assert finder(from_above, [standing(0, 1, 2)]) is None  # so it would be a wall
    floor = finder(from_above, [standing(90, 3, 0.3)])
    assert floor.points(np.array([0, -1, 3])) == pytest.approx([0, 0, 1], abs=0.01)
    assert finder(from_above).height_m == pytest.approx(3, abs=0.01)


def test_it_stays_exactly_put_until_the_camera_moves():
    finder = gf.FloorFinder()
    floors = [finder(room(seed=seed)) for seed in range(35)]
    crowded = room().depth
    crowded[40:] = 1.0
    assert floors[30].plane == floors[34].plane == finder(replace(room(), depth=crowded)).plane
    assert finder(room(23, 1.5)).normal == pytest.approx(view_of(23).apply([0, 1, 0]), abs=0.005)
    assert finder(room(-25)) is None


def test_the_command_gives_feet_on_the_floor(command, walk_folder):
    *frames, _ = map(json.loads, command("track", walk_folder, "--json", "--floor").out.splitlines())
    *plain, _ = map(json.loads, command("track", walk_folder, "--json").out.splitlines())
    for frame, from_camera in zip(frames, plain, strict=True):
        for person, same in zip(frame["people"], from_camera["people"], strict=True):
            heights_m = {joint["name"]: joint["position_m"][1] for joint in person["joints"]}
            assert abs(min(heights_m.values())) < 0.25
            assert 1.2 < heights_m["head"] < 2
            height_m = np.dot(frame["floor"]["plane"], [*same["position_m"], 1])
            assert person["position_m"][1] == pytest.approx(height_m, abs=1e-3)


def test_the_command_says_that_it_sees_no_floor(command, alone, tmp_path):
    Image.fromarray(alone.depth_mm * (alone.parts < 31)).save(tmp_path / "a.png")
    done = command("track", tmp_path / "a.png", "--focal", alone.focal_px, "--json", "--floor")
    frame = json.loads(done.out.splitlines()[0])
    assert frame["floor"] is None
    assert ["position_m" in person for person in frame["people"]] == [False]
    assert "no floor is seen" in done.err
