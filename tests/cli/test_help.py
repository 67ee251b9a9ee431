import re

import pytest

from gpuforest.cli.help import COMMANDS


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_the_main_flags_first_and_every_other_under_a_heading(command, name):
    _, *parts = re.split(r"^(\S.*):\n", command(name, "--help").out, flags=re.MULTILINE)
    flags = {
        heading: set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.MULTILINE))
        for heading, text in zip(parts[::2], parts[1::2], strict=True)
        if heading != "Arguments"
    }
    assert flags.pop("Other options") == {"--help"}
    if COMMANDS[name]:
        assert next(iter(flags.items())) == ("Main options", set(COMMANDS[name].split()))
    assert all(len(each) <= 10 for each in flags.values())
