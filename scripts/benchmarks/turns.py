"""Counts how often a quarter turn is worked out rightly, and how often upright frames are turned.

    python scripts/benchmarks/turns.py DATA

DATA holds tabletop, nyu13, classroom, people, clips and curfil. No frame here was used to set a threshold.
It exits with 1 if an upright recording is turned.
"""

import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

import gpuforest as gf
from gpuforest.body.simulator import Simulator, SimulatorSettings
from gpuforest.core.tables import format_table
from gpuforest.data.cameras.rectification import roll_degrees
from gpuforest.data.setups import Expectations, Setups
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from gpuforest.streams.sources import open_source

_MOST_TURNED = 12  # recordings of each set, for each turn


def _read(folder: Path, focal: float | None = None) -> list[gf.Frame]:
    return [replace(frame, name="") for frame in open_source(folder, focal)]


def _simulated(scene: str, count: int) -> list[gf.Frame]:
    simulator = Simulator(SimulatorSettings(seed=5, scene=scene))
    return [gf.Frame(each.depth_mm, camera=each.camera) for each in map(simulator.frame, range(count))]


def _cut(frames: list[gf.Frame], length: int) -> list[list[gf.Frame]]:
    return [frames[start : start + length] for start in range(0, len(frames) - length + 1, length)]


def _outcome(expected: Expectations | None, recording: list[gf.Frame], quarters: int) -> str:
    turned = (
        gf.Frame(np.rot90(frame.depth, -quarters), camera=frame.camera and frame.camera.turned(-quarters))
        for frame in recording
    )
    found = roll_degrees(next(Setups(expected).looking_ahead(turned)).gravity) // 90
    return "right" if found == quarters else "wrong" if found else "left"


def main(data: Path) -> None:
    warnings.simplefilter("ignore", gf.InputWarning)
    table = gf.RandomForest().fit(gf.open_dataset(data / "tabletop/learn", 525)).expectations
    rooms = gf.RandomForest().fit(gf.open_dataset(data / "nyu13/train")[::10]).expectations
    shapes = gf.RandomForest().fit(*draw_shapes(12), focal=FOCAL_PX).expectations
    tracker = gf.PeopleTracker().expectations
    tabletop = _read(data / "tabletop/test", 525)
    nyu = _read(data / "nyu13/test")
    face_on = [gf.Frame(depth, camera=gf.Camera(80, 60, FOCAL_PX)) for depth in draw_shapes(100, seed=9)[0]]
    people = _read(data / "people/s3", 285.63) + _read(data / "people/s4", 285.63)
    clips = [_read(folder, 285.63) for folder in sorted(data.glob("clips/*_s[34]_*"))]
    cases = {
        "tabletop, its model, single frames": (table, _cut(tabletop, 1)),
        "tabletop, training": (None, [tabletop]),
        "nyu13, its model, single frames": (rooms, _cut(nyu, 1)),
        "nyu13, its model, 24 rooms at a time": (rooms, _cut(nyu, 24)),
        "nyu13, training, 24 rooms at a time": (None, _cut(nyu, 24)),
        "things seen face on, their model, single frames": (shapes, _cut(face_on, 1)),
        "classroom, tracker": (tracker, _cut(_read(data / "classroom", 568.4)[54:], 18)),
        "people, tracker, single frames": (tracker, _cut(people, 1)),
        "clips, tracker": (tracker, clips),
        "curfil, tracker, single frames": (tracker, _cut(_read(data / "curfil", 525), 1)),
        "simulated crowds, tracker, single frames": (tracker, _cut(_simulated("crowd", 60), 1)),
    }
    rows = [["", "upright", "of them turned", "turned", "put right", "left", "turned wrongly"]]
    n_spoilt = 0
    for name, (expected, recordings) in cases.items():
        n_turned = sum(_outcome(expected, recording, 0) != "right" for recording in recordings)
        counts = Counter(_outcome(expected, each, k) for each in recordings[:_MOST_TURNED] for k in (1, 2, 3))
        numbers = len(recordings), n_turned, counts.total(), counts["right"], counts["left"], counts["wrong"]
        rows.append([name, *map(str, numbers)])
        n_spoilt += n_turned
    print(format_table(rows))
    raise typer.Exit(int(n_spoilt > 0))


if __name__ == "__main__":
    typer.run(main)
