"""A painting server on the loopback, and frames to give it."""

import itertools
import json
import threading
import time
from contextlib import ExitStack, contextmanager

import httpx
import numpy as np
from PIL import Image

from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from gpuforest.paint.opening import open_workspace
from gpuforest.paint.record import RECORD_NAME, read_record
from gpuforest.paint.server import PaintServer, listen

DEPTH, KINDS = draw_shapes(6, seed=3)
TRUTH = np.where(DEPTH > 0, 1 + (KINDS > 0), 255).astype(np.uint8)  # as a new project's two classes
COLOURS = np.array([[0, 0, 200], [200, 0, 0], [0, 200, 0]], np.uint8)

_ids = itertools.count()


def write_frames(folder, masks=(), depth=DEPTH):
    folder.mkdir(parents=True)
    for i, frame in enumerate(depth):
        Image.fromarray(frame).save(folder / f"{i}_depth.png")
    for i, mask in enumerate(masks):
        Image.fromarray(mask).save(folder / f"{i}_label.png")
    (folder / "dataset.json").write_text(json.dumps({"focal_px": FOCAL_PX}))
    return folder


def add_colour(folder):
    for i, kinds in enumerate(KINDS):
        Image.fromarray(COLOURS[kinds]).save(folder / f"{i}_rgb.png")


def write_photos(folder):
    folder.mkdir()
    for i, kinds in enumerate(KINDS):
        Image.fromarray(COLOURS[np.minimum(kinds, 1)]).save(folder / f"IMG_{i}.jpg", quality=95)
    return folder


def contents(folder):
    return {
        path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != RECORD_NAME
    }


def saved_mask(project, name):
    with Image.open(project / f"{name}_label.png") as image:
        return np.asarray(image)


def saved_classes(project):
    return json.loads((project / "dataset.json").read_bytes())["classes"]


def class_names(project):
    return [each["name"] for each in saved_classes(project)]


def runs_of(frame, value, rows=range(4, 60, 9)):
    """The ends of horizontal lines that lie within one class."""
    for y in rows:
        edges = np.flatnonzero(np.diff(1 + (KINDS[frame, y] > 0) == value, prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2).tolist():
            if stop - start > 6:
                yield [(start + 1.5, y + 0.5), (stop - 1.5, y + 0.5)]


class Studio:
    """Asks what the page would."""

    def __init__(self, address, workspace=None):
        self.address = address
        self.workspace = workspace
        self.root, self.token = address.split("/?token=")
        self.client = httpx.Client(base_url=self.root, timeout=120, trust_env=False, verify=False)

    def get(self, what, **query):
        return self.client.get(f"/api/{what}", params={"token": self.token, **query})

    def post(self, kind, **fields):
        edit = {"kind": kind, "id": str(next(_ids)), "tab": "a"} | fields
        return self.client.post("/api/edit", params={"token": self.token}, content=json.dumps(edit))

    def edit(self, kind, **fields):
        return self.post(kind, **fields).raise_for_status().json()

    def stroke(self, frame, value, points=((10, 10), (30, 10)), radius=2, **fields):
        return self.edit("stroke", frame=str(frame), value=value, points=points, radius=radius, **fields)

    def teach(self, frame, values=(1, 2)):
        for true_value, value in enumerate(values, 1):
            for points in runs_of(frame, true_value):
                self.stroke(frame, value, points, 0.5)

    def planes(self, what, frame):
        answer = self.get(what, frame=str(frame)).raise_for_status()
        shape = -1, int(answer.headers["X-Height"]), int(answer.headers["X-Width"])
        return np.frombuffer(answer.content, np.uint8).reshape(shape)

    def wait_for(self, condition):
        deadline = time.monotonic() + 240
        state = self.get("state", tab="a").json()
        while not condition(state):
            assert time.monotonic() < deadline, state
            state = self.get("state", tab="a", seen=state["revision"]).json()
        return state

    def trained(self):
        return self.wait_for(lambda state: state["model"]["isCurrent"])["model"]

    def settled(self):
        return self.wait_for(lambda state: state["model"]["isSettled"])["model"]

    def names(self):
        self.wait_for(lambda state: not state["frames"]["isReading"])
        return self.get("frames").json()


@contextmanager
def serving(source, project, port=0, **options):
    with (
        listen("127.0.0.1", port) as listener,
        open_workspace(str(source), project, device="cpu", threads=1, **options) as workspace,
    ):
        workspace.begin()
        server = PaintServer(workspace, listener, "127.0.0.1")
        thread = threading.Thread(target=server.serve_until_stopped)
        thread.start()
        studio = Studio(server.address, workspace)
        try:
            yield studio
        finally:
            studio.client.close()
            server.should_exit = True
            thread.join()


class Runs:
    """One run after another on a project, each at the port that the project remembers."""

    def __init__(self, project):
        self.project = project
        self._stack = ExitStack()

    def start(self, source, **options):
        self.close()
        port = read_record(self.project).port or 0
        return self._stack.enter_context(serving(source, self.project, port, **options))

    def close(self):
        self._stack.close()
