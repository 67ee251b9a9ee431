import numpy as np
import pytest

from gpuforest.body.parts import UNLABELLED
from gpuforest.body.simulation.randomness import FrameRandom
from gpuforest.body.simulation.rendering import Canvas, Viewpoint
from gpuforest.body.simulation.sensor import KINECT_STEP, Sensor, sense
from gpuforest.core.camera import Camera

IDEAL = Sensor(
    step=1e-6, noise=0.0, ragged_px=0.0, melt_m=0.05, melt_px=2, baseline_m=0.0, hole_level=99.0,
    edge_loss=0.0, range_m=9.0, bloom_m=0.0,
)  # fmt: skip
WALL, CARD = 1, 2


def view(wall_m=None, card_m=None):
    """A wall, and a card that covers columns 60 to 100 and rows 40 to 80 when it is 1 m away."""
    canvas = Canvas(Viewpoint(Camera(160, 120, 200.0), np.zeros(3), np.eye(3)))
    if wall_m:
        canvas.draw_plane(np.array((0.0, 0.0, 1.0)), wall_m, WALL)
    if card_m:
        corners = np.array([(x * 0.102, y * 0.102, card_m) for x, y in ((-1, -1), (-1, 1), (1, 1), (1, -1))])
        canvas.draw_mesh(corners, np.array([(0, 1, 2), (0, 2, 3)], np.int32), np.full(2, CARD, np.uint8))
    return canvas


def read(canvas, **faults):
    return sense(FrameRandom(0), IDEAL._replace(**faults), canvas)


def test_an_ideal_sensor_reports_the_nearest_surface_exactly():
    depth_mm, labels = read(view(3.0, 1.0))
    card = np.zeros((120, 160), bool)
    card[40:81, 60:101] = True
    np.testing.assert_array_equal(depth_mm, np.where(card, 1000, 3000))
    np.testing.assert_array_equal(labels, np.where(card, CARD, WALL))


def test_a_surface_behind_the_wall_or_out_of_range_is_not_seen():
    assert (read(view(2.0, 2.5))[1] == WALL).all()
    depth_mm, labels = read(view(9.5))
    assert not depth_mm.any()
    assert (labels == UNLABELLED).all()


def test_steps_and_noise_grow_with_the_square_of_distance():
    near, far = (read(view(wall_m), step=KINECT_STEP, noise=KINECT_STEP)[0] for wall_m in (2.0, 4.0))
    assert np.median(np.diff(np.unique(near))) == pytest.approx(11.4, abs=1)
    assert np.median(np.diff(np.unique(far))) == pytest.approx(45.6, abs=2)
    assert far.std() / near.std() == pytest.approx(4, rel=0.05)


def test_ragged_edges_move_depth_and_label_together_and_blend_nothing():
    depth_mm, labels = read(view(3.0, 1.0), ragged_px=0.6)
    np.testing.assert_array_equal(depth_mm, np.where(labels == CARD, 1000, 3000))
    assert (labels != read(view(3.0, 1.0))[1]).sum() > 20
    np.testing.assert_array_equal(read(view(card_m=1.0), ragged_px=0.6)[1] == CARD, labels == CARD)


@pytest.mark.parametrize(("baseline_m", "columns"), [(0.07, range(101, 110)), (-0.07, range(51, 60))])
def test_a_shadow_falls_on_one_side_as_wide_as_the_disparity(baseline_m, columns):
    # 0.07 m × 200 px × (1/1 m − 1/3 m) is 9.3 px.
    depth_mm, _ = read(view(3.0, 1.0), baseline_m=baseline_m)
    assert np.flatnonzero(depth_mm[60] == 0).tolist() == list(columns)
    assert depth_mm[:40].all()


def test_a_low_step_melts_into_a_ramp():
    row_mm = read(view(1.04, 1.0))[0][60]
    assert row_mm[56:64].tolist() == [1040, 1040, 1036, 1032, 1008, 1004, 1000, 1000]


def test_holes_have_neither_depth_nor_label():
    depth_mm, labels = read(view(3.0), hole_level=2.0)
    assert 0.005 < (depth_mm == 0).mean() < 0.05
    np.testing.assert_array_equal(depth_mm == 0, labels == UNLABELLED)
