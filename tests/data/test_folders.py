import shutil

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.data.layouts.folders import find_depth
from tests.data.writers import image
from tests.streams.results import labels_in


@pytest.fixture
def train(command, tmp_path):
    def train(folder, *options):
        return command("train", folder, "-o", tmp_path / "m", "--trees", 1, "--max-depth", 2, *options)

    return train


def test_an_empty_or_missing_folder(train, tmp_path):
    (tmp_path / "empty").mkdir()
    train(tmp_path / "empty").assert_refused("empty holds no depth frames", "X_depth.png")
    train(tmp_path / "absent").assert_refused("absent does not exist")


@pytest.mark.parametrize("name", ["03_depth.png", "03_label.png"])
def test_a_truncated_image(name, train, shapes_folder, tmp_path):
    (shapes_folder / name).write_bytes((shapes_folder / name).read_bytes()[:100])
    train(shapes_folder).assert_refused(f"{name} is damaged")
    assert not (tmp_path / "m").exists()


def test_mismatched_sizes(train, shapes_folder):
    image(shapes_folder / "03_label.png", np.zeros((40, 40), np.uint8))
    train(shapes_folder).assert_refused("03_label.png is 40×40", "03_depth.png is 80×60")


def test_frames_may_differ_in_size(train, shapes_folder):
    image(shapes_folder / "03_label.png", np.zeros((30, 40), np.uint8))
    image(shapes_folder / "03_depth.png", np.full((30, 40), 2000, np.uint16))
    assert train(shapes_folder, "--json").json["training_frames"] == 12


def test_depth_with_no_mask_is_skipped_and_the_rest_still_pair_by_name(shapes_folder):
    (shapes_folder / "00_label.png").unlink()
    with pytest.warns(gf.InputWarning, match="skipping 1 depth"):
        sources = gf.open_dataset(shapes_folder).sources
    assert [s.mask_origin for s in sources] == [s.origin.replace("_depth.", "_label.") for s in sources]
    assert len(sources) == 11


def test_a_mask_with_no_depth(train, shapes_folder):
    (shapes_folder / "05_depth.png").unlink()
    train(shapes_folder).assert_refused("05_label.png is a mask with no depth")


def test_two_masks_for_one_frame(train, shapes_folder):
    shutil.copy(shapes_folder / "05_label.png", shapes_folder / "05_mask.png")
    train(shapes_folder).assert_refused("05_label.png", "05_mask.png")


def test_a_folder_of_jpegs(train, tmp_path):
    image(tmp_path / "a_depth.jpg", np.zeros((8, 8), np.uint8))
    train(tmp_path).assert_refused("a_depth.jpg is a picture of depth")


def test_a_pattern_that_matches_nothing(train, shapes_folder):
    train(shapes_folder, "--depth-files", "d/*.png").assert_refused("d/*.png", "such as 00_depth.png")
    train(shapes_folder, "--mask-files", "*.png").assert_refused("--depth-files")


def test_with_no_camera_one_is_assumed_aloud(train, shapes_folder):
    (shapes_folder / "dataset.json").unlink()
    assert "assuming 65.6 px" in train(shapes_folder).err
    (shapes_folder / "camera.txt").write_text("90 90 40 30")
    assert (
        train(shapes_folder, "--camera", shapes_folder / "camera.txt", "--json").json["camera"]["focal_px"]
        == 90
    )


def test_links_that_lead_round_in_a_circle_end(tmp_path):
    for here, there in ("ab", "ba"):
        (tmp_path / here).mkdir()
        (tmp_path / here / "next").symlink_to(tmp_path / there)
    image(tmp_path / "a/x.png", np.ones((2, 2), np.uint16))
    assert [frame.name for frame in find_depth(tmp_path / "a")] == ["x"]


def names_of(folder, *paths):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        image(folder / path, np.ones((2, 2), np.uint16))
    return [frame.name for frame in find_depth(folder)]


@pytest.mark.filterwarnings("error")
def test_each_folder_may_name_its_frames_in_its_own_way(tmp_path):
    paths = "day1/a_depth.png", "day1/a_objects.png", "day2/00.png", "day2/two_people.png", "day3/depth/0.png"
    assert names_of(tmp_path, *paths) == ["day1/a", "day2/00", "day2/two_people", "day3/depth/0"]


@pytest.mark.parametrize(
    ("kept", "left_out"),
    [
        ("a_depth.png", "b.png"),
        ("a_depth.png", "a_depth_raw.png"),
        ("a_depth.png", "normals/a_normal.png"),
        ("depth/a.png", "amplitude/a.png"),
    ],
)
def test_files_that_are_left_out_are_counted_and_named(kept, left_out, tmp_path):
    with pytest.warns(gf.InputWarning, match=f"leaving out 1 file.*{left_out}.*`depth_files`"):
        assert len(names_of(tmp_path, kept, left_out)) == 1


@pytest.mark.parametrize("mask", ["truth/gt-07.png", "masks/gt-07.png"])
def test_files_that_do_not_pair_come_with_patterns_that_pair_them(mask, train, tmp_path):
    names_of(tmp_path, "depth/scan07.png")
    (tmp_path / mask).parent.mkdir()
    image(tmp_path / mask, np.eye(2, dtype=np.uint8))
    patterns = {"depth_files": "depth/scan*.png", "mask_files": mask.replace("07", "*")}
    train(tmp_path).assert_refused(*(f"'{pattern}'" for pattern in patterns.values()))
    assert len(gf.open_dataset(tmp_path, **patterns)) == 1


@pytest.mark.parametrize("is_simulated", [True, False])
def test_a_store_is_labelled_scored_and_surveyed_as_its_files_are(is_simulated, command, train, tmp_path):
    simulate = "simulate", "--frames", 3, "--width", 64, "--height", 48, "--threads", 1, "-o"
    files, store = tmp_path / "files", tmp_path / "store"
    assert command(*simulate, files).code == 0
    assert train(files, "--store", tmp_path / "kept", "--augment", "--copies", 1).code == 0
    if is_simulated:
        assert command(*simulate, store, "--store").code == 0
    else:
        (tmp_path / "kept").rename(store)

    def results(source):
        assert command("label", tmp_path / "m", source, "-o", tmp_path / f"{source.name}-out").code == 0
        return (
            np.array(labels_in(tmp_path / f"{source.name}-out")).tolist(),
            command("evaluate", tmp_path / "m", source, "--json").json["mean_iou"],
            command("inspect", source, "--json").json["classes"],
        )

    assert results(store) == results(files)
