"""Times `gpuforest paint` in Chromium: from a stroke to its overlay, and from the start to a picture.

It needs the extras paint, ros and dev, and room for one recording of 3 GB at a time.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import Browser, Page, expect, sync_playwright
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore
from timing import hardware

from gpuforest.core.arrays import Array
from gpuforest.core.limits import NO_LABEL
from gpuforest.core.tables import format_table
from gpuforest.data.shapes import draw_shapes
from gpuforest.models.labelling.pictures import draw_preview

HEIGHT = 480
WIDTH = 640
N_PAINTED = 5
SOURCES = "folder", "ros1", "sqlite3", "mcap"

# The page's own clock, from the button's release to the first screen refresh that has the new overlay.
_STOPWATCH = """() => {
  const stage = document.getElementById("stage");
  window.seconds = new Promise((resolve) => addEventListener("pointerup", ({ timeStamp }) => {
    const before = stage.dataset.prediction;
    const observer = new MutationObserver(() => {
      if (stage.dataset.prediction === before) return;
      observer.disconnect();
      requestAnimationFrame(() => resolve((performance.now() - timeStamp) / 1000));
    });
    observer.observe(stage, { attributes: true });
  }, { once: true, capture: true }));
}"""


@contextmanager
def painting(browser: Browser, source: Path, project: Path, *flags: str) -> Iterator[tuple[Page, float]]:
    """The page, and the seconds from starting the command until it showed the first frame."""
    command = sys.executable, "-m", "gpuforest", "paint", source, "-o", project, "--focal", WIDTH
    arguments = [*map(str, command), *flags, "--port", "0", "--no-browser"]
    settings = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    started = time.perf_counter()
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=settings
    ) as server:
        try:
            assert server.stdout
            page.goto(server.stdout.readline().decode().strip())
            page.locator("#sheet").wait_for()
            yield page, time.perf_counter() - started
        finally:
            page.close()
            server.terminate()


def stroke_seconds(
    browser: Browser, work: Path, depth: Array, masks: Array, n_strokes: int, features: str
) -> list[float]:
    """Strokes follow after pauses of up to two seconds, so some come while the score is being worked out."""
    (work / "frames").mkdir(parents=True)
    for i, frame in enumerate(depth):
        Image.fromarray(frame).save(work / "frames" / f"{i}_depth.png")
        Image.fromarray(np.dstack([draw_preview(frame)] * 3)).save(work / "frames" / f"{i}_colour.png")
    for i, mask in enumerate(masks):
        Image.fromarray(mask).save(work / "frames" / f"{i}_label.png")
    times = []
    with painting(browser, work / "frames", work / "project", "--features", features) as (page, _):
        expect(page.locator("#stage")).not_to_have_attribute("data-prediction", "none", timeout=600_000)
        box = page.locator("#sheet").bounding_box()
        assert box
        for i in range(n_strokes):
            page.wait_for_timeout(500 * (i % 5))
            page.keyboard.press(str(2 + i % 2))
            page.evaluate(_STOPWATCH)
            y = box["y"] + box["height"] * (i + 0.5) / n_strokes
            page.mouse.move(box["x"] + 20, y)
            page.mouse.down()
            page.mouse.move(box["x"] + 120, y, steps=5)
            page.mouse.up()
            times.append(page.evaluate("() => window.seconds"))
    return times


def write_source(kind: str, folder: Path, depth: Array, n_frames: int) -> Path:
    path = folder / ("take.bag" if kind == "ros1" else "take")
    if kind == "folder":
        path.mkdir()
        Image.fromarray(depth[0]).save(folder / "frame.png")
        for i in range(n_frames):
            (path / f"{i:06}_depth.png").hardlink_to(folder / "frame.png")
        return path
    store = get_typestore(Stores.ROS1_NOETIC if kind == "ros1" else Stores.ROS2_HUMBLE)
    stamp = store.types["builtin_interfaces/msg/Time"](0, 0)
    header = store.types["std_msgs/msg/Header"](*[0] * (kind == "ros1"), stamp, "depth")
    image = "sensor_msgs/msg/Image"
    serialize = store.serialize_ros1 if kind == "ros1" else store.serialize_cdr
    fields = header, HEIGHT, WIDTH, "16UC1", 0, 2 * WIDTH
    messages = [
        bytes(serialize(store.types[image](*fields, each.view("u1").ravel()), image)) for each in depth
    ]
    if kind == "ros1":
        writer = rosbag1.Writer(path)
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[kind.upper()])
    with writer:
        connection = writer.add_connection("/depth/image_raw", image, typestore=store)
        for i in range(n_frames):
            writer.write(connection, (i + 1) * 33_333_333, messages[i % len(messages)])
    os.sync()
    return path


def opening_seconds(browser: Browser, source: Path, project: Path) -> tuple[float, float]:
    """Until the first picture, and until the strip is whole."""
    with painting(browser, source, project) as (page, first):
        shown = time.perf_counter()
        page.locator("#reading:empty").wait_for(state="attached", timeout=600_000)
        return first, first + time.perf_counter() - shown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--strokes", type=int, default=10)
    parser.add_argument("--features", default="depth,shape", help="what the model sees as it is painted")
    parser.add_argument("--frames", type=int, default=5000, help="of each source that is opened")
    parser.add_argument("--sources", nargs="*", choices=SOURCES, default=SOURCES)
    args = parser.parse_args()
    depth, labels = draw_shapes(12, height=HEIGHT, width=WIDTH)
    whole = labels[:N_PAINTED] + 1
    stripes = np.where(np.arange(HEIGHT)[:, None] % 120 // 16 == 4, whole, np.uint8(NO_LABEL))
    print(hardware())
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        rows = [[f"stroke to overlay, {N_PAINTED} frames of {WIDTH}×{HEIGHT}", "median s", "longest s"]]
        for name, masks in (
            {"painted with strokes": stripes, "painted whole": whole}.items() if args.strokes else ()
        ):
            with tempfile.TemporaryDirectory() as work:
                times = stroke_seconds(browser, Path(work), depth, masks, args.strokes, args.features)
            rows.append([name, f"{statistics.median(times):.2f}", f"{max(times):.2f}"])
        print(format_table(rows), end="\n\n", flush=True)
        rows = [[f"opening {args.frames:,} frames", "first picture s", "whole strip s"]]
        for kind in args.sources:
            with tempfile.TemporaryDirectory() as work:
                source = write_source(kind, Path(work), depth, args.frames)
                seconds = opening_seconds(browser, source, Path(work, "project"))
            rows.append([kind, *(f"{each:.2f}" for each in seconds)])
        print(format_table(rows))


if __name__ == "__main__":
    main()
