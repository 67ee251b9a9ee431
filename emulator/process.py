"""One process of an emulated command. Each has a card of its own, and adds its counts to one file."""

import atexit
import fcntl
import json
import os
import sys
from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

from emulator import CardFault, install

if TYPE_CHECKING:
    from emulator.card import Card

MEMORY_VARIABLE = "GPUFOREST_EMULATED_BYTES"
COUNTS_VARIABLE = "GPUFOREST_EMULATED_COUNTS"


def start() -> None:
    card = install(int(os.environ[MEMORY_VARIABLE]))
    if path := os.environ.get(COUNTS_VARIABLE):
        card.after_wait = partial(_add_counts, card, path, {})  # a worker may be killed, and never exit
    atexit.register(_finish, card)


def _finish(card: "Card") -> None:
    try:
        card.synchronize()
    except CardFault as fault:
        print(f"The emulated card found a fault: {fault}", file=sys.stderr, flush=True)
        os._exit(1)
    finally:
        card.after_wait()


def _add_counts(card: "Card", path: str, added: dict) -> None:
    """`added` is the report that this process gave last. The peak is the largest of any one card."""
    report = card.report()
    with open(path, "r+", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        total = json.load(file)
        for name, value in report.items():
            if isinstance(value, dict):
                total[name] = Counter(total.get(name)) + (Counter(value) - Counter(added.get(name)))
            elif name == "peak_bytes":
                total[name] = max(total.get(name, 0), value)
            else:
                total[name] = total.get(name, 0) + max(value - added.get(name, 0), 0)
        file.seek(0)
        file.write(json.dumps(total, indent=2) + "\n")
    added.update(report)
