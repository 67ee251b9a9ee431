"""An assessment as one HTML page, with its pictures inside it.

The charts hold no text of the user's, which Matplotlib might take for a formula.
"""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gpuforest.body.scores import JointScores
from gpuforest.core.arrays import Array
from gpuforest.core.limits import NO_LABEL
from gpuforest.data.formats.images import encode_png
from gpuforest.models.evaluation.importances import Importances
from gpuforest.models.evaluation.metrics import EnsembleCurve, Report
from gpuforest.models.evaluation.objects import ObjectScores
from gpuforest.models.labelling.pictures import as_picture, shade_frame, showable, tint
from gpuforest.models.model import Model
from gpuforest.reports.details import N_BINS, Details, Miss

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


_WIDEST_PX = 400
_MARGIN = 0.05  # of the box around a frame's readings
_MOST_CLASSES_NAMED_ACROSS = 12


def _embedded(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _window(depth: Array) -> tuple[slice, slice]:
    """The part of a frame that has readings, thinned to the size at which it is shown."""
    ys, xs = (np.flatnonzero(depth.any(axis=axis)) for axis in (1, 0))
    longest = max(ys[-1] - ys[0], xs[-1] - xs[0]) + 1
    margin = int(_MARGIN * longest)
    step = -(-longest // _WIDEST_PX)
    rows, columns = (slice(max(side[0] - margin, 0), side[-1] + 1 + margin, step) for side in (ys, xs))
    return rows, columns


def _frame_pictures(model: Model, miss: Miss) -> dict[str, Any]:
    known = miss.known
    classes = model.classes
    depth = miss.known.frame.depth
    answer = model.labeller(warm_up=()).analyse(known.frame)
    values = np.full(256, NO_LABEL, np.uint8)
    values[: len(classes)] = classes.values
    window = _window(depth)
    shown = depth[window]
    sureness = np.where(shown > 0, 1 + np.rint(254 * answer.confidence[window]), 0).astype(np.uint8)
    channels = {name: image[window] for name, image in showable(known.frame.images, depth.shape).items()}
    grey = shade_frame(shown, channels)
    pictures = {
        next(iter(channels), "depth").capitalize(): encode_png(as_picture(channels) if channels else grey),
        "Truth": encode_png(tint(grey, values[known.truth[window]], classes.palette)),
        "Prediction": encode_png(tint(grey, answer.labels[window], classes.palette)),
        "Confidence": encode_png(sureness, confidence_palette()),
    }
    return {"name": known.frame.name, "wrong_share": miss.wrong_share, "pictures": pictures}


def _class_rows(model: Model, report: Report) -> list[dict[str, Any]]:
    shares = report.confusion / np.maximum(report.confusion.sum(axis=1, keepdims=True), 1)
    rows = []
    for k, (member, scores) in enumerate(zip(model.classes, report.to_dict()["classes"], strict=True)):
        mistakes = np.where(np.arange(len(shares)) == k, 0, shares[k])
        taken_for = (report.class_names[mistakes.argmax()], mistakes.max()) if mistakes.any() else None
        cells = list(zip(report.class_names, report.confusion[k].tolist(), shares[k].tolist(), strict=True))
        rows.append(scores | {"colour": member.colour, "taken_for": taken_for, "cells": cells})
    return rows


def render(
    title: str,
    model: Model,
    origin: str,
    report: Report | None,
    joints: JointScores | None,
    details: Details,
    objects: ObjectScores | None = None,
) -> str:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {
        "embedded": _embedded,
        "percent": lambda share: "–" if share is None else f"{share:.1%}",
        "count": "{:,}".format,
    }
    parts: dict[str, Any] = {}
    if report is not None:
        parts = {
            "classes": _class_rows(model, report),
            "is_dense": len(report.class_names) > _MOST_CLASSES_NAMED_ACROSS,
            "calibration_chart": calibration_chart(details),
            "calibration_error": details.calibration_error,
            "ensemble_chart": report.ensemble and ensemble_chart(report.ensemble),
            "worst": [_frame_pictures(model, miss) for miss in details.worst],
            "confidence_scale": encode_png(confidence_palette()[None, 1:]),
        }
    return pages.get_template("page.html").render(
        title=title,
        data=Path(origin).resolve().name,
        model=str(model),
        importances=model.importances and model.importances.rows(),
        probe_chart=model.importances and probe_chart(model.importances),
        report=report,
        objects=objects,
        joints=joints and joints.to_dict(),
        **parts,
    )
