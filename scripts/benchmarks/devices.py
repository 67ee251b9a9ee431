"""Training and labelling speed on one device: `python scripts/benchmarks/devices.py cuda`."""

import argparse
import json

import numpy as np
from deep_forest import deep_forest
from limits import clock_training, host_share
from timing import median_seconds, seconds_of

import gpuforest as gf
from gpuforest.body.simulator import Simulator

N_FRAMES = 500
BATCH = 50


def measure(device: str) -> dict[str, str]:
    frames = list(map(Simulator().frame, range(N_FRAMES)))
    data = gf.Dataset.from_arrays(*zip(*((f.depth_mm, f.parts, f.focal_px) for f in frames), strict=True))
    forest, boosted = gf.RandomForest(device=device, threads=1), gf.GradientBoosting(10, device=device)
    training = forest.prepare(data)
    spent = clock_training(forest, training)
    boosted.train_on(training.for_warming_up())
    figures = {
        f"train a forest, {N_FRAMES} bodies": f"{spent['all']:.2f} s, {host_share(spent):.0%} on the host",
        "responses in its kernel": f"{spent['responses'] / spent['respond'] / 1e9:.1f} billion a second",
        "train 10 rounds of boosting": f"{seconds_of(lambda: boosted.train_on(training)):.2f} s",
    }

    deep, depth, focal_px, mean_path = deep_forest(None, device)
    label, backend = deep.labeller(depth.shape[1:], focal_px), deep.backend
    resident = backend.put(np.resize(depth, (BATCH, *depth.shape[1:])))

    def label_resident() -> None:
        label(resident)
        backend.synchronize()

    singly, batched = median_seconds([lambda: [label(frame) for frame in depth], label_resident], 5)
    figures[f"label 640×480, host to host, mean path {mean_path:.1f}"] = (
        f"{singly / len(depth) * 1000:.3f} ms"
    )
    figures["label 640×480, resident batches"] = f"{BATCH / batched:,.0f} frames/s"
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cuda", "cpu"])
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    print(json.dumps(measure(args.device), ensure_ascii=False, indent=None if args.json else 1))
