"""The score of a model that `gpuforest paint` makes from 30 strokes, which a script paints as a user would.

The script looks at a frame's true mask only to choose where to paint. Each stroke is one straight drag of the
round brush, in one class, and whatever it spills over an edge stays wrong.
"""

import argparse
import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

import gpuforest as gf
from gpuforest.core.arrays import Array
from gpuforest.core.limits import NO_LABEL
from gpuforest.paint.edits import Command, Stroke
from gpuforest.paint.workspace import Workspace, open_workspace

FOCAL_PX = 525
CLASSES = 1, 2  # table and object, which are also the values of a new project's two classes
RADIUS_PX = 8  # the page's own default
LONGEST_PX = 200
STROKES_A_FRAME = 3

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
        time.sleep(0.02)
    return state


def strokes(workspace: Workspace, learn: Path, name: str) -> Iterator[Stroke]:
    """A stroke of each class, then strokes on the worst mistakes, moving on to the least sure frame."""
    for number in itertools.count():
        if number and number % STROKES_A_FRAME == 0:
            name = wait_for(workspace, lambda state: state["model"]["isSettled"])["model"]["leastSure"]
        wait_for(workspace, lambda state: state["model"]["isCurrent"])
        truth = np.asarray(Image.open(learn / f"{name}_label.png"))
        is_bare = workspace.painting(name)[1].values == NO_LABEL
        prediction = workspace.learner.predict(workspace.catalogue.frame(name))[1]
        if prediction is None:
            value = CLASSES[number]
            wanted = truth == value
        else:
            missed = {each: is_bare & (truth == each) & (prediction.labels != each) for each in CLASSES}
            value = max(missed, key=lambda each: missed[each].sum())
            wanted = missed[value]
        points = stroke_over(wanted, truth == value)
        yield Stroke(
            kind="stroke", id=next(_ids), tab="", frame=name, value=value, points=points, radius=RADIUS_PX
        )


def painted_model(learn: Path, names: list[str], first: str, n_strokes: int, work: Path) -> Any:
    """Paints on the named frames, which the project is given without their masks."""
    (work / "frames").mkdir()
    for name in names:
        (work / "frames" / f"{name}_depth.png").symlink_to((learn / f"{name}_depth.png").resolve())
    with open_workspace(str(work / "frames"), work / "project", focal=FOCAL_PX) as workspace:
        for stroke in itertools.islice(strokes(workspace, learn, first), n_strokes):
            workspace.apply(stroke)
        workspace.apply(Command(kind="train", id=next(_ids), tab=""))
        state = wait_for(workspace, lambda state: state["fullModel"]["stage"] != "training")
    return gf.load(state["fullModel"]["path"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the tabletop folder, with learn and test in it")
    parser.add_argument("--strokes", type=int, default=30)
    parser.add_argument("--starts", type=int, default=3, help="how many runs, each from another first frame")
    parser.add_argument("--tune", action="store_true", help="score on a third of learn, and leave test alone")
    args = parser.parse_args()
    learn = gf.open_dataset(args.data / "learn", FOCAL_PX, ignore=0)
    scored = learn[2::3] if args.tune else gf.open_dataset(args.data / "test", FOCAL_PX, ignore=0)
    names = [name for name in learn.names if not (args.tune and name in scored.names)]
    for start in range(args.starts):
        first = names[start * len(names) // args.starts]
        with tempfile.TemporaryDirectory() as work:
            model = painted_model(args.data / "learn", names, first, args.strokes, Path(work))
        score = model.evaluate(scored).mean_iou
        print(
            f"{args.strokes} strokes, from {first}: mean IoU {score:.4f} on {len(scored)} frames", flush=True
        )


if __name__ == "__main__":
    main()
