import re
from dataclasses import FrozenInstanceError
from pathlib import Path

import pytest

import gpuforest as gf
from gpuforest.cli.messages import with_flags
from gpuforest.models.registry import KINDS, estimator_class
from gpuforest.training.settings import DECLARATIONS, Settings

CHECKOUT = Path(__file__).parents[2]


def test_the_manual_has_each_setting_with_its_flag_and_default():
    section = (CHECKOUT / "docs/training.md").read_text().split("## Settings")[1].split("\n## ")[0]
    rows = [line.replace("`", "").split("|")[1:4] for line in section.splitlines() if line.startswith("| `")]
    table = {name.strip(): (flag.strip(), default.strip()) for name, flag, default in rows}
    assert table.keys() == DECLARATIONS.keys() | {"device", "threads"}
    for name, declared in DECLARATIONS.items():
        flag, default = table[name]
        assert flag == (declared.flag or "")
        value = getattr(Settings, name)
        assert re.split("[;:]", default)[0] == (",".join(value) if isinstance(value, tuple) else str(value))


def test_every_setting_is_taken_by_a_method():
    assert {name for method in KINDS for name in estimator_class(method).takes} == DECLARATIONS.keys()


def test_settings_cannot_change():
    with pytest.raises(FrozenInstanceError):
        gf.RandomForest().checked_settings().max_depth = 3


def test_python_names_the_keyword_and_the_command_the_flag(command, shapes_folder, tmp_path):
    with pytest.raises(gf.InputError, match="`min_samples_leaf` is 0"):
        gf.RandomForest(min_samples_leaf=0)
    with pytest.raises(gf.InputError, match=r"`memory` is 1 MB.*lower `pixels`, `frames_per_tree`"):
        gf.RandomForest().fit(gf.open_dataset(shapes_folder), memory="1MB")
    train = "train", shapes_folder, "-o", tmp_path / "m"
    command(*train, "--min-leaf", 0).assert_refused("--min-leaf is 0")
    command(*train, "--memory", "1MB").assert_refused("--memory is 1 MB", "lower --pixels, --frames-per-tree")


def test_values_are_shown_as_they_are_typed():
    flags = {"device": "--device", "resume": "--resume", "ignore": "--ignore"}
    message = "`device='cpu'`, `resume=True`, `ignore='#00ff00'`, `ignore=3` or `simulate`"
    assert (
        with_flags(message, flags) == "--device cpu, --resume, --ignore '#00ff00', --ignore 3 or `simulate`"
    )


def test_no_message_in_the_library_names_a_flag():
    library = [path for path in (CHECKOUT / "gpuforest").rglob("*.py") if "cli" not in path.parts]
    lines = [f"{path.name}: {line}" for path in library for line in path.read_text().splitlines()]
    lines = [re.sub("`gpuforest [^`]*`", "", line) for line in lines]  # a whole command is right anywhere
    assert [line for line in lines if re.search(r'"(?!"")[^"]* --[a-z]', line)] == []
