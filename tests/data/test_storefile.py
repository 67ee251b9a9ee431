import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import gpuforest as gf
from gpuforest.data.reading import read_store
from gpuforest.data.shapes import draw_shapes
from gpuforest.data.store import file as storefile
from tests.backends.cases import file_bytes


def trained(folder, store=None, augment=False, **reading):
    return file_bytes(
        gf.RandomForest(1, 5, pixels=100).fit(
            gf.open_dataset(folder, **reading), store=store, augment=augment
        )
    )


def repaint(folder):
    Image.fromarray(np.array(Image.open(folder / "04_label.png"))[::-1]).save(folder / "04_label.png")


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (repaint, {}),
        (None, {"focal": 60}),
        (None, {"ignore": 2}),
        (None, {"depth_unit": "2mm"}),
        (None, {"augment": gf.Augmentation(1)}),
    ],
)
def test_a_store_is_built_once_and_again_when_its_source_changes(
    change, options, shapes_folder, tmp_path, caplog
):
    caplog.set_level(logging.INFO)
    first = trained(shapes_folder, tmp_path / "s")
    assert first == trained(shapes_folder, tmp_path / "s") == trained(shapes_folder)
    assert (caplog.text.count("Using the frames stored"), caplog.text.count("built again")) == (1, 0)
    if change:
        change(shapes_folder)
    assert trained(shapes_folder, tmp_path / "s", **options) == trained(shapes_folder, **options) != first
    assert caplog.text.count("built again") == 1


def test_a_file_that_is_no_store_is_left_alone(shapes_folder, tmp_path):
    (tmp_path / "s").write_text("my notes")
    with pytest.raises(gf.InputError, match="not a frame store"):
        trained(shapes_folder, tmp_path / "s")
    assert (tmp_path / "s").read_text() == "my notes"


@pytest.fixture(scope="module")
def store():
    return read_store(gf.Dataset.from_arrays(*draw_shapes(3, 0, 9, 12), 12), 0.001)


def test_frames_are_cropped_to_their_readings():
    depth = np.zeros((50, 60), np.uint16)
    depth[10:13, 20:25] = 900
    store = read_store(gf.Dataset.from_arrays(depth, np.zeros(depth.shape, int), 50), 0.001)
    assert (len(store.labels), store.corners.tolist()) == (4 * 6, [[20, 10]])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(place=st.floats(0, 1, exclude_max=True), flip=st.integers(0, 255))
def test_damage_is_refused_or_harmless(store, tmp_path, place, flip):
    storefile.write_store(tmp_path / "s", store, None)
    content = bytearray((tmp_path / "s").read_bytes())
    content[int(place * len(content))] ^= flip
    (tmp_path / "damaged").write_bytes(content if flip else content[: int(place * len(content))])
    try:
        outcome = storefile.open_store(tmp_path / "damaged").digests
    except gf.InputError as error:
        outcome = "refused" if "damaged" in str(error) else error
    assert outcome in ("refused", store.digests)


def with_entry(array, place, value):
    array = array.copy()
    (array[place] if isinstance(place, str) else array.reshape(-1)[place : place + 1])[...] = value
    return array


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("frames", "width", 2**31 - 1),
        ("frames", "height", -3),
        ("frames", "height", 8),
        ("cameras", "focal_px", np.nan),
        ("cameras", "width", 10**6),
        ("corners", 0, 2**31 - 1),
        ("class_counts", 0, 10**12),
        ("median_depth", 0, np.nan),
        ("origin", 1, 7),
        ("depth", 0, 0),
        ("depth", 12, 500),
        ("labels", 14, 9),
    ],
)
def test_nonsense_with_a_good_checksum_is_refused(store, tmp_path, name, place, value):
    storefile.write_store(
        tmp_path / "s", replace(store, **{name: with_entry(getattr(store, name), place, value)}), None
    )
    with pytest.raises(gf.InputError, match="damaged frame store"):
        storefile.open_store(tmp_path / "s")


def test_a_newer_store_asks_for_an_upgrade(store, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storefile, "STORE_VERSION", 9)
        storefile.write_store(tmp_path / "s", store, None)
    with pytest.raises(gf.InputError, match=r"version 9.*upgrade"):
        storefile.open_store(tmp_path / "s")


@pytest.mark.parametrize(
    "flags", ["", "--memory 1GB", "--augment --copies 1", "--ignore neck", "--focal 300"]
)
def test_frames_simulated_into_a_store_train_what_their_files_train(flags, command, tmp_path):
    for name, more in (("files", []), ("stored", ["--store"])):
        command("simulate", "-o", tmp_path / name, "--frames", 6, *more)
        assert (
            command("train", tmp_path / name, "-o", tmp_path / f"{name}.m", "--trees", 1, *flags.split()).code
            == 0
        )
    assert (tmp_path / "files.m").read_bytes() == (tmp_path / "stored.m").read_bytes()
    assert len(list((tmp_path / "stored").glob("[!.]*"))) == 3


@pytest.mark.filterwarnings("ignore:.*were trained on")
def test_other_commands_on_a_simulated_store(command, tmp_path):
    for name, more in (("files", []), ("stored", ["--store"])):
        command("simulate", "-o", tmp_path / name, "--frames", 4, *more)
    command("train", tmp_path / "stored", "-o", tmp_path / "m", "--trees", 1)
    stored, files = (
        gf.load(tmp_path / "m").evaluate(gf.open_dataset(tmp_path / n)) for n in ("stored", "files")
    )
    assert stored.to_dict() == files.to_dict()
    command("paint", tmp_path / "stored", "-o", tmp_path / "p", "--no-browser").assert_refused(
        "without --store"
    )


def test_a_stored_example_of_each_format_still_opens():
    """Never write these again: a new format gets a new folder beside them."""
    (folder,) = (path.parent for path in Path(__file__).parents[1].glob("formats/*/simulated.store"))
    data = gf.open_dataset(folder)
    assert np.array_equal([data.frame(i).depth for i in range(2)], np.load(folder / "depth.npy"))


@pytest.fixture
def pictures():
    """Of an odd size, so that 16-bit values would not be aligned after 8-bit ones."""
    rng = np.random.default_rng(0)
    forms = (3, np.uint8), (1, np.uint16), (1, np.uint8), (3, np.uint16)
    return [rng.integers(np.iinfo(dtype).max, size=(5, 7, n), dtype=dtype) for n, dtype in forms]


def store_of(pictures):
    data = gf.Dataset.from_arrays(None, np.zeros((len(pictures), 5, 7), np.uint8), colour=pictures)
    return read_store(data.using(("colour",)), 0.001, families=("colour",))


def test_images_of_every_form_come_back_as_they_were(pictures, tmp_path):
    storefile.write_store(tmp_path / "s", store_of(pictures), None)
    images = storefile.open_store(tmp_path / "s").images["colour"]
    for i, picture in enumerate(pictures):
        np.testing.assert_array_equal(images[i], picture, strict=True)


@pytest.mark.parametrize(("place", "value"), [(0, 1), (1, 0), (2, 1), (2, 2), (3, 1), (3, 2), (3, 5)])
def test_images_that_are_not_as_the_index_says_are_refused(pictures, tmp_path, place, value):
    store = store_of(pictures)
    images = replace(store.images["colour"], forms=with_entry(store.images["colour"].forms, place, value))
    storefile.write_store(tmp_path / "s", replace(store, images={"colour": images}), None)
    with pytest.raises(gf.InputError, match="damaged frame store"):
        storefile.open_store(tmp_path / "s")
