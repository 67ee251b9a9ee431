"""An assessment as one HTML page, with its pictures inside it."""

import base64
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from gpuforest.body.scores import JointScores
from gpuforest.core.arrays import Array
from gpuforest.core.limits import NO_LABEL
from gpuforest.data.formats.images import encode_png
from gpuforest.models.evaluation.metrics import Report
from gpuforest.models.evaluation.objects import ObjectScores
from gpuforest.models.labelling.pictures import as_picture, shade_frame, tint
from gpuforest.models.model import Model
from gpuforest.reports import charts
from gpuforest.reports.details import Details, Miss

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
    channels = {name: image[window] for name, image in known.frame.images.items()}
    grey = shade_frame(shown, channels)
    pictures = {
        next(iter(channels), "depth").capitalize(): encode_png(as_picture(channels) if channels else grey),
        "Truth": encode_png(tint(grey, values[known.truth[window]], classes.palette)),
        "Prediction": encode_png(tint(grey, answer.labels[window], classes.palette)),
        "Confidence": encode_png(sureness, charts.confidence_palette()),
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
            "calibration_chart": charts.calibration_chart(details),
            "calibration_error": details.calibration_error,
            "ensemble_chart": report.ensemble and charts.ensemble_chart(report.ensemble),
            "worst": [_frame_pictures(model, miss) for miss in details.worst],
            "confidence_scale": encode_png(charts.confidence_palette()[None, 1:]),
        }
    return pages.get_template("page.html").render(
        title=title,
        data=Path(origin).resolve().name,
        model=str(model),
        importances=model.importances and model.importances.rows(),
        probe_chart=model.importances and charts.probe_chart(model.importances),
        report=report,
        objects=objects,
        joints=joints and joints.to_dict(),
        **parts,
    )
