"""Prints as JSON what a second thread gives on a folder of frames. It runs with any of our versions."""

import json
import os
import signal
import statistics
import sys
import time

import gpuforest as gf

_MODELS = {"one tree": (gf.RandomForest, 1), "boosting": (gf.GradientBoosting, 10)}
_UNSCORED = {"refine": False, "validation_fraction": 0}  # so that only growing is timed
_LEAST_SECONDS = 4  # for each model
_FEWEST_ROUNDS = 3


def measure(folder: str) -> dict[str, float]:
    """The ceiling is what the machine gives to two runs that share nothing."""
    dataset = gf.open_dataset(folder)
    figures: dict[str, float] = {}
    for name, (kind, size) in _MODELS.items():
        settings = {"features": "depth"} | {
            key: value for key, value in _UNSCORED.items() if key in kind.takes
        }
        learners = {count: kind(size, device="cpu", threads=count, **settings) for count in (1, 2)}
        prepared = {count: learner.prepare(dataset) for count, learner in learners.items()}

        def seconds(count: int) -> float:
            started = time.perf_counter()
            learners[count].train_on(prepared[count])  # noqa: B023
            return time.perf_counter() - started

        seconds(1), seconds(2)
        rounds: list[tuple[float, float]] = []
        while len(rounds) < _FEWEST_ROUNDS or sum(map(sum, rounds)) < _LEAST_SECONDS:
            rounds.append((seconds(1), seconds(2)))
        one, two = map(statistics.median, zip(*rounds, strict=True))
        parent = os.getpid()
        if not (rival := os.fork()):
            while os.getppid() == parent:
                seconds(1)
            os._exit(0)
        try:
            beside = statistics.median(seconds(1) for _ in range(max(len(rounds) // 2, 1)))
        finally:
            os.kill(rival, signal.SIGKILL)
            os.waitpid(rival, 0)
        figures |= {f"{name}: s on one thread": one, f"{name}: gain": one / two}
        figures[f"{name}: ceiling"] = 2 * one / beside
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1])))
