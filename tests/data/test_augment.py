import numpy as np
import pytest

import gpuforest as gf
from gpuforest.data.augment import Augmenter

NAMES = {0: "wall", 1: "left hand", 2: "right hand"}


def two_hands(class_names=NAMES):
    """Flat squares at 1 m and 1.5 m, on either side of a wall at 3 m."""
    depth, labels = np.full((120, 160), 3000, np.uint16), np.zeros((120, 160), np.uint8)
    depth[45:75, 35:65], labels[45:75, 35:65] = 1000, 1
    depth[45:75, 95:125], labels[45:75, 95:125] = 1500, 2
    return gf.Dataset.from_arrays(depth, labels, 160, class_names=class_names)


def copies(data, **settings):
    augmenter = Augmenter(gf.Augmentation(8, **settings), data, 0, 0.001)
    for frame in (augmenter.copy(data.frame(0), i) for i in range(8)):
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
