"""Training, labelling and tracking on one device, beside the CPU.

Each figure is printed as soon as it is measured, as its name, a tab and its value.
"""

import argparse
import importlib.util
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import peers
from deep_forest import FOCAL_PX, deep_forest, full_frames
from matrices import Matrix
from timing import median_seconds, seconds_of

import gpuforest as gf
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.core.parallel import usable_cores

Figures = Iterator[tuple[str, str]]


@dataclass(frozen=True)
class Sizes:
    n_bodies: int
    n_rounds: int
    n_features: int  # that XGBoost is given
    n_resident: int  # frames in a batch
    n_timed: int  # frames labelled or tracked one by one
    settings: dict[str, int]


FULL = Sizes(500, 10, 1000, 50, 10, {})
SMALL = Sizes(16, 1, 20, 1, 1, {"pixels": 50, "max_depth": 3, "n_candidates": 8})


def kernel_seconds(backend: CudaBackend, work: Callable[[], object]) -> float:
    """An upper bound on the card's time in our kernels, by events around each launch.

    An idle card notes the first event at once, so the host's time to launch is then counted too.
    """
    driver: Any = backend.driver
    launch = driver.launch
    events = []

    def timed_launch(*args: Any) -> None:
        events.append((backend.xp.cuda.Event(), backend.xp.cuda.Event()))
        events[-1][0].record()
        launch(*args)
        events[-1][1].record()

    driver.launch = timed_launch
    work()
    del driver.launch
    backend.xp.cuda.Device().synchronize()
    return float(sum(backend.xp.cuda.get_elapsed_time(*pair) for pair in events)) / 1000


class Benchmark:
    def __init__(self, device: str, sizes: Sizes) -> None:
        self.device = device
        self.devices = list(dict.fromkeys([device, "cpu"]))
        self.sizes = sizes
        frames = map(gf.Simulator().frame, range(sizes.n_bodies))
        columns = zip(*((frame.depth_mm, frame.parts, frame.focal_px) for frame in frames), strict=True)
        self.bodies = gf.Dataset.from_arrays(*columns)

    def new(self, kind: Callable[..., Any], device: str, **settings: Any) -> Any:
        return kind(device=device, **self.sizes.settings | settings)

    def train(self, model: Any) -> str:
        """From frames that have been read, and are on the host, to a model."""
        training = model.prepare(self.bodies)
        is_on_card = isinstance(model.backend, CudaBackend)
        model.train_on(training if is_on_card else training.for_warming_up())
        seconds = seconds_of(partial(model.train_on, training))
        figure = f"{model.backend.name} {seconds:.3f} s"
        if is_on_card:
            busy_s = kernel_seconds(model.backend, partial(model.train_on, training))
            figure += f" (at most {busy_s / seconds:.0%} in the kernels)"
        return figure

    def training(self) -> Figures:
        kinds: dict[str, Callable[..., Any]] = {
            "a forest": gf.RandomForest,
            "a tree of 2,000 candidates": partial(gf.RandomForest.kinect, n_estimators=1),
            f"{self.sizes.n_rounds} rounds of boosting": partial(gf.GradientBoosting, self.sizes.n_rounds),
        }
        for name, kind in kinds.items():
            times = (self.train(self.new(kind, device)) for device in self.devices)
            yield f"train {name}, {len(self.bodies)} bodies", ", ".join(times)

    def planes(self) -> Figures:
        """A stump on a few samples is little work, so the two figures differ by what the planes cost."""
        for features in ("depth", "depth,shape"):
            stump = partial(
                self.new, gf.RandomForest, n_estimators=1, max_depth=1, pixels=10, features=features
            )
            times = []
            for model in (stump(device) for device in self.devices):
                (seconds,) = median_seconds([partial(model.fit, self.bodies)], 1)
                times.append(f"{model.backend.name} {seconds / len(self.bodies) * 1000:.3f} ms a frame")
            yield f"read frames and grow a stump, with {features}", ", ".join(times)

    def chunks(self) -> Figures:
        if self.device == "cuda":
            model = self.new(gf.RandomForest, "cuda")
            store = model.prepare(self.bodies).store
            model.backend.chunk_bytes = store.depth.nbytes  # with their planes, the frames fill several
            model.backend.plan_memory = lambda *_: None  # it would find that the frames fit
            yield "train a forest, with the frames in chunks", self.train(model)

    def labelling(self) -> Figures:
        depth = full_frames(self.sizes.n_timed, seed=1)[0]
        models = {"the default forest": self.new(gf.RandomForest, self.device).fit(self.bodies)}
        if self.sizes is FULL:
            models["60 boosted trees"] = gf.GradientBoosting(device=self.device).fit(self.bodies[:100])
            deep, *_, mean_path = deep_forest(None, self.device)
            models[f"3 trees, mean path {mean_path:.1f}"] = deep
        for name, model in models.items():
            copies: list[Any] = [gf.Model.restore(model.to_members(), each, None) for each in self.devices]
            times = (self.frame_ms(copy.labeller(depth.shape[1:], FOCAL_PX), depth) for copy in copies)
            yield f"label 640×480, host to host, {name}", self.beside(times)
            yield f"label 640×480, resident, {name}", self.resident_rate(model, depth)

    def resident_rate(self, model: gf.Model, depth: Any) -> str:
        label = model.labeller(depth.shape[1:], FOCAL_PX)
        resident = model.backend.put(np.resize(depth, (self.sizes.n_resident, *depth.shape[1:])))

        def label_resident() -> None:
            label(resident)
            model.backend.synchronize()

        return f"{len(resident) / median_seconds([label_resident], 3)[0]:,.0f} frames/s"

    def tracking(self) -> Figures:
        simulator = gf.Simulator(gf.SimulatorSettings(1002, 640, 480, "walk"))
        frames = [simulator.frame(index) for index in range(self.sizes.n_timed)]
        trackers = (gf.PeopleTracker((480, 640), frames[0].focal_px, device=each) for each in self.devices)
        times = (self.frame_ms(tracker, [frame.depth_mm for frame in frames]) for tracker in trackers)
        yield "track three people in 640×480", self.beside(times)

    def frame_ms(self, work: Callable[[Any], object], frames: Any) -> str:
        (seconds,) = median_seconds([lambda: list(map(work, frames))], min(self.sizes.n_timed, 3))
        return f"{seconds / len(frames) * 1000:.3f} ms"

    def beside(self, figures: Iterator[str]) -> str:
        return ", ".join(f"{device} {figure}" for device, figure in zip(self.devices, figures, strict=True))

    def xgboost(self) -> Figures:
        """It has the samples of our boosting above, as a matrix whose making is not timed.

        It grows a tree for each class in each round. scripts/benchmark compares the two at equal accuracy.
        """
        name = f"train {self.sizes.n_rounds} rounds of XGBoost, {self.sizes.n_features:,} features"
        if not importlib.util.find_spec("xgboost"):
            yield name, "XGBoost is not installed"
            return
        device = _xgboosts_device(self.device)
        training = self.new(gf.GradientBoosting, self.device).prepare(self.bodies)
        matrix = Matrix.of(training, self.sizes.n_features)
        start = partial(peers.xgboost, matrix.features, matrix.labels, usable_cores(), device)
        yield name, f"{device} {seconds_of(lambda: start()(self.sizes.n_rounds)):.3f} s"


def _xgboosts_device(wanted: str) -> str:
    """It takes the CPU, with no more than a warning, if it cannot use the card. This warms it up too."""
    import xgboost

    booster = xgboost.train({"device": wanted}, xgboost.DMatrix(np.eye(2), [0, 1]), 1)
    return str(json.loads(booster.save_config())["learner"]["generic_param"]["device"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cuda", "cpu"])
    parser.add_argument("--small", action="store_true", help="tiny inputs, for the emulated card")
    args = parser.parse_args()
    each = Benchmark(args.device, SMALL if args.small else FULL)
    for figures in (each.training, each.planes, each.chunks, each.labelling, each.tracking, each.xgboost):
        for row in figures():
            print(*row, sep="\t", flush=True)
