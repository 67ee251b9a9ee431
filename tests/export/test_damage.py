"""Damaged model files, under the sanitizers. `GPUFOREST_FUZZ=2000` tries fifty times as many."""

import os
import struct
import zlib

import numpy as np
import pytest

from gpuforest.backends.arithmetic import softmax_table
from gpuforest.export.model_file import MAGIC, model_bytes
from tests.export.cases import output_of, trained

N_SPOILT = 2 * int(os.environ.get("GPUFOREST_FUZZ", "40"))
AWKWARD = 0, 1, -1, 2, 127, 255, 256, 32767, -32768, 65535, 65536, 2**31 - 1, -(2**31), 0x7FF80000
NAMES = "forest", "cascade", "plain cascade", "every family"


def sealed(body):
    return bytes(body) + struct.pack("<I", zlib.crc32(body))


def verdicts(sanitized, folder, contents):
    lines = []
    for first in range(0, len(contents), 200):
        batch = contents[first : first + 200]
        for number, content in enumerate(batch):
            (folder / str(number)).write_bytes(content)
        lines += output_of(sanitized / "driver", "open", *range(len(batch)), cwd=folder).decode().splitlines()
    assert len(lines) == len(contents)
    return lines


def spoil(content, random, end):
    """Changes a bit or a word before `end`. Half the changes are at the start, where the sizes are."""
    spoilt = bytearray(content)
    at = int(random.integers(min(420, end) if random.random() < 0.5 else end))
    if random.random() < 0.5:
        spoilt[at] ^= 1 << int(random.integers(8))
    else:
        spoilt[at : at + 4] = struct.pack("<i", random.choice(AWKWARD))
    return spoilt


@pytest.mark.parametrize("name", NAMES)
def test_any_damage_is_refused(name, sanitized, tmp_path):
    content = model_bytes(trained(name))
    random = np.random.default_rng(0)
    cuts = [*range(30), *random.integers(len(content), size=N_SPOILT // 4), len(content) - 1]
    damaged = [spoil(content, random, len(content)) for _ in range(N_SPOILT // 2)]
    damaged += [content[:size] for size in cuts] + [content + b"\0"]
    whole, *others = verdicts(sanitized, tmp_path, [content, *(each for each in damaged if each != content)])
    assert whole == "labelled"
    refusals = " is damaged: ", " is not an exported model", " has format "
    assert [line for line in others if not any(words in line for words in refusals)] == []


@pytest.mark.parametrize("name", NAMES)
def test_a_wrong_file_with_a_right_checksum_is_refused_or_harmless(name, sanitized, tmp_path):
    body = model_bytes(trained(name))[:-4]
    random = np.random.default_rng(1)
    end = len(body.removesuffix(softmax_table()[4:].tobytes()))  # that table would take most of the changes
    lines = verdicts(sanitized, tmp_path, [sealed(spoil(body, random, end)) for _ in range(N_SPOILT)])
    assert "labelled" in lines
    assert any("its nodes do not form trees" in line for line in lines)


def test_a_file_of_a_later_format_says_so(sanitized, tmp_path):
    body = bytearray(model_bytes(trained("forest"))[:-4])
    body[len(MAGIC)] += 1
    (line,) = verdicts(sanitized, tmp_path, [sealed(body)])
    assert "has format 3, and this library reads formats up to 2" in line
