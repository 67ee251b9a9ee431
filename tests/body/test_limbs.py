import numpy as np
import pytest
from scipy.optimize import minimize

import gpuforest as gf
from gpuforest.body import limbs
from gpuforest.body.bones import REST_LENGTHS, Bones
from gpuforest.body.limbs import NO_SURFACE, Surface, fit_limbs, surfaces_of
from gpuforest.body.parts import BACKGROUND, PART_NAMES
from gpuforest.core.limits import PART_BITS
from gpuforest.core.skeleton import JOINT, joints_named

ARM = [JOINT[f"left_{name}"] for name in ("shoulder", "elbow", "wrist", "hand")]
HANDS = joints_named("wrist", "hand")
TRUNK = joints_named("head", "neck", "spine", "hip_center")


@pytest.fixture(scope="module")
def people():
    """Each one's true joints, their size, and their surface."""
    simulator = gf.Simulator(gf.SimulatorSettings(5, turned_share=0))
    people = []
    for frame in map(simulator.frame, range(12)):
        bones = Bones()
        bones.observe(frame.joints_m, np.ones(20))
        marks = (frame.parts + np.uint16(1 + (1 << PART_BITS))) * (frame.parts < BACKGROUND)
        (surface,) = surfaces_of([1], marks, frame.depth_mm, frame.camera, 2)
        people.append((frame.joints_m.astype(float), bones.statures_m, surface))
    return people


def test_hands_that_were_found_beside_the_arm_are_drawn_into_it_unless_they_are_sure(people):
    rng = np.random.default_rng(0)
    errors_m = {0.4: [], 0.99: []}
    for true_m, statures_m, surface in people:
        found_m = true_m.copy()
        step = rng.normal(size=3)
        found_m[HANDS] += 0.12 * step / np.linalg.norm(step)
        for sureness, errors in errors_m.items():
            confidence = np.full(20, 0.99)
            confidence[HANDS] = sureness
            fitted_m = fit_limbs(found_m, confidence, statures_m, surface)
            assert np.array_equal(fitted_m[TRUNK], true_m[TRUNK])
            errors.append(np.linalg.norm(fitted_m - true_m, axis=1)[HANDS])
    assert np.median(errors_m[0.4]) < 0.03 < np.median(errors_m[0.99]) < 0.12


def test_joints_that_are_right_move_less_than_the_votes_err(people):
    moves_m = [fit_limbs(true_m, np.full(20, 0.9), *rest) - true_m for true_m, *rest in people]
    assert np.percentile(np.linalg.norm(moves_m, axis=2), 90) < 0.03


def test_the_fit_is_the_least_of_the_cost_that_it_stands_for(people, monkeypatch):
    true_m, statures_m, surface = people[1]
    found_m = true_m + np.random.default_rng(1).normal(0, 0.02, true_m.shape)
    parts = [PART_NAMES.index(f"left_{name}") for name in ("upper_arm", "elbow", "forearm", "wrist", "hand")]
    is_arm = np.isin(surface.parts, parts)
    points_m = surface.points_m[is_arm]
    weights = surface.areas_m2[is_arm] / limbs._PATCH_M2 / limbs._SURFACE_ERROR_M**2
    radii_m = limbs._RADII[0] * statures_m[ARM]

    def cost(flat_m):
        arm_m = flat_m.reshape(4, 3)
        axes_m = np.diff(arm_m, axis=0)
        lengths_m = np.linalg.norm(axes_m, axis=1)
        reaches_m = points_m[:, None] - arm_m[:3]
        along = ((reaches_m * axes_m).sum(axis=2) / lengths_m**2).clip(0, 1)
        away_m = np.linalg.norm(reaches_m - along[..., None] * axes_m, axis=2)
        gaps_m = (away_m - radii_m[:3] - along * np.diff(radii_m)).min(axis=1)
        return (
            np.square((arm_m - found_m[ARM]) / (limbs._LEAST_ERROR_M + limbs._EVEN_ODDS_ERROR_M)).sum()
            + np.square((lengths_m - (REST_LENGTHS * statures_m)[ARM[1:]]) / limbs._LENGTH_ERROR_M).sum()
            + np.square((axes_m - np.diff(found_m[ARM], axis=0)) / limbs._AIM_ERROR_M).sum()
            + weights @ np.log1p(np.square(gaps_m / limbs._OUTLIER_M)) * limbs._OUTLIER_M**2
        )

    monkeypatch.setattr(limbs, "_ITERATIONS", 30)
    fitted_m = fit_limbs(found_m, np.full(20, 0.5), statures_m, surface)[ARM]
    least_m = minimize(cost, found_m[ARM].ravel()).x.reshape(4, 3)
    assert np.abs(least_m - found_m[ARM]).max() > 0.025
    assert fitted_m == pytest.approx(least_m, abs=0.005)


@pytest.mark.parametrize("confidence", [0.0, 1.0])
def test_joints_that_all_lie_on_the_one_point_that_is_seen_stay_finite(confidence):
    point = Surface(np.ones((1, 3)), np.ones(1), np.uint8([PART_NAMES.index("left_hand")]))
    for surface in (point, NO_SURFACE):
        assert np.isfinite(fit_limbs(np.ones((20, 3)), np.full(20, confidence), np.ones(20), surface)).all()


def test_each_zone_has_its_own_surface():
    camera = gf.Camera(8, 2, 100, cx=0, cy=0)
    marks = np.zeros((2, 8), np.uint16)
    marks[0] = np.left_shift([3, 2, 0, 2, 3, 2, 1, 2], PART_BITS) + np.array([1, 9, 0, 9, 31, 9, 5, 9])
    first, second, third = surfaces_of([1, 2, 3], marks, np.full((2, 8), 2000, np.uint16), camera, 2)
    assert [each.parts.tolist() for each in (first, second, third)] == [[4], [], [0, 30]]
    assert third.points_m == pytest.approx(np.array([(0, 0, 2), (0.08, 0, 2)]))
    assert third.areas_m2 == pytest.approx([0.04**2] * 2)


def test_the_tracker_finds_hands_more_exactly_for_the_fit(monkeypatch):
    frames = [*map(gf.Simulator(gf.SimulatorSettings(7, turned_share=0)).frame, range(30))]
    tracker = gf.PeopleTracker(still=True, device="cpu", threads=1)

    def error_m():
        found_m = [tracker(gf.Frame(each.depth_mm, camera=each.camera))[0].joints_m for each in frames]
        errors_m = np.linalg.norm(np.subtract(found_m, [each.joints_m for each in frames]), axis=2)
        return np.median(errors_m[:, HANDS])

    fitted_m = error_m()
    monkeypatch.setattr(limbs, "_ITERATIONS", 0)
    assert fitted_m < 0.95 * error_m()
