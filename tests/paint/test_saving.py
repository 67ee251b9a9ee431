"""When the page says Saved, all that it shows is on the disk, whatever happened to the server."""

import copy
import random

import numpy as np
import pytest
from playwright.sync_api import expect

import gpuforest as gf
from gpuforest.data.depth.units import readings_of
from gpuforest.paint import sources, tools
from gpuforest.paint.server import listen
from gpuforest.streams.sources.base import FrameSource
from tests.paint.studio import (
    DEPTH,
    TRUTH,
    class_names,
    saved_classes,
    saved_mask,
    serving,
    write_frames,
    write_photos,
)
from tests.streams.bags import recording


def make_source(kind, folder, project, monkeypatch):
    if kind == "stack":
        np.save(folder / "stack.npy", DEPTH)
        return folder / "stack.npy", {"focal": 80}
    if kind == "bag":
        with recording(folder, "ros1") as bag:
            bag.camera("/depth/camera_info", 80.0)
            for frame in DEPTH:
                bag.image("/depth/image_raw", frame)
        return bag.path, {}
    if kind == "camera":
        frame = gf.Frame(DEPTH[0], camera=gf.Camera(80, 60, 80), name="0")
        camera = FrameSource("a camera", lambda _: (each for each in [frame]), is_live=True)
        monkeypatch.setattr(sources, "open_source", lambda *_, **__: camera)
        with serving("realsense", project) as studio:
            studio.edit("capture")
        return "realsense", {}
    if kind == "photos":
        return write_photos(folder / "photos"), {}
    source = write_frames(folder / "data", () if kind == "folder" else TRUTH[:2])
    if kind == "project":
        with serving(source, project):
            return project, {}
    return source, {}


class Painter:
    """Makes random edits in a tab, and works out by itself what they should leave on the disk."""

    def __init__(self, tab, start, stop, project, seed):
        self.tab = tab
        self.start = start
        self.stop = stop
        self.project = project
        self.random = random.Random(seed)
        self.n_named = 0
        self.done = []
        self.undone = []

    def begin(self, studio):
        self.studio = studio
        self.frames = {name: studio.workspace.catalogue.frame(name) for name in studio.names()}
        self.classes = [
            {"name": each["name"], "colour": each["colour"]} for each in saved_classes(self.project)
        ]
        self.masks = self.on_disk()  # each pixel's place in `classes`, or -1
        self.visit()

    def on_disk(self):
        places = np.full(256, -1)
        values = [each["value"] for each in saved_classes(self.project)]
        places[values] = range(len(values))
        held = {name for name in self.frames if (self.project / f"{name}_label.png").exists()}
        bare = np.full(DEPTH[0].shape, 255)
        return {
            name: places[saved_mask(self.project, name) if name in held else bare] for name in self.frames
        }

    def step(self):
        self.done.append(copy.deepcopy((self.classes, self.masks)))
        self.undone.clear()

    def choose(self):
        place = self.random.randrange(len(self.classes))
        self.tab.press(str(place + 1))
        return place

    def new_name(self):
        self.n_named += 1
        return f"a lamp {self.n_named}"

    def cover(self, covered, place):
        self.step()
        self.masks[self.frame][covered & readings_of(self.frames[self.frame])] = place

    def stroke(self, erases=False):
        place = -1 if erases else self.choose()
        self.tab.press("e" if erases else "b")
        y = self.random.randrange(5, 50)
        ends = [(self.random.randrange(5, 35), y), (self.random.randrange(40, 75), y)]
        self.tab.drag(*ends)
        self.cover(tools.brush(DEPTH[0].shape, ends, 1), place)

    def erase(self):
        self.stroke(erases=True)

    def fill(self):
        place = self.choose()
        point = self.random.randrange(5, 75) + 0.5, self.random.randrange(5, 50) + 0.5
        self.tab.press("f")
        self.tab.drag(point, point)
        self.cover(tools.fill(self.frames[self.frame], point, 0.5), place)

    def add(self):
        self.tab.button("Add class").click()
        self.step()
        name = self.tab.page.locator(":focus").input_value()
        colour = self.tab.page.get_by_label(f"Colour of {name}").input_value()
        self.classes.append({"name": name, "colour": colour})
        self.step()
        self.classes[-1]["name"] = self.new_name()
        self.tab.page.keyboard.insert_text(self.classes[-1]["name"])
        self.tab.press("Enter")

    def rename(self):
        chosen = self.random.choice(self.classes)
        self.step()
        old, chosen["name"] = chosen["name"], self.new_name()
        self.tab.rename(old, chosen["name"])

    def recolour(self):
        chosen = self.random.choice(self.classes)
        self.step()
        chosen["colour"] = f"#{self.random.randrange(1 << 24):06x}"
        self.tab.page.get_by_label(f"Colour of {chosen['name']}").fill(chosen["colour"])

    def remove(self):
        if len(self.classes) > 2:
            place = self.choose()
            self.step()
            self.tab.button(f"Remove {self.classes.pop(place)['name']}").click()
            if self.tab.button("Remove").is_visible():
                self.tab.button("Remove").click()
            for mask in self.masks.values():
                mask[:] = np.select([mask == place, mask > place], [-1, mask - 1], mask)

    def visit(self):
        self.frame = self.random.choice(sorted(self.frames))
        self.tab.go_to(self.frame)

    def clear(self):
        if (self.masks[self.frame] >= 0).any():
            self.tab.button("Clear this frame").click()
            self.cover(True, -1)

    def accept(self):
        self.tab.saved()
        if self.studio.trained()["exists"]:
            labels = self.studio.planes("prediction", self.frame)[0]
            self.tab.button("Accept this prediction").click()
            self.tab.saved()
            self.step()
            mask = self.masks[self.frame]
            for place, each in enumerate(saved_classes(self.project)):
                mask[(mask < 0) & (labels == each["value"])] = place

    def replay(self, button, steps, replayed):
        if steps:
            self.tab.button(button).click()
            replayed.append((self.classes, self.masks))
            self.classes, self.masks = steps.pop()
            self.tab.saved()
            self.tab.go_to(self.frame)

    def undo(self):
        self.replay("Undo", self.done, self.undone)

    def redo(self):
        self.undo()
        self.replay("Redo", self.undone, self.done)

    def reload(self):
        """In the middle of typing a name."""
        chosen = self.random.choice(self.classes)
        self.step()
        old, chosen["name"] = chosen["name"], self.new_name()
        self.tab.begin_renaming(old, chosen["name"])
        self.open()

    def open(self):
        self.tab.open(self.studio.address)
        self.tab.go_to(self.frame)
        self.check()

    def outage(self):
        """The server stops with no regard for edits on their way, and the user works on."""
        self.stop()
        for edit in self.random.sample(self.offline_edits, 5):
            edit()
        self.studio = self.start()
        self.done.clear()
        self.undone.clear()
        self.open()

    @property
    def offline_edits(self):
        return [
            self.stroke,
            self.stroke,
            self.erase,
            self.fill,
            self.add,
            self.rename,
            self.recolour,
            self.remove,
        ]

    def check(self):
        self.tab.saved()
        self.tab.shows_classes([each["name"] for each in self.classes])
        assert [
            {key: each[key] for key in ("name", "colour")} for each in saved_classes(self.project)
        ] == self.classes
        np.testing.assert_equal(self.on_disk(), self.masks)


@pytest.mark.parametrize(
    ("seed", "kind"), list(enumerate(["folder", "dataset", "photos", "stack", "bag", "camera", "project"]))
)
def test_any_mix_of_edits_stops_and_reloads(runs, project, tmp_path, monkeypatch, open_tab, seed, kind):
    source, options = make_source(kind, tmp_path, project, monkeypatch)
    studio = runs.start(source, **options)
    painter = Painter(
        open_tab(studio.address), lambda: runs.start(source, **options), runs.close, project, seed
    )
    painter.begin(studio)
    online = [painter.visit, painter.clear, painter.accept, painter.undo, painter.redo, painter.reload]
    actions = [painter.stroke, *painter.random.sample(painter.offline_edits, 3), *online, painter.outage]
    for action in painter.random.sample(actions, len(actions)):
        action()
    painter.check()


def test_strokes_wait_for_a_recording_to_be_read_that_far(runs, project, tmp_path, monkeypatch, open_tab):
    source, options = make_source("stack", tmp_path, project, monkeypatch)
    tab = open_tab(runs.start(source, **options).address)
    tab.go_to("stack_000004")
    runs.close()
    tab.drag((5, 20), (70, 20))
    read_on = sources.Stream.read_on
    monkeypatch.setattr(sources.Stream, "read_on", lambda stream: streams.append(stream))
    streams = []
    tab.open(runs.start(source, **options).address)
    tab.says("Waiting for the recording to be read as far as stack_000004")
    read_on(*streams)
    tab.saved()
    assert (saved_mask(project, "stack_000004") == 1).sum() > 100


def test_paint_is_kept_for_its_own_source(runs, project, frames, tmp_path, open_tab):
    tab = open_tab(runs.start(frames).address)
    runs.close()
    tab.drag((5, 20), (70, 20))
    other = runs.start(write_frames(tmp_path / "other", depth=DEPTH[::-1]))
    tab.open(other.address)
    tab.says("keeps 1 change that cannot be saved")
    expect(tab.page.locator("#saved")).to_have_text("Not all saved")
    other.stroke(0, 2)
    tab.open(runs.start(frames).address)
    tab.saved()
    assert [set(np.unique(saved_mask(project, name))) for name in ("0", "0+2")] == [{2, 255}, {1, 255}]


def test_classes_are_edited_and_painted_with_the_server_down(runs, project, frames, open_tab):
    old = open_tab(runs.start(frames).address)
    runs.close()
    old.says("connection to the server is lost")
    old.press("ArrowRight")
    old.says("cannot be shown", "status")
    expect(old.page.locator("#frame-name")).to_have_text("0")
    old.rename("background", "wall")
    old.button("Add class").click()
    old.page.keyboard.type("lamp")
    old.drag((5, 20), (70, 20))
    old.shows_classes(["wall", "object", "lamp"])
    old.says("4 changes will be saved")
    old.page.route("**/api/**", lambda route: route.abort())  # so it never hears of the new run
    new = open_tab(runs.start(frames).address)
    new.saved()
    assert class_names(project) == ["wall", "object", "lamp"]
    assert set(np.unique(saved_mask(project, 0))) == {3, 255}
    old.rename("object", "cup")
    new.shows_classes(["wall", "cup", "lamp"])


def test_a_name_is_saved_when_a_finger_paints(studio, project, open_tab):
    tab = open_tab(studio.address, has_touch=True)
    tab.begin_renaming("background", "wall")
    expect(tab.page.locator("#saved")).to_have_text("Editing…")
    tab.touch("Start", tab.on_screen(10, 20))
    tab.touch("Move", tab.on_screen(50, 20))
    tab.touch("End")
    tab.saved()
    assert class_names(project) == ["wall", "object"]


def test_a_renamed_folder_is_followed_and_a_missing_one_is_waited_for(studio, project, tmp_path, open_tab):
    tab = open_tab(studio.address)
    tab.drag((5, 20), (70, 20))
    tab.saved()
    renamed = project.rename(tmp_path / "kitchen")
    tab.drag((5, 30), (70, 30))
    expect(tab.page.locator("#project")).to_have_text("kitchen")
    tab.saved()
    (tmp_path / "bin").mkdir()
    renamed.rename(tmp_path / "bin" / "kitchen")
    tab.drag((5, 40), (70, 40))
    tab.says("Cannot save")
    (tmp_path / "bin" / "kitchen").rename(renamed)
    tab.saved()
    assert (saved_mask(renamed, 0)[[20, 30, 40]] == 1).any(axis=1).all()
    assert not project.exists()


def test_a_project_asks_for_its_last_port_first():
    with listen("127.0.0.1", 0) as first:
        port = first.getsockname()[1]
    with listen("127.0.0.1", None, port) as second:
        assert second.getsockname()[1] == port
