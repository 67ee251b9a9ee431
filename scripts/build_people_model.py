"""Builds the packaged people model from the simulator alone. It needs about 10 GB of memory.

The votes learn from one new lot of frames after another, which worker processes make meanwhile. A quick draft
of the detector cuts the people out of those, so that the detector itself can be trained at the same time.
"""

import tempfile
from collections.abc import Iterable, Mapping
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
Halves = list[tuple[np.ndarray, np.ndarray, float]]


@dataclass(frozen=True)
class Recipe:
    """Each stage takes so many lots, and every lot has a seed of its own."""

    rooms: Lot
    n_alone: int  #: frames of one person with the background removed, in a lot for the votes
    n_draft_lots: int
    n_detector_lots: int
    n_tree_lots: int
    n_code_lots: int
    n_calibration_lots: int
    n_draft_trees: int
    n_detector_trees: int
    votes: gf.VoteSettings

    def lot(self, share_alone: float) -> Lot:
        return {**self.rooms, "none": round(share_alone * self.n_alone)}


WHOLE = Recipe(
    rooms={"crowd": 500, "ceiling": 125, "seated": 85},
    n_alone=750,
    n_draft_lots=3,
    n_detector_lots=15,
    n_tree_lots=3,
    n_code_lots=27,
    n_calibration_lots=3,
    n_draft_trees=40,
    n_detector_trees=100,
    votes=gf.VoteSettings(n_trees=42, max_leaves=3600, tree_samples=1_200_000, passes=2, pixels=42),
)
TRIAL = Recipe(
    rooms={"crowd": 12, "ceiling": 3, "seated": 3},
    n_alone=50,
    n_draft_lots=1,
    n_detector_lots=2,
    n_tree_lots=1,
    n_code_lots=2,
    n_calibration_lots=1,
    n_draft_trees=4,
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


def halves(lot: Lot, seed: int) -> Halves:
    """Depth, mask and focal length of each frame's even rows, and of the mirror image of its odd ones."""
    return [
        (frame.depth_mm[half].copy(), (frame.parts[half] < BACKGROUND).astype(np.uint8), frame.camera.fx / 2)
        for frame in simulate(lot, seed)
        for half in (np.s_[::2, ::2], np.s_[1::2, ::-2])
    ]


def train_detector(lots: Iterable[Halves], n_trees: int, file: Path) -> None:
    depth, masks, focals = zip(*chain(*lots), strict=True)
    data = gf.Dataset.from_arrays(
        depth, masks, focals, class_names={0: "background", 1: PERSON_NAME}, rotate=0
    )
    gf.GradientBoosting(
        n_estimators=n_trees,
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
        threads=1,
    ).fit(data, progress=True).save(file)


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


def grow_trees(recipe: Recipe, pool: ProcessPoolExecutor, draft_file: Path) -> Trees:
    first = _VOTE_SEED + recipe.n_code_lots
    lots = pool.map(partial(cut_outs, recipe, draft_file), range(first, first + recipe.n_tree_lots))
    draft = _on_one_thread(draft_file)
    training = fitting.store_examples(draft, [*chain(*lots)], recipe.votes, progress=True)
    return fitting.grow_trees(draft, training, recipe.votes)


def build(recipe: Recipe, pool: ProcessPoolExecutor, folder: Path) -> gf.Model:
    draft_file = folder / "draft.gpuforest"
    detector_file = folder / "detector.gpuforest"
    halved = partial(halves, recipe.lot(0.025))
    seeds = range(_DETECTOR_SEED, _DETECTOR_SEED + recipe.n_detector_lots)
    draft_lots = pool.map(halved, seeds[: recipe.n_draft_lots])
    detector = pool.submit(train_detector, map(halved, seeds), recipe.n_detector_trees, detector_file)
    train_detector(draft_lots, recipe.n_draft_trees, draft_file)

    trees = grow_trees(recipe, pool, draft_file)
    seeds = range(_VOTE_SEED, _VOTE_SEED + recipe.n_code_lots)
    lots = pool.map(partial(epochs, recipe, draft_file, trees), seeds)
    n_epochs = len(seeds) * recipe.votes.passes
    votes = fitting.fit_codes(chain.from_iterable(lots), n_epochs, trees, recipe.votes, progress=True)

    detector.result()
    seeds = range(_CALIBRATION_SEED, _CALIBRATION_SEED + recipe.n_calibration_lots)
    lots_judged = pool.map(partial(judged, recipe, detector_file, votes), seeds)
    model = _on_one_thread(detector_file)
    model.additions["votes"] = fitting.calibrate(votes, [*chain(*lots_judged)])
    return model


def main(
    output: Annotated[Path, typer.Argument(help="The file to write.")] = PACKAGED_FILE,
    trial: Annotated[bool, typer.Option("--trial", help="Run every step at a small size.")] = False,
    workers: Annotated[int, typer.Option(help="How many processes make frames.")] = usable_cores(),
) -> None:
    if trial and output == PACKAGED_FILE:
        raise typer.BadParameter("a trial would replace the packaged model; name a file to write")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        build(TRIAL if trial else WHOLE, pool, Path(folder)).save(output)
    print(f"Wrote {output}: {output.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    typer.run(main)
