"""What `gpuforest export` writes, and what it refuses."""

from pathlib import Path

import pytest

import gpuforest as gf
from tests.export.cases import trained
from tests.features.scenes import painted

STORED = Path(__file__).parents[1] / "formats" / "1"


def times_of(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.rglob("[!.]*") if path.is_file()}


def test_another_model_in_the_same_folder_changes_only_its_file(command, tmp_path):
    outcome = command("export", STORED / "forest.model", "-o", tmp_path / "a robot")
    assert outcome.code == 0
    assert f"cmake --build '{tmp_path}/a robot/build'" in outcome.out
    before = times_of(tmp_path)
    assert {"CMakeLists.txt", "gpuforest.h", "probe.cuh", "model.bin"} <= set(before)
    written = command("export", STORED / "cascade.model", "-o", tmp_path / "a robot", "--json").json
    assert written["model"] == str(tmp_path / "a robot" / "model.bin")
    assert [name for name, time in times_of(tmp_path).items() if time != before[name]] == ["model.bin"]


def test_a_users_file_stops_the_whole_export(command, tmp_path):
    (tmp_path / "label.cpp").write_text("mine")
    words = "export", STORED / "forest.model", "-o", tmp_path
    command(*words).assert_refused("label.cpp", "--overwrite")
    assert [path.name for path in tmp_path.iterdir()] == ["label.cpp"]
    assert command(*words, "--overwrite").code == 0
    (tmp_path / "CMakeLists.txt").write_text("edited")
    command(*words).assert_refused("CMakeLists.txt", "edited")


def test_the_model_that_is_read_is_never_replaced(command, tmp_path):
    trained("forest").save(tmp_path / "model.bin")
    command("export", tmp_path / "model.bin", "-o", tmp_path, "--overwrite").assert_refused("that are read")
    command("export", tmp_path / "model.bin", "-o", tmp_path / "model.bin").assert_refused("not a folder")
    assert isinstance(gf.load(tmp_path / "model.bin"), gf.RandomForest)


@pytest.mark.parametrize(
    ("file", "method"),
    [
        ("knn", "knn"),
        ("stacking", "combination"),
        ("l2-boosting", "l2-boosting"),
        ("bagged-regression", "bagged-regression"),
    ],
)
def test_another_method_is_refused_by_name(file, method, command, tmp_path):
    command("export", STORED / f"{file}.model", "-o", tmp_path / "out").assert_refused(f"method is {method},")
    assert not (tmp_path / "out").exists()


def test_a_last_stage_or_a_feature_that_it_cannot_take_is_refused_by_name(tmp_path):
    depth, colour, labels = painted(6)
    cascade = gf.Cascade(last=gf.NearestNeighbours(), pixels=50, first_depth=2).fit(depth, labels, focal=40)
    with pytest.raises(gf.InputError, match="last stage is knn"):
        gf.export_model(cascade, tmp_path)
    forest = gf.RandomForest(1, 2, pixels=50, features="depth,colour,heat")
    with pytest.raises(gf.InputError, match=r"not .*(trained|fitted)"):
        gf.export_model(forest, tmp_path)
    forest.fit(depth, labels, focal=40, colour=colour, planes={"heat": depth})
    with pytest.raises(gf.InputError, match="include heat, which"):
        gf.export_model(forest, tmp_path)
    assert not list(tmp_path.iterdir())
