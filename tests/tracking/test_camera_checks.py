import numpy as np
import pytest

import gpuforest as gf
from gpuforest.streams.pipeline import Pipeline


def test_someone_seen_sideways_has_the_same_joints_in_that_cameras_axes(packaged, alone):
    (expected,) = gf.PeopleTracker(model=packaged)(gf.Frame(alone.depth_mm, camera=alone.camera))
    sideways = gf.Frame(np.rot90(alone.depth_mm), camera=alone.camera.turned())
    with pytest.warns(gf.InputWarning, match="rotate=270"):
        (found,) = gf.PeopleTracker(model=packaged)(sideways)
    assert np.array_equal(found.mask, np.rot90(expected.mask))
    assert found.joints_m == pytest.approx(expected.joints_m[:, [1, 0, 2]] * (1, -1, 1), abs=1e-6)


@pytest.mark.parametrize(
    ("focal_factor", "unit", "cause"), [(3, "1mm", "focal length of"), (1, "0.25mm", "unit is likely wrong")]
)
def test_the_cause_of_finding_no_one_is_named(packaged, alone, focal_factor, unit, cause):
    tracker = gf.PeopleTracker(focal=focal_factor * alone.focal_px, depth_unit=unit, rotate=0, model=packaged)
    with pytest.warns(gf.InputWarning, match=cause):
        summary = Pipeline(tracker, [gf.Frame(alone.depth_mm)]).run()
    assert str(summary).startswith("Found no people")


@pytest.mark.filterwarnings("error")
def test_people_are_counted(packaged, alone):
    frames = [gf.Frame(depth, camera=alone.camera) for depth in (0 * alone.depth_mm, alone.depth_mm)]
    summary = Pipeline(gf.PeopleTracker(model=packaged), frames).run()
    assert str(summary).startswith("Found 1 person, in 1 of the frames")


def test_a_size_that_leaves_the_focal_length_open_is_refused(packaged):
    for shape in ((480, 848), (300, 500)):
        with pytest.raises(gf.InputError, match="none can be guessed"):
            gf.PeopleTracker(shape, model=packaged)
