import pytest

import gpuforest as gf


@pytest.mark.parametrize(("kind", "least"), [(gf.RandomForest, 0.93), (gf.GradientBoosting, 0.94)])
def test_defaults_on_the_tabletop_set(real_data, kind, least):
    learn, test = (gf.open_dataset(real_data / "tabletop" / split, focal=525) for split in ("learn", "test"))
    assert kind().fit(learn).evaluate(test).mean_iou >= least
