import numpy as np
import pytest

import gpuforest as gf
from gpuforest.backends.layout import IS_VALUE, sources_of
from gpuforest.core.draws import derive
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from gpuforest.features.candidates import CandidateTable, ProbeScales, draw_fixed_pool, draw_pool
from gpuforest.features.planes import plane_names
from gpuforest.training.scheduler import growth_settings


@pytest.mark.parametrize("factor", [0.15, 2.5])
def test_defaults_suit_a_hand_at_30_cm_and_a_room_at_5_m(forest, new_shapes, factor):
    taught, held = (
        gf.Dataset.from_arrays(depth * (factor / 1000), labels, FOCAL_PX)
        for depth, labels in (draw_shapes(24), draw_shapes(8, seed=1))
    )
    model = gf.RandomForest(3, 12, pixels=1000).fit(taught)
    assert model.describe()["max_offset_m"] == pytest.approx(
        factor * forest.describe()["max_offset_m"], rel=0.01
    )
    assert model.evaluate(held).mean_iou > forest.evaluate(new_shapes).mean_iou - 0.04


def test_probe_scales_can_be_set(shapes):
    facts = gf.RandomForest(1, 2, min_offset="2cm", max_offset=0.3).fit(shapes).describe()
    assert (facts["min_offset_m"], facts["max_offset_m"]) == (0.02, 0.3)


def test_a_node_tries_distinct_features_of_a_fixed_pool():
    pool = draw_fixed_pool(0, ProbeScales(10, 500), 100)
    assert ((pool["vx"] == 0) & (pool["vy"] == 0)).sum() == 50
    table = CandidateTable.from_pool(derive(0, 1), pool, 10)
    for start in table.starts[::97]:
        assert len(np.intersect1d(table.features[start : start + 10], pool)) == 10


def test_a_pooled_forest_uses_no_other_feature(shapes):
    model = gf.RandomForest(2, 8, pool_size=25, pixels=300).fit(shapes)
    nodes = model.grown.trees.nodes
    assert growth_settings(model.checked_settings(), 8).n_candidates == 5
    assert 10 < len(np.unique(nodes[nodes["child"] != 0][["ux", "uy", "vx", "vy"]])) <= 25


def test_sorting_by_plane_leaves_each_node_its_features_and_their_mix():
    families = "depth", "shape"
    scales = ProbeScales(10, 500, families, plane_names(families))
    table = CandidateTable.fresh(derive(0), scales, 128)
    drawn = draw_pool(derive(0), scales, len(table.features))
    assert sorted(table.features[128:256].tolist()) == sorted(drawn[128:256].tolist())
    plane = sources_of(table.features) % IS_VALUE
    assert (np.diff(plane.reshape(-1, 4, 2, 16).swapaxes(1, 2).reshape(-1, 64)) >= 0).all()
    depth_shares = [(plane[start : start + 128] == 0).mean() for start in table.starts]
    assert 0.3 < min(depth_shares) < max(depth_shares) < 0.7
