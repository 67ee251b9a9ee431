"""The training race's table, ratios and plot."""

from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from training import Point

from gpuforest.core.tables import format_table


def _by_learner(points: list[Point]) -> dict[str, list[Point]]:
    return {name: list(group) for name, group in groupby(points, lambda point: point.contender.name)}


def table(points: list[Point]) -> str:
    rows = [["", "trees or rounds", "features s", "s in all", "peak MB", "mean IoU", "label ms"]]
    for p in points:
        figures = f"{p.features_s:.2f}", f"{p.seconds:.2f}", f"{p.peak_mb:,.0f}", f"{p.mean_iou:.4f}"
        rows.append(
            [p.contender.name, str(p.size), *figures, f"{p.label_ms:,.1f}" * bool(np.isfinite(p.label_ms))]
        )
    return format_table(rows)


def ratios(points: list[Point]) -> list[str]:
    """Each peer at its best score, against the first of our sizes that is as good, on the same device."""
    lines = []
    for name, own in _by_learner(points).items():
        best = max(own, key=lambda point: point.mean_iou)
        kind = None, best.contender.boosts, best.contender.device
        ours = [p for p in points if (p.contender.peer, p.contender.boosts, p.contender.device) == kind]
        if best.contender.peer is None:
            continue
        if first := next((point for point in ours if point.mean_iou >= best.mean_iou), None):
            sooner, smaller = best.seconds / first.seconds, best.peak_mb / first.peak_mb
            verdict = (
                f"is reached with {first.size}, {sooner:.1f} times sooner, in 1/{smaller:.1f} of the memory"
            )
        else:
            verdict = "is not reached"
        lines.append(f"{name}'s {best.mean_iou:.4f} with {best.size} {verdict}")
    return lines


def plot(races: dict[str, list[Point]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((4 * len(races) + 2.2, 6), layout="constrained")
    panels = figure.subplots(2, len(races), sharey="col", squeeze=False)
    for (by_time, by_memory), (workload, points) in zip(panels.T, races.items(), strict=True):
        for name, own in _by_learner(points).items():
            style: dict[str, Any] = {
                "marker": "s" if own[0].contender.boosts else "o",
                "markersize": 4,
                "label": name,
            }
            style |= {"linestyle": "--"} if own[0].contender.peer else {"linewidth": 2.5}
            scores = [point.mean_iou for point in own]
            by_time.plot([point.seconds for point in own], scores, **style)
            by_memory.plot([point.peak_mb for point in own], scores, **style)
        by_time.set(title=workload, xlabel="seconds to train, features included", xscale="log")
        by_memory.set(xlabel="peak MB", xlim=(0, None))
    for axes in panels.flat:
        axes.grid(alpha=0.3)
    for axes in panels[:, 0]:
        axes.set_ylabel("held-out mean IoU")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=90)
