"""One list of three classes, as tools, spreadsheets and people write it."""

import pytest

import gpuforest as gf
from gpuforest.data.layouts.class_lists import ClassLists

VALUES = {"table": 0, "box": 1, "tea cup": 2}
COLOURS = {"table": "#000000", "box": "#ff0000", "tea cup": "#0000ff"}

WITH_VALUES = [
    "table|box|tea cup",
    "Name|table|box|tea cup",
    "table, box, tea cup",
    "- table|- box|- tea cup",
    '"table",|"box",|"tea cup"',
    "tea cup: 2|box: 1|table: 0",
    "name: value|tea cup:2|box:1|table:0",
    "tea cup = 2|box = 1|table = 0",
    "tea cup 2|box 1|table 0",
    "tea cup (2)|box (1)|table (0)",
    '{|  "tea cup": 2,|  "box": 1,|  "table": 0|}',
    "2: tea cup|1: box|0: table",
    "2 - tea cup|1 - box|0 - table",
    "2 -> tea cup|1 -> box|0 -> table",
    "0. table|1. box|2. tea cup",
    "id name|2 tea cup|1 box|0 table",
    "2\ttea cup|1\tbox|0\ttable",
    "tea cup,2|box,1|table,0",
    "tea cup, 2|box, 1|table, 0",
    "id,category,name|0,furniture,table|1,container,box|2,container,tea cup",
    ",name,id|0,tea cup,2|1,box,1|2,table,0",
    "id,pixel value,class|1,0,table|2,1,box|3,2,tea cup",
    "label,name,count|0,table,17|1,box,4|2,tea cup,9",
    "name,note|table,flat|box,|tea cup,small",
    "Our classes;;|;;|Klasse;Wert;|table;0;|box;1;|tea cup;2;",
    "Idx\tRatio\tTrain\tVal\tName|0\t0.15\t116\t11\ttable|1\t0.1\t60\t6\tbox|2\t0.08\t82\t7\ttea cup",
]
WITH_COLOURS = [
    "name,b,g,r|table,0,0,0|box,0,0,255|tea cup,255,0,0",
    "# name,b,g,r|table,0,0,0|box,0,0,255|tea cup,255,0,0",
    "name, r, g, b|table, 0, 0, 0|box, 255, 0, 0|tea cup, 0, 0, 255",
    "Blue;Green;Red;Alpha;Class|0;0;0;255;table|0;0;255;255;box|255;0;0;255;tea cup",
    "table,0,0,0|box,255,0,0|tea cup,0,0,255",
    "class,colour|table,#000000|box,#FF0000|tea cup,#0000ff",
    'name,bgr|table,"0,0,0"|box,"0,0,255"|tea cup,"255,0,0"',
    "0 0 0\ttable|255 0 0\t\tbox|0 0 255\ttea cup",
    "table 0 0 0|box 255 0 0|tea cup 0 0 255",
    "name b g r|table 0 0 0|box 0 0 255|tea cup 255 0 0",
    "table: (0, 0, 0)|box: (255, 0, 0)|tea cup: (0, 0, 255)",
    "table: 0,0,0|box: 255,0,0|tea cup: 0,0,255",
    "#000000 table|#ff0000 box|#0000ff tea cup",
]
WITH_BOTH = [
    "name,r,g,b,id|table,0,0,0,0|box,255,0,0,1|tea cup,0,0,255,2",
    "name\tb\tg\tr\tid|table\t0\t0\t0\t0|box\t0\t0\t2.55e+02\t1|tea cup\t255\t0\t0\t2",
    "table,0,0,0,0|box,255,0,0,1|tea cup,0,0,255,2",
    "0,table,0,0,0|1,box,255,0,0|2,tea cup,0,0,255",
    "2 tea cup 0 0 255|0 table 0 0 0|1 box 255 0 0",
    'color,id,name|"(0, 0, 0)",0,table|"(255, 0, 0)",1,box|"(0, 0, 255)",2,tea cup',
]


def read(folder, text, name="classes.txt"):
    (folder / name).write_text(text.replace("|", "\n"))
    listed = ClassLists(folder).nearest(folder)
    return listed and {entry.name: (entry.value, entry.colour) for entry in listed.classes}


@pytest.mark.parametrize("text", WITH_VALUES + WITH_COLOURS + WITH_BOTH)
def test_a_text(text, tmp_path):
    assert read(tmp_path, text) == {
        name: (None if text in WITH_COLOURS else VALUES[name], None if text in WITH_VALUES else COLOURS[name])
        for name in VALUES
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("label2id.json", '{"box": 1, "table": 0, "tea cup": 2}'),
        ("classes.json", '["table", "box", "tea cup"]'),
        (
            "classes.json",
            '[{"id": 2, "name": "tea cup"}, {"id": 0, "name": "table"}, {"id": 1, "name": "box"}]',
        ),
        ("data.yml", "names:|  2: tea cup|  0: table|  1: box"),
    ],
)
def test_a_document(name, text, tmp_path):
    assert read(tmp_path, text, name) == {name: (value, None) for name, value in VALUES.items()}


@pytest.mark.parametrize(
    "names", [("class 1", "class 2"), ("background", "zone 1", "area 2"), ("bus", "3 wheeler"), ("7", "9")]
)
def test_a_number_may_be_part_of_a_name(names, tmp_path):
    assert read(tmp_path, "|".join(names)) == {name: (value, None) for value, name in enumerate(names)}


@pytest.mark.parametrize(
    "text",
    [
        "table,0,7|box,1,9",
        "table,flat|box,tall",
        "table: 0|box|cup: 2",
        "id,name|0,table|one,box",
        "id,name",
        "id,name,r,g,b|0,table,0,,0|1,box,9,9,9",
    ],
)
def test_what_is_ambiguous_names_nothing(text, tmp_path):
    with pytest.warns(gf.InputWarning, match="classes.txt is not used"):
        assert read(tmp_path, text) is None
