import numpy as np
import pytest

import gpuforest as gf

LENS = gf.Camera(64, 48, 60, 55, 30.2, 25.1, (-0.2, 0.05, 0.004, -0.003, 0.01, 0.02, 0, 0))
ROWS, COLUMNS = np.indices(LENS.shape)
POINTS = LENS.points(COLUMNS, ROWS, 1.5 + COLUMNS / 100)


def pixels_of(camera):
    return np.moveaxis(np.indices(camera.shape)[::-1], 0, -1)


def test_the_defaults_are_square_pixels_and_the_middle():
    assert gf.Camera(640, 480, fx=500) == gf.Camera(640, 480, 500, 500, 320, 240, (0, 0, 0, 0, 0))
    assert gf.Camera(640, 480, 500, 250).points(420, 140, 2.0).tolist() == [0.4, -0.8, 2]


def test_distortion_follows_opencvs_formula():
    camera = gf.Camera(640, 480, 500, distortion=(0.1, 0, 0.01, 0.02))
    x, y = 0.4, -0.3
    seen_x = x * 1.025 + 2 * 0.01 * x * y + 0.02 * (0.25 + 2 * x * x)
    seen_y = y * 1.025 + 2 * 0.02 * x * y + 0.01 * (0.25 + 2 * y * y)
    np.testing.assert_allclose(
        camera.project(np.array([0.8, -0.6, 2])), [320 + 500 * seen_x, 240 + 500 * seen_y]
    )


def test_projecting_undoes_back_projecting():
    np.testing.assert_allclose(LENS.project(POINTS), pixels_of(LENS), atol=1e-6)


@pytest.mark.parametrize(
    ("camera", "points"),
    [
        (LENS.mirrored(), POINTS[:, ::-1] * (-1, 1, 1)),
        (LENS.turned(1), np.rot90(POINTS)[..., [1, 0, 2]] * (1, -1, 1)),
        (LENS.turned(2), np.rot90(POINTS, 2) * (-1, -1, 1)),
        (LENS.turned(-1), np.rot90(POINTS, -1)[..., [1, 0, 2]] * (-1, 1, 1)),
        (LENS.cropped(5, 7, 20, 30), POINTS[7:37, 5:25]),
        (LENS.subsampled(3), POINTS[::3, ::3]),
    ],
)
def test_a_changed_camera_sees_the_same_points_in_the_changed_frame(camera, points):
    np.testing.assert_allclose(camera.project(points), pixels_of(camera), atol=1e-6)


def test_scaling_keeps_the_frames_corners():
    half = LENS.scaled(0.5)
    assert half.shape == (24, 32)
    np.testing.assert_allclose(half.rays(31.5, -0.5), LENS.rays(63.5, -0.5))


@pytest.mark.parametrize(
    "bad", [{"fx": 0}, {"fy": np.nan}, {"width": 0}, {"height": 4.5}, {"cx": "a"}, {"distortion": [0.1] * 12}]
)
def test_bad_intrinsics_are_named(bad):
    with pytest.raises(gf.InputError, match=next(iter(bad))):
        gf.Camera(**{"width": 64, "height": 48, "fx": 60} | bad)
