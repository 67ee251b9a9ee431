"""The page, in Chromium."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import gpuforest as gf
from tests.paint.studio import DEPTH, TRUTH, runs_of, saved_classes, saved_mask
from tests.paint.tabs import HEIGHT, WIDTH

HOSTILE = '<img src=x onerror="document.title=1">&amp;'


@pytest.fixture
def start(project):
    """Runs the command itself, and gives its process and the address that it prints."""
    processes = []

    def run(source, *flags, **pipes):
        command = [sys.executable, "-m", "gpuforest", "paint", source, "-o", project, "--no-browser", *flags]
        settings = os.environ | {"PYTHONPATH": str(Path(gf.__file__).parents[1])}
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=subprocess.PIPE,
            env=settings,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
            **pipes,
        )
        processes.append(process)
        return process, lambda: process.stdout.readline().decode().strip()

    yield run
    for process in processes:
        with process:
            process.kill()


def test_from_the_empty_screen_to_a_model(studio, open_tab, project):
    tab = open_tab(studio.address)
    page = tab.page
    expect(page.locator("#guide")).to_contain_text("paint some “background”")
    expect(tab.button("Train full model")).to_be_disabled()
    for value in (1, 2):
        tab.press(str(value))
        for start, end in runs_of(0, value, range(13, 60, 18)):
            tab.drag(start, end)
    tab.saved()
    mask = saved_mask(project, 0)
    assert set(np.unique(mask)) == {1, 2, 255}
    assert (mask == TRUTH[0])[mask != 255].mean() > 0.97
    tab.shows_paint(mask)
    expect(tab.stage).to_have_attribute("data-prediction", str(studio.trained()["revision"]))
    assert (tab.classes_shown("#overlay") == TRUTH[0])[mask == 255].mean() > 0.85
    expect(tab.button("0, painted")).to_be_visible()

    prediction = tab.pixels("#overlay")
    tab.press("d")
    expect(page.locator("#doubt-legend")).to_be_visible()
    assert not np.array_equal(tab.pixels("#overlay"), prediction)
    tab.press("n")
    offered = studio.settled()["leastSure"]
    expect(tab.stage).to_have_attribute("data-frame", offered)
    tab.press("a")
    expect(tab.button("Painted (2)")).to_be_visible()
    assert np.array_equal(saved_mask(project, offered) == 255, DEPTH[int(offered)] == 0)

    tab.button("Train full model").click()
    expect(page.locator("#label-command")).to_contain_text("model.gpuforest realsense --view")
    assert gf.load(project / "model.gpuforest").classes.names == ["background", "object"]


def test_erase_fill_undo_redo_and_reload(studio, open_tab, project):
    tab = open_tab(studio.address)
    tab.press("Tab", "ArrowRight")
    expect(tab.stage).to_have_attribute("data-frame", "1")
    masks = []
    for key, start, end in [("b", (5, 20), (70, 20)), ("e", (30, 10), (30, 30)), ("f", (2, 2), (2, 2))]:
        tab.press(key)
        tab.drag(start, end)
        tab.saved()
        masks.append(saved_mask(project, 1))
    drawn, erased, filled = ((mask == 1).sum() for mask in masks)
    assert 0 < erased < drawn < filled
    tab.press("Control+z")
    tab.shows_paint(masks[1])
    tab.page.reload()
    expect(tab.stage).to_have_attribute("data-frame", "1")
    tab.shows_paint(masks[1])
    tab.button("Undo").click()
    tab.shows_paint(masks[0])
    tab.press("Control+Shift+Z", "Control+y")
    tab.shows_paint(masks[2])
    assert np.array_equal(saved_mask(project, 1), masks[2])


def test_two_tabs_share_classes_whose_names_stay_text(studio, open_tab, project):
    first, second = open_tab(studio.address), open_tab(studio.address)
    first.button("Rename background").click()
    first.page.locator(":focus").fill(HOSTILE)
    first.press("Enter")
    expect(second.button(HOSTILE)).to_have_text(f"{HOSTILE}1")
    expect(second.page.locator("#guide")).to_contain_text(HOSTILE)
    first.drag((5, 20), (70, 20))
    first.saved()
    second.press("2")
    second.drag((30, 5), (30, 50))
    second.saved()
    first.shows_paint(both := saved_mask(project, 0))
    first.press("Control+z")
    second.shows_paint(np.where(both == 2, 2, 255))

    second.button("Add class").click()
    expect(second.page.locator(":focus")).to_have_value("class 3")
    second.page.keyboard.type("feb 2")  # each of these is also a shortcut
    second.press("Enter")
    first.page.get_by_label("Colour of feb 2").fill("#123456")
    second.button("object").click()
    second.button("Remove object").click()
    second.button("Remove").click()
    expect(first.page.locator("#classes li")).to_have_count(2)
    first.shows_paint(np.full(both.shape, 255))
    expect(second.page.get_by_label("Colour of feb 2")).to_have_value("#123456")
    assert [each["name"] for each in saved_classes(project)] == [HOSTILE, "feb 2"]
    assert first.page.locator("img[src=x]").count() == second.page.locator("img[src=x]").count() == 0


def test_a_lost_connection_is_reported_and_loses_no_paint(studio, open_tab, project):
    tab = open_tab(studio.address)
    banner = tab.page.get_by_role("alert")
    tab.page.context.set_offline(True)
    expect(banner).to_contain_text("connection to the server is lost")
    tab.drag((5, 20), (70, 20))
    expect(banner).to_contain_text("1 change will be saved")
    assert tab.classes_shown("#paint")[20, 40] == 1
    assert not (project / "0_label.png").exists()
    tab.page.context.set_offline(False)
    tab.saved()
    expect(banner).to_be_hidden()
    assert (saved_mask(project, 0) == 1).sum() > 100


def test_a_killed_server_reopens_with_nothing_lost(start, open_tab, frames, project):
    process, read_address = start(frames, "--port", 0)
    address = read_address()
    port = re.fullmatch(r"http://127\.0\.0\.1:(\d+)/\?token=[\w-]{32}", address)[1]
    old = open_tab(address)
    old.drag((5, 20), (70, 20))
    old.saved()
    process.kill()
    process.wait()
    before = saved_mask(project, 0)
    expect(old.page.get_by_role("alert")).to_contain_text("lost")
    old.press("2")
    old.drag((5, 40), (70, 40))

    process, read_address = start(frames, "--port", port, stderr=subprocess.PIPE)
    new = open_tab(read_address())
    expect(old.page.get_by_role("alert")).to_contain_text("Open the new address")
    new.saved()
    after = saved_mask(project, 0)
    assert np.array_equal(after == 1, before == 1)
    assert min((after == 1).sum(), (after == 2).sum()) > 100
    new.shows_paint(after)
    process.send_signal(signal.SIGINT)
    assert b"Traceback" not in process.communicate(timeout=120)[1]
    assert process.returncode == 130


def test_zoom_pan_and_touch_paint_where_they_point(studio, open_tab, project):
    tab = open_tab(studio.address, has_touch=True)
    sheet = tab.page.locator("#sheet")

    def gesture(start, end):
        tab.touch("Start", *start)
        tab.touch("Move", *end)
        tab.touch("End")

    fitted = sheet.bounding_box()
    x, y = tab.on_screen(40, 30)
    gesture([(x - 50, y), (x + 50, y)], [(x - 100, y), (x + 100, y)])
    assert sheet.bounding_box()["width"] == pytest.approx(2 * fitted["width"], rel=0.01)
    tab.drag((40, 30), (45, 30), button="middle")
    assert tab.on_screen(35, 30) == pytest.approx((x, y), abs=2)
    gesture([tab.on_screen(30, 25)], [tab.on_screen(40, 25)])
    expect(tab.button("0, painted")).to_be_visible()
    rows, columns = np.nonzero(saved_mask(project, 0) == 1)
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (24, 25, 29, 40)
    tab.press("0")
    assert sheet.bounding_box() == fitted


def test_frames_are_captured_from_a_camera(start, open_tab, project):
    flags = "--live", "--size", f"{WIDTH}x{HEIGHT}", "--focal", 80, "--port", 0
    process, read_address = start("-", *flags, stdin=subprocess.PIPE, bufsize=0)
    process.stdin.write(DEPTH[2].tobytes())
    tab = open_tab(read_address())
    expect(tab.page.locator("#guide")).to_contain_text("Capture a frame")
    tab.button("Capture this frame").click()
    expect(tab.stage).to_have_attribute("data-frame", re.compile(r"\d+-\d+"))
    assert np.array_equal(gf.open_dataset(project).frame(0).depth, DEPTH[2])
    process.stdin.close()
    expect(tab.page.get_by_role("alert")).to_contain_text("the camera has stopped")
