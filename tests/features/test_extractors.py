"""A family is an extractor and a line of the table."""

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.core.families import COLOUR, FAMILIES, Family
from gpuforest.features.extractors import Fixed, as_plane


def fill_components(backend, grid, image, slots, planes):
    for name, slot in slots.items():
        planes[:, slot] = as_plane(image[..., COMPONENTS.names.index(name)], grid)


COMPONENTS = Fixed(("red", "green", "blue"), fill_components)


@pytest.mark.parametrize("has_depth", [True, False])
def test_a_new_family_trains_saves_and_labels(has_depth, monkeypatch, tmp_path):
    colour = np.random.default_rng(0).integers(2, size=(3, 12, 16, 3), dtype=np.uint8) * 200
    masks = colour[..., 1] // 200
    depth = np.full(masks.shape, 1000, np.uint16) if has_depth else None
    with monkeypatch.context() as patch:
        patch.setitem(FAMILIES, "components", Family(COLOUR, f"{__name__}:COMPONENTS"))
        data = gf.Dataset.from_arrays(depth, masks, 30 if has_depth else None, colour=colour)
        features = "depth,shape,components" if has_depth else "components"
        gf.RandomForest(2, 6, features=features, refine=False).fit(data).save(tmp_path / "m")
        model = gf.load(tmp_path / "m")
        assert np.array_equal(model.predict(depth, colour=colour), masks)
        assert model.importances.planes[model.feature_importances_.sum(axis=1).argmax()] == "components/green"
    with pytest.raises(gf.InputError, match=r"components/red.*upgrade"):
        gf.load(tmp_path / "m")
