import tracemalloc

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.data import augment
from gpuforest.data.augment import Augmenter
from gpuforest.data.reading import read_store
from gpuforest.data.shapes import draw_shapes
from gpuforest.training.budget import MB, reading_threads

NAMES = {0: "wall", 1: "left hand", 2: "right hand"}


def two_hands(class_names=NAMES):
    """Flat squares at 1 m and 1.5 m, on either side of a wall at 3 m."""
    depth, labels = np.full((120, 160), 3000, np.uint16), np.zeros((120, 160), np.uint8)
    depth[45:75, 35:65], labels[45:75, 35:65] = 1000, 1
    depth[45:75, 95:125], labels[45:75, 95:125] = 1500, 2
    return gf.Dataset.from_arrays(depth, labels, 160, class_names=class_names)


def copies(data, **settings):
    augmenter = Augmenter(gf.Augmentation(8, **settings), data, 0, 0.001)
    for frame in (augmenter.copy(data.indexed(0), i) for i in range(8)):
        yield frame.depth, np.where(frame.depth > 0, np.array(frame.mask.codes)[frame.mask.index], -1)


def test_depth_is_not_blended_and_stays_with_its_label():
    for depth, labels in copies(two_hands(), mirror=False):
        scale = np.median(depth[labels == 0]) / 3000
        for label, original in enumerate((3000, 1000, 1500)):
            assert depth[labels == label] == pytest.approx(original * scale, rel=0.02)


def test_resizing_keeps_an_objects_size_in_metres():
    sides = [
        (np.sqrt((labels == 1).sum()), np.median(d[labels == 1]))
        for d, labels in copies(two_hands(), mirror=False)
    ]
    assert np.ptp([pixels for pixels, _ in sides]) > 3
    assert [pixels * depth for pixels, depth in sides] == pytest.approx([30_000] * 8, rel=0.05)


def test_mirroring_swaps_left_and_right():
    for i, (depth, labels) in enumerate(copies(two_hands())):
        assert np.nonzero(labels == 1)[1].mean() < np.nonzero(labels == 2)[1].mean()
        assert (np.median(depth[labels == 1]) > np.median(depth[labels == 2])) == (i % 2 == 0)


def test_classes_with_no_names_are_not_mirrored_unasked():
    for _, labels in copies(two_hands(None)):
        assert np.nonzero(labels == 1)[1].mean() < np.nonzero(labels == 2)[1].mean()


def test_augmentation_helps_with_few_frames(shapes, new_shapes):
    plain, augmented = (gf.RandomForest(pixels=1500).fit(shapes[:3], augment=on) for on in (False, True))
    assert augmented.evaluate(new_shapes).mean_iou > plain.evaluate(new_shapes).mean_iou + 0.02
    assert augmented.describe()["training_frames"] == 3


def test_a_copy_does_not_depend_on_the_bands_that_it_is_made_in(monkeypatch):
    whole = list(copies(two_hands()))
    monkeypatch.setattr(augment, "_BAND_PIXELS", 7 * 160)
    assert np.array_equal(list(copies(two_hands())), whole)


def test_memory_does_not_grow_with_the_copies_of_a_large_frame(tmp_path):
    depth, labels = (np.kron(each, np.ones((16, 8), each.dtype)) for each in draw_shapes(1, 0, 64, 256))
    data = gf.Dataset.from_arrays(depth, labels, 800)
    augmenter = Augmenter(gf.Augmentation(8), data, 0, 0.001)
    tracemalloc.start()
    try:
        read_store(data, 0.001, 1, augmenter=augmenter, scratch=tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 21 * depth.size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("threads", [1, 2])
def test_an_interrupt_is_not_kept_waiting_by_many_copies(threads, monkeypatch):
    made = []
    copy = Augmenter.copy
    monkeypatch.setattr(Augmenter, "copy", lambda *args: made.append(args[2]) or copy(*args))

    def interrupt(done):
        raise KeyboardInterrupt

    augmenter = Augmenter(gf.Augmentation(1000), two_hands(), 0, 0.001)
    with pytest.raises(KeyboardInterrupt):
        read_store(two_hands(), 0.001, threads, interrupt, augmenter)
    assert len(made) <= 2 * threads


def test_a_budget_that_one_frame_would_break_is_refused_before_any_copy_is_made(monkeypatch):
    monkeypatch.delattr(Augmenter, "copy")
    data = gf.Dataset.from_arrays(np.full((1536, 2048), 1000), np.zeros((1536, 2048), np.uint8), 2000)
    with pytest.raises(gf.InputError, match="frames of 2048×1536 needs at least 342MB"):
        gf.RandomForest().fit(data, augment=True, memory="300MB")
    assert [reading_threads(budget, None, (1536, 2048), 7) for budget in (371 * MB, 1200 * MB)] == [1, 2]
