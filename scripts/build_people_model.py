"""Builds the packaged people model from the simulator alone. It needs about 8 GB of memory.

The votes learn from one new lot of frames after another, which worker processes make meanwhile.
"""

import tempfile
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import gpuforest as gf
from gpuforest.body.parts import BACKGROUND, PERSON_NAME
from gpuforest.body.tracking import fitting
from gpuforest.body.tracking.annotations import AnnotatedFrame
from gpuforest.body.tracking.mlp import TrainingPixels
from gpuforest.body.tracking.votes import PACKAGED_FILE, OffsetVotes
from gpuforest.core.parallel import usable_cores
from gpuforest.training.trees.tree import Trees

#: How many frames of each scene.
Lot = Mapping[str, int]


@dataclass(frozen=True)
class Recipe:
    """Each stage takes so many lots, and every lot has a seed of its own."""

    rooms: Lot
    n_alone: int  #: frames of one person with the background removed, in a lot for the votes
    n_detector_lots: int
    n_tree_lots: int
    n_code_lots: int
    n_calibration_lots: int
    n_detector_trees: int
    votes: gf.VoteSettings

    def lot(self, share_alone: float) -> Lot:
        return {**self.rooms, "none": round(share_alone * self.n_alone)}


WHOLE = Recipe(
    rooms={"crowd": 500, "ceiling": 125, "seated": 85},
    n_alone=750,
    n_detector_lots=15,
    n_tree_lots=4,
    n_code_lots=27,
    n_calibration_lots=3,
    n_detector_trees=100,
    votes=gf.VoteSettings(n_trees=42, max_leaves=3600, tree_samples=1_200_000, passes=2, pixels=42),
)
TRIAL = Recipe(
    rooms={"crowd": 12, "ceiling": 3, "seated": 3},
    n_alone=50,
    n_detector_lots=2,
    n_tree_lots=1,
    n_code_lots=2,
    n_calibration_lots=1,
    n_detector_trees=6,
    votes=gf.VoteSettings(n_trees=3, max_leaves=200, code_length=16, width=48, pixels=300, passes=3),
)
#: The first seed of each stage. The benchmarks' seeds begin at 1000.
_DETECTOR_SEED, _VOTE_SEED, _CALIBRATION_SEED = 100, 200, 300


def simulate(lot: Lot, seed: int) -> list[AnnotatedFrame]:
    return [
        AnnotatedFrame.simulated(frame)
        for place, (scene, count) in enumerate(lot.items())
        for frame in map(
            gf.Simulator(gf.SimulatorSettings(seed, scene=scene)).frame,
            range(place << 20, (place << 20) + count),  # or the scenes would share their random draws
        )
    ]


def halves(lot: Lot, seed: int) -> list[tuple[np.ndarray, np.ndarray, float]]:
    """Depth, mask and focal length of each frame's even rows, and of the mirror image of its odd ones."""
    return [
        (frame.depth_mm[half].copy(), (frame.parts[half] < BACKGROUND).astype(np.uint8), frame.camera.fx / 2)
        for frame in simulate(lot, seed)
        for half in (np.s_[::2, ::2], np.s_[1::2, ::-2])
    ]


def train_detector(recipe: Recipe, pool: ProcessPoolExecutor, threads: int) -> gf.Model:
    seeds = range(_DETECTOR_SEED, _DETECTOR_SEED + recipe.n_detector_lots)
    depth, masks, focals = zip(*chain(*pool.map(partial(halves, recipe.lot(0.025)), seeds)), strict=True)
    data = gf.Dataset.from_arrays(depth, masks, focals, class_names={0: "background", 1: PERSON_NAME})
    return gf.GradientBoosting(
        n_estimators=recipe.n_detector_trees,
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
        device="cpu",
        threads=threads,
    ).fit(data, progress=True)


def _on_one_thread(detector_file: Path) -> gf.Model:
    return gf.load(detector_file, "cpu", 1, kind=gf.Model)


def cut_outs(recipe: Recipe, detector_file: Path, seed: int) -> list[AnnotatedFrame]:
    return fitting.gather_examples(_on_one_thread(detector_file), simulate(recipe.lot(1), seed), seed)


def epochs(recipe: Recipe, detector_file: Path, trees: Trees, seed: int) -> list[TrainingPixels]:
    examples = cut_outs(recipe, detector_file, seed)
    settings = replace(recipe.votes, seed=seed)
    training = fitting.store_examples(_on_one_thread(detector_file), examples, settings, progress=False)
    return [*fitting.draw_epochs(training, examples, trees, settings)]


def judged(recipe: Recipe, detector_file: Path, votes: OffsetVotes, seed: int) -> list[fitting.Judged]:
    return [*fitting.judge(_on_one_thread(detector_file), votes, simulate(recipe.lot(0.13), seed))]


def grow_trees(recipe: Recipe, pool: ProcessPoolExecutor, detector: gf.Model, detector_file: Path) -> Trees:
    first = _VOTE_SEED + recipe.n_code_lots
    lots = pool.map(partial(cut_outs, recipe, detector_file), range(first, first + recipe.n_tree_lots))
    training = fitting.store_examples(detector, [*chain(*lots)], recipe.votes, progress=True)
    return fitting.grow_trees(detector, training, recipe.votes)


def learn_votes(
    recipe: Recipe, pool: ProcessPoolExecutor, detector: gf.Model, detector_file: Path
) -> OffsetVotes:
    trees = grow_trees(recipe, pool, detector, detector_file)
    seeds = range(_VOTE_SEED, _VOTE_SEED + recipe.n_code_lots)
    lots = pool.map(partial(epochs, recipe, detector_file, trees), seeds)
    n_epochs = len(seeds) * recipe.votes.passes
    votes = fitting.fit_codes(chain.from_iterable(lots), n_epochs, trees, recipe.votes, progress=True)
    seeds = range(_CALIBRATION_SEED, _CALIBRATION_SEED + recipe.n_calibration_lots)
    return fitting.calibrate(votes, [*chain(*pool.map(partial(judged, recipe, detector_file, votes), seeds))])


def main(
    output: Annotated[Path, typer.Argument(help="The file to write.")] = PACKAGED_FILE,
    trial: Annotated[bool, typer.Option("--trial", help="Run every step at a small size.")] = False,
    workers: Annotated[
        int, typer.Option(help="How many processes or threads work at once.")
    ] = usable_cores(),
) -> None:
    if trial and output == PACKAGED_FILE:
        raise typer.BadParameter("a trial would replace the packaged model; name a file to write")
    recipe = TRIAL if trial else WHOLE
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool, tempfile.TemporaryDirectory() as folder:
        model = train_detector(recipe, pool, workers)
        model.save(detector_file := Path(folder, "detector.gpuforest"))
        model.additions["votes"] = learn_votes(recipe, pool, model, detector_file)
    model.save(output)
    print(f"Wrote {output}: {output.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    typer.run(main)
