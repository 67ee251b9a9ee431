"""Builds the packaged people model from the simulator alone. It needs PyTorch, and about 20 GB of memory.

Each stage learns from what the stages before it find in new frames, which worker processes make in lots.
"""

import tempfile
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from unet_examples import Examples, Round, UNetSettings, examples_of

import gpuforest as gf
from gpuforest.body.parts import BACKGROUND, PERSON_NAME
from gpuforest.body.tracking import fitting
from gpuforest.body.tracking.annotations import AnnotatedFrame
from gpuforest.body.tracking.mlp import TrainingPixels
from gpuforest.body.tracking.votes import PACKAGED_FILE, OffsetVotes, votes_of
from gpuforest.core.parallel import usable_cores
from gpuforest.training.trees.tree import Trees

#: How many frames of each scene.
Lot = Mapping[str, int]
Halves = list[tuple[np.ndarray, np.ndarray, float]]


@dataclass(frozen=True)
class Recipe:
    """Each stage takes so many lots, and every lot has a seed of its own."""

    rooms: Lot
    n_alone: int  #: frames of one person with the background removed, in a lot for the U-Net
    n_detector_lots: int
    n_tree_lots: int
    n_code_lots: int
    n_calibration_lots: int
    n_detector_trees: int
    votes: gf.VoteSettings
    unet: UNetSettings
    rounds: tuple[Round, ...]  #: of the U-Net

    def lot(self, share_alone: float, rooms: Lot | None = None) -> Lot:
        return {**(rooms or self.rooms), "none": round(share_alone * self.n_alone)}


_FEW_ROOMS = {"crowd": 12, "ceiling": 3, "seated": 3}
WHOLE = Recipe(
    rooms={"crowd": 460, "ceiling": 160, "seated": 90},
    n_alone=400,
    n_detector_lots=15,
    n_tree_lots=3,
    n_code_lots=16,
    n_calibration_lots=6,
    n_detector_trees=48,
    votes=gf.VoteSettings(
        n_trees=27, max_leaves=3600, width=128, tree_samples=1_200_000, passes=2, pixels=42
    ),
    unet=UNetSettings(
        widths=(32, 64, 64, 96, 96, 96, 128, 128, 128, 128, 128, 96, 96, 96, 64, 64, 64),
        decoder_width=192,
    ),
    rounds=(
        Round({"crowd": 460, "ceiling": 220, "seated": 100, "clutter": 200}, 78, batch=128, steps=15_000),
        Round({"crowd": 460, "ceiling": 260, "seated": 110, "clutter": 220}, 68, batch=128, steps=13_000),
    ),
)
TRIAL = Recipe(
    rooms=_FEW_ROOMS,
    n_alone=50,
    n_detector_lots=2,
    n_tree_lots=1,
    n_code_lots=2,
    n_calibration_lots=1,
    n_detector_trees=6,
    votes=gf.VoteSettings(n_trees=3, max_leaves=200, code_length=16, width=48, pixels=300, passes=3),
    unet=UNetSettings(widths=(32,) * 17, decoder_width=48),
    rounds=(
        Round(_FEW_ROOMS, n_lots=1, batch=4, steps=100),
        Round(_FEW_ROOMS | {"clutter": 3}, n_lots=1, batch=4, steps=100),
    ),
)
#: The first seed of each stage. The benchmarks' seeds begin at 1000.
_DETECTOR_SEED, _VOTE_SEED, _CALIBRATION_SEED, _UNET_SEED = 100, 200, 300, 400
_SEEDS_A_ROUND = 100
_TURNED_IN_ROOMS = 0.45  # more than the simulator's default, or people would be taken to face the camera


def simulate(lot: Lot, seed: int) -> list[AnnotatedFrame]:
    frames = []
    for place, (scene, count) in enumerate(lot.items()):
        settings = gf.SimulatorSettings(seed, scene=scene)
        simulator = gf.Simulator(
            settings if scene == "none" else replace(settings, turned_share=_TURNED_IN_ROOMS)
        )
        first = place << 20  # or the scenes would share their random draws
        frames += [AnnotatedFrame.simulated(simulator.frame(first + index)) for index in range(count)]
    return frames


def halves(lot: Lot, seed: int) -> Halves:
    """Depth, mask and focal length of each frame's even rows, and of the mirror image of its odd ones."""
    return [
        (frame.depth_mm[half].copy(), (frame.parts[half] < BACKGROUND).astype(np.uint8), frame.camera.fx / 2)
        for frame in simulate(lot, seed)
        for half in (np.s_[::2, ::2], np.s_[1::2, ::-2])
    ]


def train_detector(recipe: Recipe, pool: ProcessPoolExecutor) -> gf.Model:
    seeds = range(_DETECTOR_SEED, _DETECTOR_SEED + recipe.n_detector_lots)
    depth, masks, focals = zip(*chain(*pool.map(partial(halves, recipe.lot(0.05)), seeds)), strict=True)
    data = gf.Dataset.from_arrays(
        depth, masks, focals, class_names={0: "background", 1: PERSON_NAME}, rotate=0
    )
    return gf.GradientBoosting(
        n_estimators=recipe.n_detector_trees,
        max_depth=11,
        features=("depth", "shape"),
        refine=False,
        pixels=200,
        balanced=True,
        subsample=0.15,
        validation_fraction=0,
        min_offset=0.06,
        max_offset=1.0,
        min_samples_leaf=8,
        learning_rate=0.35,
        n_candidates=128,
    ).fit(data, progress=True)


def _on_one_thread(model_file: Path) -> gf.Model:
    return gf.load(model_file, "cpu", 1, kind=gf.Model)


def cut_outs(recipe: Recipe, model_file: Path, seed: int) -> list[AnnotatedFrame]:
    return fitting.gather_examples(_on_one_thread(model_file), simulate(recipe.lot(0.4), seed), seed)


def epochs(recipe: Recipe, model_file: Path, trees: Trees, seed: int) -> list[TrainingPixels]:
    examples = cut_outs(recipe, model_file, seed)
    settings = replace(recipe.votes, seed=seed)
    training = fitting.store_examples(_on_one_thread(model_file), examples, settings, progress=False)
    return [*fitting.draw_epochs(training, examples, trees, settings)]


def grow_trees(recipe: Recipe, pool: ProcessPoolExecutor, model_file: Path) -> Trees:
    first = _VOTE_SEED + recipe.n_code_lots
    lots = pool.map(partial(cut_outs, recipe, model_file), range(first, first + recipe.n_tree_lots))
    model = gf.load(model_file, kind=gf.Model)
    training = fitting.store_examples(model, [*chain(*lots)], recipe.votes, progress=True)
    return fitting.grow_trees(model, training, recipe.votes)


def fit_votes(recipe: Recipe, pool: ProcessPoolExecutor, model_file: Path) -> OffsetVotes:
    trees = grow_trees(recipe, pool, model_file)
    seeds = range(_VOTE_SEED, _VOTE_SEED + recipe.n_code_lots)
    lots = pool.map(partial(epochs, recipe, model_file, trees), seeds)
    n_epochs = len(seeds) * recipe.votes.passes
    return fitting.fit_codes(chain.from_iterable(lots), n_epochs, trees, recipe.votes, progress=True)


def crops(lot: Lot, model_file: Path, seed: int) -> Examples:
    return examples_of(_on_one_thread(model_file), simulate(lot, seed), seed)


def train_unet(number: int, recipe: Recipe, pool: ProcessPoolExecutor, model_file: Path) -> OffsetVotes:
    from unet_training import train  # not in the workers, which would each load PyTorch

    settings = recipe.rounds[number]
    first = _UNET_SEED + number * _SEEDS_A_ROUND
    make = partial(crops, recipe.lot(1, settings.rooms), model_file)
    lots = pool.map(make, range(first, first + settings.n_lots))
    votes = votes_of(_on_one_thread(model_file))
    return replace(votes, unet=train(lots, recipe.unet, settings, votes.unet))


def judged(recipe: Recipe, model_file: Path, seed: int) -> list[fitting.Judged]:
    model = _on_one_thread(model_file)
    frames = simulate(recipe.lot(0.25, recipe.rounds[-1].rooms), seed)
    return [*fitting.judge(model, votes_of(model), frames)]


def calibrate(recipe: Recipe, pool: ProcessPoolExecutor, model_file: Path) -> OffsetVotes:
    seeds = range(_CALIBRATION_SEED, _CALIBRATION_SEED + recipe.n_calibration_lots)
    lots = pool.map(partial(judged, recipe, model_file), seeds)
    return fitting.calibrate(votes_of(_on_one_thread(model_file)), [*chain(*lots)])


def build(recipe: Recipe, pool: ProcessPoolExecutor, folder: Path) -> gf.Model:
    """`folder` keeps the model as each stage leaves it. A stage whose file is there is not run again."""
    stages: dict[str, Callable[[Recipe, ProcessPoolExecutor, Path], OffsetVotes]] = {
        "votes": fit_votes,
        **{f"unet-{number + 1}": partial(train_unet, number) for number in range(len(recipe.rounds))},
        "calibrated": calibrate,
    }
    folder.mkdir(parents=True, exist_ok=True)
    model_file = folder / "detector.gpuforest"
    if not model_file.exists():
        train_detector(recipe, pool).save(model_file)
    for name, run in stages.items():
        earlier_file = model_file
        model_file = model_file.with_stem(name)
        if not model_file.exists():
            model = _on_one_thread(earlier_file)
            model.additions["votes"] = run(recipe, pool, earlier_file)
            model.save(model_file)
    return _on_one_thread(model_file)


def main(
    output: Annotated[Path, typer.Argument(help="The file to write.")] = PACKAGED_FILE,
    trial: Annotated[bool, typer.Option("--trial", help="Run every step at a small size.")] = False,
    workers: Annotated[int, typer.Option(help="How many processes make frames.")] = usable_cores(),
    checkpoint: Annotated[
        Path | None, typer.Option(help="A folder that keeps each finished stage, and to go on from.")
    ] = None,
) -> None:
    if trial and output == PACKAGED_FILE:
        raise typer.BadParameter("a trial would replace the packaged model; name a file to write")
    # One simulated room may be four times as deep as the last, which is no change of unit.
    warnings.filterwarnings("ignore", ".* as far as the frames before it", gf.InputWarning)
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        build(TRIAL if trial else WHOLE, pool, checkpoint or Path(folder)).save(output)
    print(f"Wrote {output}: {output.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    typer.run(main)
