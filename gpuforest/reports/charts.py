"""The report's charts, as PNG. They hold no text of the user's, which Matplotlib might take for a formula."""

import io
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gpuforest.core.arrays import Array
from gpuforest.models.evaluation.diversity import EnsembleCurve
from gpuforest.models.evaluation.importances import Importances
from gpuforest.reports.details import N_BINS, Details

_BLUE = "#2b6cb0"
_GREY = "#8a94a0"
_PROBE_CELLS = 31


def _new_chart(x_label: str, y_label: str) -> tuple[Figure, Any]:
    figure = Figure((5, 3.6), dpi=160, layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()


def calibration_chart(details: Details) -> bytes:
    figure, axes = _new_chart("Confidence", "")
    middles = (np.arange(N_BINS) + 0.5) / N_BINS
    axes.bar(middles, details.bin_shares, 0.9 / N_BINS, color="#dde3ea", label="Share of all pixels")
    axes.plot((0, 1), (0, 1), "--", color=_GREY, linewidth=1, label="Perfect calibration")
    axes.plot(*details.calibration, "o-", color=_BLUE, clip_on=False, label="Accuracy")
    axes.set(xlim=(0, 1), ylim=(0, 1))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False, loc="upper left")
    return _png(figure)


def ensemble_chart(curve: EnsembleCurve) -> bytes:
    figure, axes = _new_chart("Members averaged", "Squared error of the probabilities")
    axes.plot(curve.sizes, curve.predicted, "--", color=_GREY, label="Predicted from their correlation")
    axes.plot(curve.sizes, curve.errors, "o-", color=_BLUE, label="Measured")
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False, loc="lower left")
    return _png(figure)


def probe_chart(importances: Importances) -> bytes:
    """Where probes fall around the pixel, weighted by importance. The axes stretch short offsets."""
    figure, axes = _new_chart(
        f"Right of the pixel, {importances.unit}", f"Below the pixel, {importances.unit}"
    )
    probes = importances.offsets.reshape(-1, 2) / importances.reach
    is_away = probes.any(axis=1)
    away = probes[is_away]
    x, y = (away / np.sqrt(np.abs(away).max(axis=1, keepdims=True))).T
    weights = importances.shares.repeat(2)[is_away]
    density = np.histogram2d(y, x, _PROBE_CELLS, ((-1, 1), (-1, 1)), weights=weights)[0]
    axes.imshow(np.sqrt(density), "Blues", extent=(-1, 1, 1, -1), vmin=0)
    axes.plot(0, 0, "+", color="#c53030")
    ticks = np.linspace(-1, 1, 5)
    names = [f"{float(f'{length:.2g}'):g}" for length in importances.reach * ticks * np.abs(ticks)]
    axes.set_xticks(ticks, names)
    axes.set_yticks(ticks, names)
    return _png(figure)


def confidence_palette() -> Array:
    """(256, 3) uint8: 1 to 255 run from unsure to sure, and 0 is black for no reading."""
    palette = colormaps["viridis"](np.linspace(0, 1, 256), bytes=True)[:, :3].copy()
    palette[0] = 0
    return np.asarray(palette)
