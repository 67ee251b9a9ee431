import numpy as np
import pytest

from gpuforest.core.camera import Camera
from gpuforest.core.frame import Frame
from gpuforest.paint.tools import brush, fill
from gpuforest.paint.views import draw_view

FOCAL_PX = 260.0
Y, X = np.indices((240, 320))
FLOOR, FRONT, TOP = range(3)


@pytest.fixture(scope="module")
def scene():
    """A noisy frame of a box on a floor, seen from above, and which face each pixel shows."""
    across = (X - 160) / FOCAL_PX
    fall = np.sqrt(0.5) * (1 + (Y - 120) / FOCAL_PX)  # for each millimetre of depth
    ahead = np.sqrt(0.5) * (1 - (Y - 120) / FOCAL_PX)
    floor, front, top = 700 / fall, 600 / ahead, 550 / fall
    is_front = (abs(across * front) < 150) & (front * fall > 550) & (front < floor)
    is_top = (abs(across * top) < 150) & (top * ahead > 600) & (top * ahead < 800)
    depth = np.select([is_front, is_top], [front, top], floor)
    depth += np.random.default_rng(0).normal(0, 0.7, depth.shape)
    depth[:5, :5] = 0
    return Frame(
        depth.round().astype(np.uint16), camera=Camera(*depth.shape[::-1], FOCAL_PX)
    ), FRONT * is_front + TOP * is_top


def middle_of(region):
    return X[region].mean(), Y[region].mean()


def test_the_brush_covers_what_lies_within_its_radius():
    line = np.clip(X + 0.5, 20, 60)
    assert np.array_equal(brush(X.shape, [(20, 30), (60, 30)], 5), np.hypot(X + 0.5 - line, Y - 29.5) <= 5)
    assert np.argwhere(brush(X.shape, [(7.5, 3.5)], 0.5)).tolist() == [[3, 7]]
    assert np.argwhere(brush(X.shape, [(7.1, 3.9)], 0.5)).tolist() == [[3, 7]]
    assert np.array_equal(brush(X.shape, [(-900, 10.5), (900, 10.5)], 0.5), Y == 10)
    assert not brush(X.shape, [(-50, -50), (-50, 900)], 20).any()


@pytest.mark.parametrize("face", [FLOOR, FRONT, TOP])
def test_the_fill_stops_at_creases_and_steps(scene, face):
    frame, faces = scene
    wanted = (faces == face) & (frame.depth > 0)
    filled = fill(frame, (30, 200) if face == FLOOR else middle_of(wanted), 0.5)
    assert (filled & wanted).sum() / (filled | wanted).sum() > 0.9
    assert not filled[frame.depth == 0].any()


def test_more_reach_follows_a_curve_further():
    bulge = np.sqrt(np.maximum(100**2 - (X - 160.0) ** 2, 0))
    depth = np.where(bulge > 0, 1000 - 3.5 * bulge, 1500).astype(np.uint16)
    fills = [
        fill(Frame(depth, camera=Camera(*depth.shape[::-1], FOCAL_PX)), (160, 120), reach)
        for reach in (0, 0.25, 1)
    ]
    assert fills[0].sum() < fills[1].sum() < fills[2].sum()
    assert not fills[2][bulge == 0].any()


def test_the_fill_needs_a_reading(scene):
    assert not any(fill(scene[0], point, 1).any() for point in [(2, 2), (-0.5, 50), (50, 240)])


def test_without_depth_the_fill_follows_a_colour():
    image = np.where(((X < 100) | (X > 200))[..., None], [200, 0, 0], [200, 150, 0]).astype(np.uint8)
    filled = fill(Frame(colour=image), (50, 50), 0.5)
    assert filled[X < 98].all()
    assert not filled[X > 100].any()


def test_the_fill_stays_in_one_cell_of_a_faint_and_noisy_micrograph():
    is_wall = (X % 60 < 4) | (Y % 60 < 4)
    image = (140 - 24 * is_wall + np.random.default_rng(0).normal(0, 6, X.shape)).astype(np.uint8)
    filled = fill(Frame(colour=image[..., None]), (90, 90), 0.5)
    is_cell = (X // 60 == 1) & (Y // 60 == 1) & ~is_wall
    assert (filled & is_cell).sum() / (filled | is_cell).sum() > 0.8


def test_the_height_view_is_even_on_the_floor_and_bright_above_it(scene):
    frame, faces = scene
    green = draw_view(frame, "height")[..., 1].astype(int)
    assert abs(green[20, 30] - green[220, 30]) < 20
    assert np.median(green[faces == TOP]) > np.median(green[faces == FLOOR]) + 80
