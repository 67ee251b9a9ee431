import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import gpuforest as gf
from gpuforest.models.evaluation.objects import ObjectCounts
from gpuforest.models.labelling.objects.finder import ObjectFinder
from tests.labelling import tabletops
from tests.labelling.tabletops import FOCAL_PX, SHAPE, THING, Block, Can, pile, render, table_model

SCENES = {
    "apart": [Block((-0.12, 0, 0), (0.1, 0.1, 0.1), 30), Can((0.12, 0, 0), 0.05, 0.12)],
    "stacked": [Block((0, 0, 0), (0.3, 0.2, 0.05), 10), Block((0, 0, 0.05), (0.15, 0.1, 0.05), 40)],
    "touching": [Can((-0.06, 0, 0), 0.06, 0.12), Block((0.06, 0.05, 0), (0.12, 0.14, 0.17))],
    "one before another": [Block((0, -0.1, 0), (0.1, 0.04, 0.14)), Block((0.03, 0.05, 0), (0.2, 0.04, 0.15))],
    "cut in two by another": [
        Block((0, -0.08, 0), (0.06, 0.04, 0.22)),
        Block((0, 0.04, 0), (0.36, 0.06, 0.08)),
    ],
    "level, with a gap": [Block((-0.09, 0, 0), (0.15, 0.1, 0.06)), Block((0.09, 0, 0), (0.15, 0.1, 0.06))],
    "a cup and a pot": [Can((-0.16, 0, 0), 0.05, 0.11, True), Can((0.08, 0, 0), 0.11, 0.07, True)],
}


def split(depth, labels, focal_px=FOCAL_PX, **options):
    """With the true labels, so that only the splitting is tested."""
    camera = gf.Camera(*depth.shape[::-1], focal_px)
    finder = ObjectFinder(table_model().classes, "object", **options)
    return finder(labels, np.ones(depth.shape, np.float32), depth * np.float32(0.001), camera)


def assert_matches(found, numbers, least_iou=0.9):
    counts = ObjectCounts()
    counts.add(numbers.ravel().astype(int), found.numbers.ravel())
    assert (counts.n_found, len(found)) == (numbers.max(), numbers.max())
    assert counts.total_iou / counts.n_found > least_iou


@pytest.mark.parametrize("shape", [SHAPE, (480, 640)])
@pytest.mark.parametrize("scene", SCENES)
def test_each_thing_is_one_object(scene, shape):
    depth, labels, numbers = render(*SCENES[scene], shape=shape)
    assert_matches(split(depth, labels, FOCAL_PX * shape[1] / SHAPE[1]), numbers)


def test_a_scene_of_any_size_splits_alike():
    depth, labels, numbers = render(*pile(0))
    assert_matches(split(depth * 20, labels), numbers)


def test_a_noisy_camera_does_not_break_things_up():
    depth, labels, numbers = render(*SCENES["apart"], noise_mm=5)
    assert_matches(split(depth, labels), numbers)


def test_without_creases_only_steps_part_things():
    for scene, n_objects in ("stacked", 1), ("one before another", 2):
        assert len(split(*render(*SCENES[scene])[:2], creases=False)) == n_objects


def test_small_things_are_left_out_unless_they_are_asked_for():
    depth, labels, numbers = render(Block((0, 0, 0), (0.02, 0.02, 0.012)))
    assert len(split(depth, labels)) == 0
    assert_matches(split(depth, labels, min_pixels=50), numbers, 0.8)
    assert len(split(depth, labels, min_pixels=int(numbers.sum()) + 1)) == 0


@pytest.mark.parametrize("turn", [0, 20, 45, 110])
def test_a_box_has_the_place_size_and_turn_of_a_block(turn):
    block = Block((0.05, 0.02, 0), (0.24, 0.14, 0.08), turn)
    (found,) = split(*render(block)[:2])
    box = found.box
    assert box.size_m == pytest.approx(block.size_m, abs=0.012)
    assert box.centre_m == pytest.approx(tabletops.in_camera(block.middle_m), abs=0.005)
    assert abs(box.rotation.T @ tabletops.TO_CAMERA @ block.axes) == pytest.approx(np.eye(3), abs=0.05)
    assert Rotation.from_quat(box.quaternion).as_matrix() == pytest.approx(box.rotation, abs=1e-5)


@given(st.integers(0, 2**32), st.integers(1, 60), st.integers(1, 60), st.sampled_from([0, 3, 300, 30000]))
def test_any_frame_gives_objects_that_agree_with_their_masks(seed, height, width, spread):
    random = np.random.default_rng(seed)
    depth = random.integers(1000, 1001 + spread, (height, width)).astype(np.uint16)
    depth[random.random(depth.shape) < random.choice([0, 0.1, 0.9])] = 0
    labels = np.where(random.random(depth.shape) < random.choice([0, 0.7, 1, 1]), THING, 1).astype(np.uint8)
    focal_px = random.choice([1.0, 60.0, 5000.0]).item()
    objects = split(depth, labels, focal_px, min_pixels=int(random.choice([1, 30])))
    assert not objects.numbers[(labels != THING) | (depth == 0)].any()
    assert np.bincount(objects.numbers.ravel())[1:].tolist() == [found.pixel_count for found in objects]
    for found in objects:
        rows, columns = np.nonzero(found.mask)
        rays = np.stack([columns - width / 2, rows - height / 2, np.full(len(rows), focal_px)], axis=1)
        points_m = rays * depth[found.mask, None] / 1000 / focal_px
        slack_m = 1e-4 * abs(points_m).max()
        assert found.centre_m == pytest.approx(points_m.mean(axis=0), abs=slack_m)
        inside = (points_m - found.box.centre_m) @ found.box.rotation
        assert abs(inside).max(axis=0) == pytest.approx(found.box.size_m / 2, abs=slack_m)


def test_a_labeller_finds_the_same_objects_on_every_backend_and_in_any_unit(backend, tmp_path):
    depth, _, numbers = render(*pile(0))
    table_model().save(tmp_path / "m")
    labeller = gf.load(tmp_path / "m", backend).labeller(SHAPE, FOCAL_PX, warm_up=())
    found = labeller.objects(backend.put(depth / np.float32(1000)), THING)
    assert_matches(found, numbers, 0.85)

    on_cpu = table_model().labeller(SHAPE, FOCAL_PX)
    assert [each.to_dict() for each in found] == [each.to_dict() for each in on_cpu.objects(depth, "object")]
    confidence = on_cpu.analyse(depth).confidence
    assert [each.confidence for each in found] == pytest.approx([confidence[f.mask].mean() for f in found])


def test_several_classes_share_one_numbering():
    found = table_model().labeller(SHAPE, FOCAL_PX).objects(render(*pile(1))[0], ["object", 1, "2"])
    named = [(each.number, each.class_name) for each in found]
    assert named == [(1, "object"), (2, "object"), (3, "object"), (4, "table")]


@pytest.mark.parametrize("wanted", ["cup", 7, [], None, 1.5])
def test_an_unknown_class_is_refused_with_the_known_ones(wanted):
    with pytest.raises(gf.InputError, match=r"1 \(table\), 2 \(object\)"):
        table_model().labeller(SHAPE, FOCAL_PX).objects(render()[0], wanted)


def test_a_match_needs_more_than_half_of_the_union():
    counts = ObjectCounts()
    counts.add(np.array([1, 1, 1, 2, 2, 0, 4, 0]), np.array([5, 5, 0, 3, 0, 0, 0, 1]))
    scores = counts.to_dict()
    assert (scores["true"], scores["reported"], scores["found"]) == (3, 3, 1)
    assert (scores["f1"], scores["mean_iou"]) == pytest.approx((1 / 3, 2 / 3))
