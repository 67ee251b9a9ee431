"""Conversion, confidence and class sums give the same bytes on every backend."""

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.backends import open_backend
from gpuforest.backends.arithmetic import softmax_table
from gpuforest.backends.layout import NODE, STORED_TYPES, Grid
from gpuforest.core.limits import FAR
from gpuforest.data.depth.units import to_units
from gpuforest.data.shapes import draw_shapes
from gpuforest.models.labelling.frames import Conversion
from gpuforest.models.labelling.predictor import Predictor

ORACLE = open_backend("numpy")
EDGES = [
    0,
    -1,
    1,
    2,
    3,
    5,
    6,
    10,
    0.0005,
    0.0015,
    0.0025,
    65.5344,
    65.5346,
    32767,
    FAR - 1,
    FAR,
    FAR + 1,
    2e9,
]
EDGES += [np.nan, np.inf, -np.inf, 1e-40, 1e308]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("unit_m", [None, 0.00025, 0.0002])
@pytest.mark.parametrize("dtype", [*STORED_TYPES, "f2", "i8", "u4", ">f4"], ids=str)
def test_conversion_is_that_of_the_files(backend, dtype, unit_m):
    usual = np.arange(1000, 2300) + 0.5
    if np.dtype(dtype).kind == "f" and unit_m is None:
        usual /= 1000
    stored = np.append(usual, EDGES).astype(dtype).reshape(1, 27, 49)
    conversion = Conversion(stored.dtype, unit_m, 0.001)
    readable = conversion.readable(stored)
    depth, balance = map(backend.get, backend.convert_depth(backend.put(readable), conversion.scale))
    expected = to_units(stored, unit_m, 0.001, "depth")
    assert np.array_equal(depth, np.where(expected == FAR, 0, expected))
    assert balance.tolist() == ORACLE.convert_depth(readable, conversion.scale)[1].tolist()


def random_forest(backend, n_trees, n_classes, lowest):
    """Lopsided trees of seven nodes, so that walks end at different levels."""
    random = np.random.default_rng(n_classes)
    nodes = np.zeros(7 * n_trees, NODE)
    for name in ("ux", "uy", "vx", "vy"):
        nodes[name] = random.integers(-32768, 32768, len(nodes)) * (random.random(len(nodes)) < 0.7)
    roots = 7 * np.arange(n_trees, dtype=np.int32)
    for parent, child in ((0, 1), (2, 3), (3, 5)):
        nodes["child"][roots + parent] = roots + child
    values = random.integers(lowest, 32768 if lowest > 0 else 0, (len(nodes), n_classes)).astype(np.int16)
    return backend.put_forest(nodes, roots, values, np.arange(n_classes)[::-1], 100)


@pytest.mark.parametrize("is_scored", [False, True])
@pytest.mark.parametrize(
    ("n_trees", "n_classes"), [(1, 1), (2, 8), (3, 9), (4, 16), (5, 17), (3, 32), (7, 33), (6, 255)]
)
def test_decisions(backend, n_trees, n_classes, is_scored):
    depth = np.random.default_rng(0).integers(0, 9, (2, 19, 21)).astype(np.uint16) * 300
    wanted = np.random.default_rng(1).random((2, 10, 11)) < 0.8

    def results(device, min_confidence):
        forest = random_forest(device, n_trees, n_classes, -2000 if is_scored else 1)
        table = device.constant(softmax_table) if is_scored else None
        grid = Grid(device.put(depth), 60.0, 2, device.put(wanted))
        whole = device.decide(forest, grid, table, min_confidence, True)
        brief = device.decide(forest, grid, table, min_confidence, False)
        arrays = [brief.confidence, brief.labels, *vars(whole).values()]
        arrays += [device.label(forest, grid, with_votes) for with_votes in (False, True)]
        return [device.get(array) for array in arrays]

    bar = float(np.median(results(ORACLE, 0)[0]))
    for found, expected in zip(results(backend, bar), results(ORACLE, bar), strict=True):
        assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize("kind", [gf.RandomForest, gf.GradientBoosting])
def test_a_tree_models_decision_is_what_its_evidence_gives(shapes, kind):
    predictor = kind(4, 4, pixels=100, device="cpu").fit(shapes).predictor
    grid = Grid(draw_shapes(2, 7, 201, 267)[0], 200.0)
    quick = predictor.decide(grid, 0.7, True)
    plain = Predictor.decide(predictor, grid, 0.7, True)
    for name in ("labels", "confidence", "proba"):
        assert getattr(quick, name).tobytes() == getattr(plain, name).tobytes()


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 17, 70), (1, 8, 32), (1, 2, 8192), (1, 8192, 1)])
def test_class_sums(backend, shape):
    random = np.random.default_rng(0)
    for labels in (random.choice([0, 7, 254, 255], shape), np.zeros(shape)):
        arrays = random.integers(FAR - 9, FAR, shape, np.uint16), labels.astype(np.uint8)
        found = backend.get(backend.sum_classes(*map(backend.put, arrays)))
        assert np.array_equal(found, ORACLE.sum_classes(*arrays))


@pytest.mark.parametrize(
    "options",
    [{}, {"stride": 3, "mirrored": True, "min_confidence": 0.8, "depth_range": (0, 2.5), "cut_out": True}],
)
def test_an_analysis_from_the_host_or_the_device(forest_file, backend, options):
    depth = draw_shapes(1, 3, 57, 80)[0][0].astype(np.float32) / 1000
    expected = gf.load(forest_file, "numpy").labeller(depth.shape, **options).analyse(depth)
    labeller = gf.load(forest_file, backend).labeller(depth.shape, **options)
    for frame, fetch in ((depth, np.asarray), (backend.put(depth), backend.get)):
        found = labeller.analyse(frame)
        for name, array in vars(expected).items():
            assert fetch(getattr(found, name)).tobytes() == array.tobytes()
        assert fetch(labeller.measure(frame, expected.labels)[1]).tobytes() == expected.centres_m.tobytes()
