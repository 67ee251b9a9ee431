"""Builds the packaged people model from the simulator alone. It needs about 8 GB of memory."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import gpuforest as gf
from gpuforest.body.parts import BACKGROUND, PERSON_NAME
from gpuforest.body.tracking.annotations import AnnotatedFrame
from gpuforest.body.tracking.fitting import VoteSettings, learn_votes
from gpuforest.body.tracking.votes import PACKAGED_FILE
from gpuforest.core.parallel import map_ahead

#: The simulations of each stage, as (scene, seed, frames).
Simulations = list[tuple[str, int, int]]
DETECTOR_FRAMES: Simulations = [("crowd", 0, 9000), ("none", 0, 250)]
VOTE_FRAMES: Simulations = [("crowd", 0, 9000), ("none", 1, 20_000)]
CALIBRATION_FRAMES: Simulations = [("crowd", 2, 1000), ("none", 2, 200)]
VOTES = VoteSettings(n_trees=42, max_leaves=3600, tree_samples=1_200_000, passes=2, pixels=45)


def simulate(simulations: Simulations, share: float) -> Iterator[AnnotatedFrame]:
    frames = (
        map_ahead(
            gf.Simulator(gf.SimulatorSettings(seed, scene=scene)).frame, range(round(share * count)), None
        )
        for scene, seed, count in simulations
    )
    return map(AnnotatedFrame.simulated, chain.from_iterable(frames))


def train_detector(frames: Iterator[AnnotatedFrame]) -> gf.Model:
    """At half the resolution. Each frame gives its even rows, and the mirror image of its odd ones."""
    halves = [
        (
            frame.depth_mm[half].copy(),
            (frame.parts[half] < BACKGROUND).astype(np.uint8),
            frame.camera.fx / 2,
        )
        for frame in frames
        for half in (np.s_[::2, ::2], np.s_[1::2, ::-2])
    ]
    depth, masks, focals = zip(*halves, strict=True)
    data = gf.Dataset.from_arrays(depth, masks, focals, class_names={0: "background", 1: PERSON_NAME})
    return gf.GradientBoosting(
        n_estimators=100,
        max_depth=11,
        features=("depth", "shape"),
        refine=False,
        pixels=200,
        balanced=True,
        subsample=0.08,
        validation_fraction=0,
        min_offset=0.06,
        max_offset=1.0,
        min_samples_leaf=8,
        learning_rate=0.3,
        n_candidates=128,
    ).fit(data, progress=True)


def main(
    output: Annotated[Path, typer.Argument(help="The file to write.")] = PACKAGED_FILE,
    share: Annotated[float, typer.Option(help="Use this share of the frames, for a trial.")] = 1.0,
) -> None:
    model = train_detector(simulate(DETECTOR_FRAMES, share))
    frames = simulate(VOTE_FRAMES, share)
    model.additions["votes"] = learn_votes(model, frames, simulate(CALIBRATION_FRAMES, share), VOTES, True)
    model.save(output)
    print(f"Wrote {output}: {output.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    typer.run(main)
