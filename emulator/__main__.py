"""Runs `gpuforest WORDS...` on an emulated card, which checks and counts what the command asks of a GPU."""

import argparse
import os
import shutil
import sys
from pathlib import Path

from emulator import DEFAULT_MEMORY_BYTES
from emulator.building import FOLDER
from emulator.process import COUNTS_VARIABLE, MEMORY_VARIABLE
from gpuforest.core.errors import InputError
from gpuforest.training.budget import parse_bytes

parser = argparse.ArgumentParser("scripts/emulate-gpu", description=__doc__, allow_abbrev=False)
parser.add_argument("--card-memory", metavar="SIZE", help="such as 80GB; only what is used takes room")
parser.add_argument("--counts", metavar="FILE.json", type=Path, help="where to write the counts")
parser.add_argument("--run", action="store_true", help="WORDS are any command, such as `python script.py`")
parser.add_argument("words", metavar="WORDS", nargs=argparse.REMAINDER)
args, leading_flags = parser.parse_known_args()
words = leading_flags + args.words
command = words if args.run else [sys.executable, "-m", "gpuforest", *words]
if not words:
    parser.error("give the command's words, such as `doctor`")
for program in ("gcc", command[0]):
    if not shutil.which(program):
        parser.error(f"{program} is not installed")
try:
    os.environ[MEMORY_VARIABLE] = str(parse_bytes(args.card_memory or DEFAULT_MEMORY_BYTES))
    if args.counts:
        args.counts.write_text("{}", encoding="utf-8")
        os.environ[COUNTS_VARIABLE] = str(args.counts.resolve())
except (InputError, OSError) as error:
    parser.error(str(error).replace("`memory`", "--card-memory"))
paths = str(FOLDER / "site"), str(FOLDER.parent), os.environ.get("PYTHONPATH")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
os.execvp(command[0], command)
