"""Training and labelling on one device, beside the CPU: `python scripts/benchmarks/devices.py cuda`.

Each figure is printed as soon as it is measured, as its name, a tab and its value.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from deep_forest import deep_forest
from timing import median_seconds, seconds_of

import gpuforest as gf
from gpuforest.backends.cuda.backend import CudaBackend

N_FRAMES = 500
BATCH = 50
MODELS: dict[str, Callable[..., Any]] = {
    "a forest": gf.RandomForest,
    "a tree of 2,000 candidates": partial(gf.RandomForest.kinect, n_estimators=1),
    "10 rounds of boosting": partial(gf.GradientBoosting, 10),
}


def kernel_seconds(backend: CudaBackend, work: Callable[[], object]) -> float:
    """The card's time in our kernels, by events around each launch. CuPy's own operations are left out."""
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
    backend.synchronize()
    return float(sum(backend.xp.cuda.get_elapsed_time(*pair) for pair in events)) / 1000


def training_figures(device: str, data: gf.Dataset) -> Iterator[tuple[str, str]]:
    for name, make in MODELS.items():
        figures = []
        for each in dict.fromkeys([device, "cpu"]):
            model = make(device=each)
            training = model.prepare(data)
            model.train_on(training.for_warming_up() if each == "cpu" else training)
            seconds = seconds_of(partial(model.train_on, training))
            figures.append(f"{each} {seconds:.2f} s")
            if isinstance(model.backend, CudaBackend):
                busy = kernel_seconds(model.backend, partial(model.train_on, training))
                figures.append(f"of which {1 - busy / seconds:.0%} is outside the kernels")
        yield f"train {name}, {N_FRAMES} bodies", ", ".join(figures)


def _frame_ms(model: gf.Model, depth: Any, focal_px: float) -> str:
    label = model.labeller(depth.shape[1:], focal_px)
    (seconds,) = median_seconds([lambda: list(map(label, depth))], 3)
    return f"{model.backend.name} {seconds / len(depth) * 1000:.3f} ms"


def labelling_figures(device: str, data: gf.Dataset) -> Iterator[tuple[str, str]]:
    deep, depth, focal_px, mean_path = deep_forest(None, device)
    boosted = gf.GradientBoosting(device=device).fit(data[:100])
    for name, model in ((f"3 trees, mean path {mean_path:.1f}", deep), ("60 boosted trees", boosted)):
        on_cpu = gf.Model.restore(model.to_members(), "cpu", None)
        assert isinstance(on_cpu, gf.Model)
        times = [
            _frame_ms(each, depth, focal_px) for each in ([model] if device == "cpu" else [model, on_cpu])
        ]
        yield f"label 640×480, host to host, {name}", ", ".join(times)

    label = deep.labeller(depth.shape[1:], focal_px)
    resident = deep.backend.put(np.resize(depth, (BATCH, *depth.shape[1:])))

    def label_resident() -> None:
        label(resident)
        deep.backend.synchronize()

    yield "label 640×480, resident batches", f"{BATCH / median_seconds([label_resident], 3)[0]:,.0f} frames/s"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cuda", "cpu"])
    device = parser.parse_args().device
    frames = list(map(gf.Simulator().frame, range(N_FRAMES)))
    bodies = gf.Dataset.from_arrays(*zip(*((f.depth_mm, f.parts, f.focal_px) for f in frames), strict=True))
    for figures in (training_figures, labelling_figures):
        for row in figures(device, bodies):
            print(*row, sep="\t", flush=True)
