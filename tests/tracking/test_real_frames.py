"""The packaged tracker on frames of real cameras. Each floor is just below what it scores."""

import numpy as np
from PIL import Image

import gpuforest as gf
from gpuforest.body.joint_files import read_joints
from gpuforest.body.parts import JOINT_NAMES, SCORED_JOINTS

SCORED = [JOINT_NAMES.index(name) for name in SCORED_JOINTS]
STEADY = [JOINT_NAMES.index(name) for name in ("head", "neck", "left_shoulder", "right_shoulder")]


def read(path):
    return np.array(Image.open(path))


def track_kinect(model, folder, paths, still):
    """Each frame's one person, and which of their joints are within 10 cm of the Kinect's."""
    tracker = gf.PeopleTracker((240, 320), 285.63, model=model, mirrored=True, still=still)
    people = [person for path in paths for (person,) in [tracker(read(path))]]
    names = [path.relative_to(folder).as_posix().removesuffix("_depth.png") for path in paths]
    errors_m = np.linalg.norm(
        [p.joints_m for p in people] - read_joints(folder / "joints.csv", names), axis=2
    )
    return people, errors_m[:, SCORED] <= 0.1


def test_people_are_cut_out_of_a_raw_classroom(packaged, real_data):
    tracker = gf.PeopleTracker((480, 640), 568.4, model=packaged, still=True)
    both = either = 0
    for path in sorted((real_data / "classroom").glob("*_depth.png"))[:54:4]:
        depth = read(path)
        mask = read(path.with_name(path.name.replace("_depth", "_label")))
        is_known = (depth > 0) & (mask <= 1)
        is_found = sum((person.mask for person in tracker(depth)), np.zeros(depth.shape)) > 0
        both += (is_found & (mask == 1) & is_known).sum()
        either += ((is_found | (mask == 1)) & is_known).sum()
    assert both / either > 0.885


def test_joints_lie_near_the_kinects(packaged, real_data):
    paths = sorted((real_data / "people").glob("s[12]/*_depth.png"))[::2]
    _, hits = track_kinect(packaged, real_data / "people", paths, still=True)
    assert hits.mean() > 0.84


def test_a_recording_gives_one_steady_person(packaged, real_data):
    paths = sorted(min((real_data / "clips").glob("*s1*")).glob("*_depth.png"))[:30]
    people, hits = track_kinect(packaged, real_data / "clips", paths, still=False)
    steady_m = np.array([person.joints_m[STEADY] for person in people])
    assert {person.id for person in people} == {1}
    assert hits.mean() > 0.935
    assert np.median(np.linalg.norm(np.diff(steady_m, 2, axis=0), axis=2)) < 0.005
