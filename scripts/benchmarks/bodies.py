"""Reproduces the figures in docs/bodies.md and docs/simulator.md. `--help` lists the measurements.

DATA is a folder with `people` (UTD-MHAD) and `curfil`, as docs/bodies.md describes. WORK is a scratch folder.
"""

import resource
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from matplotlib.figure import Figure
from PIL import Image

import gpuforest as gf
from gpuforest.body.parts import BACKGROUND, BACKGROUND_COLOUR, PART_COLOURS, SCORED_JOINTS
from gpuforest.body.scores import evaluate_joints
from gpuforest.body.simulator import Simulator, SimulatorSettings
from gpuforest.body.writing import write_dataset
from gpuforest.core.parallel import map_ahead
from gpuforest.core.tables import format_table
from gpuforest.models.labelling.pictures import shade_depth

#: The options of `simulate` and of `train`.
RECIPES = {
    "quick": ("--frames 4000", ""),
    "full": ("--frames 16000", "--preset bodies"),
    "room": ("--frames 5000 --scene room", "--preset rooms"),
}
PEOPLE_FOCAL_PX, CURFIL_FOCAL_PX = 285.63, 525.0
_TEST_SEED, _TEST_FRAMES = 1, 300
_MEMORY_FRAMES = (1000, 5000, 20_000)
_CURVE_FRAMES = (10, 30, 100, 300, 1000, 3000, 10_000)
_DEPTH_CURVE_FRAMES = (100, 1000, 10_000)
_CURVE_DEPTHS = (8, 10, 12, 14, 16, 18, 20)
_TREE_CURVE_FRAMES, _MOST_TREES = 1000, 6

app = typer.Typer(add_completion=False, no_args_is_help=True, help=__doc__)
Threads = Annotated[int | None, typer.Option(help="By default, one for each core.")]
Curve = dict[int, float]


def _run(*args: object, threads: int | None) -> float:
    """Runs `gpuforest` as a user would, and returns its seconds."""
    words = [*map(str, args), *(("--threads", str(threads)) if threads else ())]
    print(f"$ gpuforest {shlex.join(words)}", flush=True)
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "gpuforest", *words], check=True)
    return time.perf_counter() - started


def _peak_mb() -> float:
    """The most memory that any command run so far has held."""
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6


def _simulated(settings: SimulatorSettings, n_frames: int) -> gf.Dataset:
    frames = list(map(Simulator(settings).frame, range(n_frames)))
    depth, parts, focal = zip(*((f.depth_mm, f.parts, f.focal_px) for f in frames), strict=True)
    return gf.Dataset.from_arrays(depth, parts, focal)


@app.command()
def recipe(name: str, work: Path, threads: Threads = None) -> None:
    """Run and time the recipe NAME (quick, full or room). It writes WORK/NAME.gpuforest."""
    if name not in RECIPES:
        raise typer.BadParameter(f"choose from {', '.join(RECIPES)}")
    (simulating, training), model = RECIPES[name], work / f"{name}.gpuforest"
    simulate_s = _run("simulate", "-o", work / name, *simulating.split(), threads=threads)
    train_s = _run("train", work / name, "-o", model, *training.split(), threads=threads)
    print(f"simulate {simulate_s:.0f} s, train {train_s:.0f} s, peak memory {_peak_mb():.0f} MB")
    print(f"model {model.stat().st_size / 1e6:.0f} MB")


@app.command()
def people(data: Path, model: Path, subjects: str = "s3,s4", threads: Threads = None) -> None:
    """Score MODEL's joints against the Kinect's skeleton, on the subjects together and one by one."""
    loaded, names = gf.load(model, threads=threads), subjects.split(",")
    scores = [evaluate_joints(loaded, data / "people" / s, PEOPLE_FOCAL_PX, mirrored=True) for s in names]
    shares = np.array([[*(s.within[joint] for joint in SCORED_JOINTS), s.share_within] for s in scores])
    shares = np.vstack([shares, np.average(shares, axis=0, weights=[s.n_frames for s in scores])])
    rows = [
        [joint, *(f"{share:.1%}" for share in column)]
        for joint, column in zip((*SCORED_JOINTS, "all"), shares.T, strict=True)
    ]
    precisions = ["mAP", *(f"{s.mean_average_precision:.3f}" for s in scores), ""]
    print(format_table([["within 10 cm", *names, "together"], *rows, precisions]))


@app.command()
def curfil(data: Path, model: Path, threads: Threads = None) -> None:
    """The IoU of what a room MODEL labels as any body part with the person, over pixels with depth."""
    loaded, total = gf.load(model, threads=threads), np.zeros(2)
    for path in sorted((data / "curfil").glob("*_depth.png")):
        depth = np.array(Image.open(path))
        mask = Image.open(path.with_name(path.name.replace("_depth", "_ground_truth"))).convert("RGB")
        true = (np.array(mask) == 255).all(axis=2) & (depth > 0)
        found = loaded.predict(depth, CURFIL_FOCAL_PX) < BACKGROUND
        overlap = (true & found).sum(), (true | found).sum()
        total += overlap
        print(f"{path.name}: IoU {overlap[0] / overlap[1]:.3f}")
    if not total.any():
        raise typer.BadParameter(f"{data / 'curfil'} holds no frames")
    print(f"all frames: IoU {total[0] / total[1]:.3f}")


@app.command()
def simulated(model: Path, threads: Threads = None) -> None:
    """Score MODEL's parts and joints on simulated people whom it has not seen."""
    loaded = gf.load(model, threads=threads)
    scene = "room" if len(loaded.classes) > BACKGROUND else "none"
    with tempfile.TemporaryDirectory() as folder:
        options = ("--frames", _TEST_FRAMES, "--seed", _TEST_SEED, "--scene", scene)
        _run("simulate", "-o", folder, *options, threads=threads)
        report = loaded.evaluate(gf.open_dataset(folder))
        print(f"{report.summary()}\n{evaluate_joints(loaded, folder).summary()}")
    if scene == "room":
        counts = report.confusion
        print(f"person IoU {counts[:-1, :-1].sum() / (counts.sum() - counts[-1, -1]):.3f}")


def _accuracy(model: gf.Model, test: gf.Dataset, trees: int, levels: int | None = None) -> float:
    """Of the first trees cut short, which are the trees that smaller settings would have grown."""
    model.predictor = model.cut_down(trees, levels)
    return model.evaluate(test).mean_class_accuracy


def _plot(panels: dict[str, dict[str, Curve]], path: Path) -> None:
    figure = Figure((10, 3.2), layout="constrained")
    for axes, (setting, curves) in zip(figure.subplots(1, 3, sharey=True), panels.items(), strict=True):
        for label, curve in curves.items():
            axes.plot(list(curve), list(curve.values()), "o-", markersize=4, label=label)
            print(f"{setting} ({label}):", ", ".join(f"{x}: {y:.3f}" for x, y in curve.items()))
        axes.set(xlabel=setting, xscale="log" if setting == "training frames" else "linear")
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right", frameon=False)
    figure.axes[0].set_ylabel("mean class accuracy")
    figure.savefig(path, dpi=100)


@app.command()
def curves(plot: Path, threads: Threads = None) -> None:
    """Plot accuracy on new simulated people against frames, tree depth and trees, into the PNG file PLOT."""
    learn = _simulated(SimulatorSettings(), max(_CURVE_FRAMES))
    test = _simulated(SimulatorSettings(_TEST_SEED), _TEST_FRAMES)
    by_frames, by_depth, by_trees = {}, {}, {}
    for count in _CURVE_FRAMES:
        n_trees = _MOST_TREES if count == _TREE_CURVE_FRAMES else 3
        model = gf.RandomForest(
            n_trees,
            20,
            pixels=500,
            n_candidates=128,
            balanced=False,
            threads=threads,
            features="depth",
            refine=False,
        ).fit(learn[:count], progress=True)
        by_frames[count] = _accuracy(model, test, 3)
        if count in _DEPTH_CURVE_FRAMES:
            by_depth[f"{count:,} frames"] = {d: _accuracy(model, test, 3, d) for d in _CURVE_DEPTHS}
        if count == _TREE_CURVE_FRAMES:
            by_trees[f"{count:,} frames"] = {n: _accuracy(model, test, n) for n in range(1, n_trees + 1)}
    _plot({"training frames": {"3 trees, depth 20": by_frames}, "depth": by_depth, "trees": by_trees}, plot)


@app.command()
def examples(picture: Path) -> None:
    """Draw the first simulated frames of each scene over their true parts, into the PNG file PICTURE."""
    palette, rows = np.zeros((256, 3), np.uint8), []
    palette[: BACKGROUND + 1] = (*PART_COLOURS, BACKGROUND_COLOUR)
    for seed, scene in enumerate(("none", "room", "crowd")):
        frames = list(map(Simulator(SimulatorSettings(seed, scene=scene)).frame, range(4)))
        rows.append(np.hstack([np.dstack([shade_depth(frame.depth_mm)] * 3) for frame in frames]))
        rows.append(np.hstack([palette[frame.parts] for frame in frames]))
    Image.fromarray(np.vstack(rows)).save(picture, optimize=True)


@app.command()
def speed(frames: int = 3000) -> None:
    """Frames a second from the simulator at 320×240, once compiled, without writing files."""
    for scene in ("none", "room"):
        simulator = Simulator(SimulatorSettings(scene=scene))
        for index in range(50):
            simulator.frame(index)
        for threads in (1, 2):
            started = time.perf_counter()
            count = sum(1 for _ in map_ahead(simulator.frame, range(frames), threads))
            print(
                f"scene {scene}, {threads} thread(s): {count / (time.perf_counter() - started):.0f} a second"
            )


@app.command()
def memory(threads: Threads = None) -> None:
    """The memory held while a dataset is written, after few frames and after many. Linux only."""

    def report(done: int) -> None:
        # Not the peak, which is the compiler's and would hide a slow leak.
        if done in _MEMORY_FRAMES:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            print(f"after {done:,} frames: {pages * resource.getpagesize() / 1e6:.0f} MB")

    with tempfile.TemporaryDirectory() as folder:
        write_dataset(SimulatorSettings(), folder, max(_MEMORY_FRAMES), threads, report)


if __name__ == "__main__":
    app()
