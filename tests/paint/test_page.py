"""The page makes no edit that was not meant, and says what is going on."""

import importlib.util
import threading

import numpy as np
import pytest
from playwright.sync_api import expect

import gpuforest as gf
from gpuforest.features.hub import HubNetwork
from gpuforest.paint.full_model import FullModel
from tests.features.test_pretrained import save_network
from tests.needs import need
from tests.paint.studio import (
    DEPTH,
    add_colour,
    class_names,
    contents,
    runs_of,
    saved_classes,
    saved_mask,
    write_frames,
    write_photos,
)


def test_typing_and_alt_run_no_shortcuts(studio, project, open_tab):
    studio.teach(0)
    tab = open_tab(studio.address)
    expect(tab.button("Accept this prediction")).to_be_enabled()
    before = saved_mask(project, 0)
    with studio.workspace.project.editing:  # the server cannot answer yet
        tab.button("Add class").click()
        tab.page.keyboard.type("lamp")
        tab.press("Enter")
    tab.press("Alt+a")
    tab.saved()
    assert class_names(project) == ["background", "object", "lamp"]
    assert np.array_equal(saved_mask(project, 0), before)


def test_a_stroke_on_no_depth_is_told_of_and_is_what_undo_takes_back(serve, project, tmp_path, open_tab):
    depth = DEPTH[:1].copy()
    depth[:, :15] = 0
    tab = open_tab(serve(write_frames(tmp_path / "holes", depth=depth)).address)
    tab.drag((5, 30), (70, 30))
    tab.drag((5, 8), (70, 8))
    tab.says("no depth there", "status")
    tab.press("Control+z")
    tab.says("changed nothing", "status")
    assert 1 in saved_mask(project, 0)
    # The same key, on a Russian layout.
    tab.page.dispatch_event("body", "keydown", {"key": "я", "code": "KeyZ", "ctrlKey": True})
    tab.saved()
    assert 1 not in saved_mask(project, 0)


def test_panning_pinching_and_double_clicks_change_nothing(studio, project, open_tab):
    tab = open_tab(studio.address, has_touch=True)
    before = contents(project)
    sheet = tab.page.locator("#sheet")
    for close in (lambda: tab.press("Escape"), tab.button("Close").click):
        tab.button("Help and keys").click()
        close()
        left = sheet.bounding_box()["x"]
        tab.page.keyboard.down("Space")
        tab.drag((30, 30), (35, 30))
        tab.page.keyboard.up("Space")
        assert sheet.bounding_box()["x"] > left + 20
        expect(tab.page.get_by_role("dialog")).to_have_count(0)

    x, y = tab.on_screen(30, 30)
    tab.touch("Start", (x, y))
    tab.page.wait_for_timeout(500)
    tab.touch("Move", (x - 5, y))
    tab.touch("Start", (x - 5, y), (x + 80, y))
    tab.touch("Move", (x - 30, y), (x + 120, y))
    tab.touch("End")

    row = tab.button("object").bounding_box()
    tab.page.mouse.dblclick(row["x"] + row["width"] - 15, row["y"] + row["height"] / 2)
    expect(tab.page.locator(":focus")).to_have_value("object")
    tab.press("Enter")
    tab.saved()
    assert contents(project) == before


def test_undo_leaves_what_another_tab_did_to_a_class(studio, project, open_tab):
    first = open_tab(studio.address)
    with first.page.expect_popup() as popup:  # which starts with a copy of the first one's session
        first.page.evaluate("() => { open(location.href); }")
    second = type(first)(popup.value)
    first.rename("object", "cup")
    first.page.get_by_label("Colour of cup").fill("#123456")
    first.saved()
    second.rename("cup", "mug")
    second.saved()
    first.page.bring_to_front()
    first.press("Control+z", "Control+z")
    first.says("changed in another tab", "status")
    assert saved_classes(project)[1] == {"name": "mug", "value": 2, "colour": "#ff9f1c"}


def test_a_class_on_one_frame_gives_no_score_with_or_without_accepts(studio, open_tab):
    studio.teach(0)
    for frame in (1, 2):
        studio.teach(frame, values=[1])
    tab = open_tab(studio.address)
    note = tab.page.locator("#score-note")
    expect(note).to_contain_text("Paint “object” in another scene")
    before = studio.settled()["score"]
    tab.go_to("3")
    tab.button("Accept this prediction").click()
    tab.saved()
    assert studio.settled()["score"] == before
    expect(tab.page.locator("#score")).to_be_hidden()
    studio.teach(1)
    expect(tab.page.locator("#mean-iou")).to_be_visible()


def test_the_user_chooses_what_the_model_sees(runs, project, frames, open_tab):
    add_colour(frames)
    studio = runs.start(frames)
    studio.teach(0)
    tab = open_tab(studio.address)
    pressed = tab.page.locator("#features [aria-pressed=true]")
    expect(pressed).to_have_text(["Depth", "Shape", "Colour"])
    studio.trained()
    assert studio.workspace.learner.learnt.model.profile.families == ("depth", "shape", "colour")
    tab.button("The model sees Colour").click()
    tab.saved()
    tab.open(runs.start(frames).address)
    expect(pressed).to_have_text(["Depth", "Shape"])
    tab.button("The model sees Shape").click()
    tab.button("Train full model").click()
    expect(tab.page.locator("#train-command")).to_contain_text("--features depth")
    assert gf.load(project / "model.gpuforest").profile.families == ("depth",)


def test_a_pretrained_network_is_one_choice_and_sees_each_frame_once(serve, tmp_path, open_tab, monkeypatch):
    need(importlib.util.find_spec("transformers"), "the pretrained extra is not installed")
    save_network(importlib.import_module("transformers"), tmp_path / "network", seed=7)
    seen = []
    run = HubNetwork.__call__
    monkeypatch.setattr(HubNetwork, "__call__", lambda *given: seen.append(given[1].tobytes()) or run(*given))
    frames = write_frames(tmp_path / "frames")
    add_colour(frames)
    studio = serve(frames, backbone=str(tmp_path / "network"))
    tab = open_tab(studio.address)
    tab.button("The model sees DINOv2").click()
    tab.saved()
    for frame in range(3):
        studio.stroke(frame, 1, next(runs_of(frame, 1)))
        studio.stroke(frame, 2, next(runs_of(frame, 2)))
        studio.settled()
    tab.button("Train full model").click()
    expect(tab.page.locator("#train-command")).to_contain_text(f"colour,dinov2 --backbone {tmp_path}")
    assert "dinov2" in gf.load(tmp_path / "project" / "model.gpuforest").profile.families
    assert len(seen) == len(set(seen)) >= 6


def test_training_outlives_the_server_only_as_a_saved_model(runs, frames, open_tab, monkeypatch):
    studio = runs.start(frames)
    studio.teach(0)
    studio.edit("train")
    studio.wait_for(lambda state: state["fullModel"]["stage"] == "done")
    tab = open_tab(studio.address)
    begun = threading.Event()
    monkeypatch.setattr(FullModel, "_run", lambda *_: begun.set())
    tab.button("Train full model").click()
    assert begun.wait(120)
    runs.close()
    expect(tab.page.get_by_role("dialog")).to_contain_text("The server has stopped answering")
    expect(tab.page.get_by_role("progressbar")).to_be_hidden()
    tab.open(runs.start(frames).address)
    expect(tab.page.locator("#guide")).to_contain_text("Your model is saved")
    tab.button("Use the saved model…").click()
    expect(tab.page.locator("#label-command")).to_contain_text("model.gpuforest realsense --view")


def test_photos_are_painted_with_no_word_of_depth(serve, project, tmp_path, open_tab):
    tab = open_tab(serve(write_photos(tmp_path / "photos")).address)
    tab.press("f")
    tab.drag((2, 2), (2, 2))
    tab.saved()
    assert 1 in saved_mask(project, "IMG_0")
    shown = tab.page.locator("body").inner_text().lower()
    assert "similar" in shown
    assert not any(word in shown for word in ("depth", "curved", "height"))


@pytest.mark.parametrize(("width", "height"), [(600, 900), (600, 520), (360, 640)])
def test_a_narrow_screen_shows_every_control(serve, frames, open_tab, width, height):
    add_colour(frames)
    page = open_tab(serve(frames).address, has_touch=True).page
    page.set_viewport_size({"width": width, "height": height})
    wanted = "#views :not([hidden]), [data-overlay], #model-status, #saved, #train, #tools button"
    for control in page.locator(wanted).all():
        expect(control).to_be_in_viewport(ratio=0.99)
    assert page.locator("main").bounding_box()["height"] > 0.3 * height
