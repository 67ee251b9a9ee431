"""The score of a model that `gpuforest paint` makes from strokes, which a script paints as a user would.

The script looks at a frame's true mask only to choose where to paint. Each stroke is one straight drag of the
round brush, in one class, and whatever it spills over an edge stays wrong. It also prints the score that the
page gives, before and after the prediction is accepted on every frame.
"""

import argparse
import itertools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

import gpuforest as gf
from gpuforest.core.arrays import Array
from gpuforest.core.limits import NO_LABEL
from gpuforest.core.tables import format_table
from gpuforest.models.evaluation.metrics import confusion_matrix
from gpuforest.paint.edits import AddClass, Command, RemoveClass, Stroke, WholeFrame
from gpuforest.paint.models import spread
from gpuforest.paint.opening import open_workspace
from gpuforest.paint.workspace import Workspace

SETS: dict[str, tuple[str, dict[str, Any]]] = {
    "tabletop": ("learn", {"focal": 525, "ignore": 0}),
    "nyu13": ("train", {}),
}
RADIUS_PX = 8  # the page's own default
LONGEST_PX = 200

_ids = map(str, itertools.count())


def stroke_over(wanted: Array, region: Array) -> list[tuple[float, float]]:
    """The ends of the straight line that stays inside `region` and has the most of `wanted` near it."""
    room = ndimage.distance_transform_edt(region)
    clearance = min(RADIUS_PX, room[wanted].max(initial=0) + RADIUS_PX / 2, room.max())
    is_clear = room >= clearance
    worth = ndimage.gaussian_filter(wanted.astype(np.float32), RADIUS_PX)
    y, x = np.unravel_index((worth * is_clear).argmax(), region.shape)
    steps = np.arange(-LONGEST_PX // 2, LONGEST_PX // 2 + 1)
    lines = []
    for angle in np.linspace(0, np.pi, 24, endpoint=False):
        rows = np.clip(np.rint(y + steps * np.sin(angle)), 0, region.shape[0] - 1).astype(int)
        columns = np.clip(np.rint(x + steps * np.cos(angle)), 0, region.shape[1] - 1).astype(int)
        pieces = ndimage.label(is_clear[rows, columns])[0]
        kept = pieces == pieces[len(steps) // 2]
        ends = [(columns[kept][i] + 0.5, rows[kept][i] + 0.5) for i in (0, -1)]
        lines.append((worth[rows[kept], columns[kept]].sum(), ends))
    return max(lines)[1]


def wait_for(workspace: Workspace, condition: Callable[[dict[str, Any]], bool]) -> dict[str, Any]:
    while not condition(state := workspace.state("")):
        time.sleep(0.05)
    return state


def apply(workspace: Workspace, edit: Any, kind: str, **fields: Any) -> dict[str, Any]:
    return workspace.apply(edit(kind=kind, id=next(_ids), tab="", **fields))


def paint(workspace: Workspace, data: gf.Dataset, name: str, args: argparse.Namespace) -> None:
    """Each stroke is on the class with the most wrong pixels. It moves on to the least sure frame."""
    for each in workspace.project.classes:
        apply(workspace, RemoveClass, "remove class", value=each.value)
    values: dict[int, int] = {}  # the project's, by the true ones
    for number in range(args.strokes):
        if number and number % args.strokes_a_frame == 0:
            name = wait_for(workspace, lambda state: state["model"]["isSurveyed"])["model"]["leastSure"]
        wait_for(workspace, lambda state: state["model"]["isCurrent"])
        truth = data.frame(data.names.index(name)).mask
        is_bare = workspace.painting(name)[1].values == NO_LABEL
        prediction = workspace.learner.predict(workspace.catalogue.frame(name))[1]
        missed = {}
        for each in np.unique(truth[truth != NO_LABEL]).tolist():
            is_right = each in values and (prediction is None or prediction.labels == values[each])
            missed[each] = is_bare & (truth == each) & ~np.asarray(is_right)
        worst = max(missed, key=lambda each: missed[each].sum())
        if worst not in values:
            values[worst] = apply(workspace, AddClass, "add class", name=str(worst))["value"]
        points = stroke_over(missed[worst], truth == worst)
        apply(workspace, Stroke, "stroke", frame=name, value=values[worst], points=points, radius=RADIUS_PX)


def page_score(workspace: Workspace) -> str:
    score = wait_for(workspace, lambda state: state["model"]["isSettled"])["model"]["score"]
    return f"{score['mean_iou']:.3f}" if score else "none"


def true_score(model: Any, data: gf.Dataset) -> gf.Report:
    """Over all the classes of the data, whether or not they were painted."""
    true_values = np.full(NO_LABEL + 1, NO_LABEL)
    true_values[model.classes.values] = [int(name) for name in model.classes.names]
    counts = np.zeros((NO_LABEL + 1, NO_LABEL + 1), np.int64)
    readable = data.using(model.profile.families)
    for frame in map(readable.frame, range(len(data))):
        counts += confusion_matrix(frame.mask.ravel(), true_values[model.predict(frame)].ravel(), len(counts))
    present = np.flatnonzero(counts[:NO_LABEL].any(axis=1))
    return gf.Report([*map(str, present)], counts[np.ix_(present, present)], len(data))


def run(
    offered: gf.Dataset, scored: gf.Dataset, first: str, work: Path, args: argparse.Namespace
) -> list[str]:
    """The project is given the offered frames without their masks."""
    (work / "frames").mkdir()
    for path in (Path(each) for source in offered.sources for each in source.images.values()):
        (work / "frames" / path.name).symlink_to(path.resolve())
    camera = offered.frame(0).camera
    options = {"focal": camera and camera.fx, "features": args.features, "threads": args.threads}
    with open_workspace(str(work / "frames"), work / "project", **options) as workspace:
        workspace.begin()
        paint(workspace, offered, first, args)
        before = page_score(workspace)
        apply(workspace, Command, "train")
        state = wait_for(workspace, lambda state: state["fullModel"]["stage"] != "training")
        report = true_score(gf.load(state["fullModel"]["path"]), scored)
        for name in offered.names:
            apply(workspace, WholeFrame, "accept", frame=name)
        after = page_score(workspace)
    return [first, f"{report.pixel_accuracy:.3f}", f"{report.mean_iou:.3f}", before, after]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the tabletop or nyu13 folder")
    parser.add_argument("--strokes", type=int, default=30)
    parser.add_argument("--strokes-a-frame", type=int, default=3)
    parser.add_argument("--starts", type=int, default=3, help="how many runs, each from another first frame")
    parser.add_argument("--offered", type=int, help="how many frames each run has to choose from")
    parser.add_argument("--scored", type=int, help="how many frames each model is scored on")
    parser.add_argument("--features")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--tune", action="store_true", help="score on a third of the training frames")
    args = parser.parse_args()
    folder, reading = SETS[args.data.resolve().name]
    learn = gf.open_dataset(args.data / folder, **reading)
    scored = learn[2::3] if args.tune else gf.open_dataset(args.data / "test", **reading)
    learn = learn[[i for i in range(len(learn)) if not (args.tune and i % 3 == 2)]]
    scored = scored[spread(range(len(scored)), args.scored or len(scored))]
    rows = [["first frame", "pixel accuracy", "mean IoU", "the page's", "after accepts"]]
    for start in range(args.starts):
        offered = learn[spread(range(len(learn)), args.offered or len(learn), start / args.starts)]
        with tempfile.TemporaryDirectory() as work:
            rows.append(
                run(offered, scored, offered.names[start * len(offered) // args.starts], Path(work), args)
            )
    print(f"{args.strokes} strokes, scored on {len(scored)} frames")
    print(format_table(rows))


if __name__ == "__main__":
    main()
