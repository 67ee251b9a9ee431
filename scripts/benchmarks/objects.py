"""Scores objects on the tabletop frames, and times what they add to labelling a frame.

    python scripts/benchmarks/objects.py DATA

DATA holds tabletop/learn, tabletop/test and tabletop-objects. Run it on a machine that is doing nothing else.
It exits with 1 if a target is missed.
"""

from functools import partial
from pathlib import Path

import numpy as np
import typer
from timing import hardware, median_seconds

import gpuforest as gf
from gpuforest.core.tables import format_table

_LEAST_F1 = 0.8
_MOST_ADDED_MS = 10


def main(data: Path, threads: int = 2, repeats: int = 7) -> None:
    learn, test = (data / "tabletop" / split for split in ("learn", "test"))
    model = gf.RandomForest(device="cpu", threads=threads).fit(gf.open_dataset(learn, descriptor="osd"))
    scores = gf.assess(model, test, object_masks=data / "tabletop-objects", descriptor="osd").objects
    assert scores is not None

    frames = gf.open_dataset(test, descriptor="osd")
    labeller = model.labeller((480, 640), 525, warm_up=("labels", "analyse"))
    times_ms = []
    for i in range(len(frames)):
        depth = frames.frame(i).depth
        works = [partial(labeller, depth), partial(labeller.objects, depth, "object")]
        times_ms.append(1000 * np.array(median_seconds(works, repeats)))
    plain_ms, whole_ms = np.transpose(times_ms)
    added_ms = whole_ms - plain_ms

    rows = [
        ["Milliseconds a frame", "mean", "median", "most"],
        *(
            [name, *(f"{measure(times):.1f}" for measure in (np.mean, np.median, np.max))]
            for name, times in (("labels", plain_ms), ("added by objects", added_ms))
        ),
    ]
    print(f"{hardware()}; {model.backend.description}", scores, format_table(rows), sep="\n\n")
    is_met = scores.to_dict()["f1"] >= _LEAST_F1 and added_ms.mean() < _MOST_ADDED_MS
    print(f"\nF1 of {_LEAST_F1} or more, in under {_MOST_ADDED_MS} ms more: {'met' if is_met else 'MISSED'}")
    raise typer.Exit(0 if is_met else 1)


if __name__ == "__main__":
    typer.run(main)
