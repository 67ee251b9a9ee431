import numpy as np
import pytest

from gpuforest import InputError
from gpuforest.body.joint_files import find_joint_file, read_joints, read_people
from gpuforest.body.parts import JOINT_NAMES

CLEAN = "frame,joint,x_m,y_m,z_m\n007,head,0.1,-0.5,2.5\n007,left_hand,,,\nJosé 1,neck,0,0.25,3\n"


def read(tmp_path, content):
    path = tmp_path / "joints.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_joints(path, ["José 1", "007", "absent"])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", " , ").replace("\n", " \n\n,,,,\n"),
        CLEAN.replace("frame,joint", "Frame,JOINT").replace("007", '"007"').rstrip(),
        "".join(f"note,{line}\n" for line in CLEAN.splitlines()),
        CLEAN.replace(",", ";").replace(".", ",").encode("utf-8-sig"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("é", "e\u0301"),
        "Joints, take 1\n\n# in metres\n" + CLEAN + "# checked\n",
        CLEAN.replace(" ", "\N{NO-BREAK SPACE}"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN + "7,head,9,9,9\n",
    ],
)
def test_positions_are_read_by_name_however_the_file_was_saved(tmp_path, content):
    expected = np.full((3, len(JOINT_NAMES), 3), np.nan)
    expected[1, JOINT_NAMES.index("head")] = 0.1, -0.5, 2.5
    expected[0, JOINT_NAMES.index("neck")] = 0, 0.25, 3
    np.testing.assert_array_equal(read(tmp_path, content), expected)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN.replace("z_m", "depth"), "no column named z_m"),
        (CLEAN.replace("2.5", "2500"), "line 2.*in metres"),
        (CLEAN.replace("2.5", "far"), "line 2.*three numbers"),
        (CLEAN.replace("0.25", "0,25"), "line 4: found 6 values"),
        (CLEAN.replace("neck", "nose"), "no joint named 'nose'"),
        (CLEAN + "007,head,0,0,1\n", "line 5.*twice"),
        (CLEAN.encode("cp1252"), "UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, content, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, content)


def test_a_split_uses_the_file_above_it(tmp_path):
    (tmp_path / "s1" / "deeper").mkdir(parents=True)
    (tmp_path / "joints.csv").touch()
    assert find_joint_file(tmp_path) == (tmp_path / "joints.csv", "")
    assert find_joint_file(tmp_path / "s1") == (tmp_path / "joints.csv", "s1/")
    assert find_joint_file(tmp_path / "s1" / "deeper") is None


def test_a_person_column_gives_several_people_in_a_frame(tmp_path):
    path = tmp_path / "joints.csv"
    path.write_text("frame,person,joint,x_m,y_m,z_m\na,1,head,0,0,2\na,Ann,head,1,0,3\nb,Ann,head,1,0,4\n")
    heads = [{name: joints[0, 2] for name, joints in each.items()} for each in read_people(path, "abc")]
    assert heads == [{"1": 2, "Ann": 3}, {"Ann": 4}, {}]
    assert np.array_equal(read_joints(path, "abc")[:, 0, 2], [np.nan, 4, np.nan], equal_nan=True)
