"""The page in a browser's tab, as a user works it."""

from functools import cached_property

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.paint.studio import DEPTH

HEIGHT, WIDTH = DEPTH.shape[1:]
READ_PIXELS = "canvas => [...canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data]"


class Tab:
    def __init__(self, page):
        self.page = page
        self.stage = page.locator("#stage")

    def open(self, address):
        self.page.goto(address)
        expect(self.page.locator("#sheet")).to_be_visible()
        self.page.locator("#size").fill("2")
        self.page.locator("#size").blur()
        return self

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def on_screen(self, x, y):
        box = self.page.locator("#sheet").bounding_box()
        return box["x"] + x * box["width"] / WIDTH, box["y"] + y * box["height"] / HEIGHT

    def drag(self, start, end, **button):
        mouse = self.page.mouse
        start, end = self.on_screen(*start), self.on_screen(*end)
        mouse.move(*start)
        mouse.down(**button)
        mouse.move(*end)
        mouse.up(**button)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def touch(self, kind, *points):
        """Fingers, by their places on the screen."""
        fingers = [{"x": x, "y": y, "id": i} for i, (x, y) in enumerate(points)]
        self._session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": fingers})

    @cached_property
    def _session(self):
        return self.page.context.new_cdp_session(self.page)

    def go_to(self, name):
        self.page.get_by_title(name, exact=True).click()
        expect(self.stage).to_have_attribute("data-frame", name)

    def begin_renaming(self, old, new):
        self.page.locator("#classes").get_by_label(old, exact=True).dblclick()
        self.page.keyboard.insert_text(new)

    def rename(self, old, new):
        self.begin_renaming(old, new)
        self.press("Enter")

    def shows_classes(self, names):
        expect(self.page.locator("#classes .name")).to_have_text(names)

    def says(self, words, role="alert"):
        expect(self.page.locator({"alert": "#banner", "status": "#toast"}[role])).to_contain_text(words)

    def saved(self):
        expect(self.page.locator("#saved")).to_have_text("Saved")

    def pixels(self, canvas):
        return np.reshape(self.page.locator(canvas).evaluate(READ_PIXELS), (HEIGHT, WIDTH, 4))

    def classes_shown(self, canvas):
        """By hue, since an outline is paler than its class."""
        red, _, blue, alpha = np.moveaxis(self.pixels(canvas), 2, 0)
        return np.where(alpha == 0, 255, 1 + (red > blue))

    def shows_paint(self, mask):
        for _ in range(600):
            if np.array_equal(self.classes_shown("#paint"), mask):
                return
            self.page.wait_for_timeout(100)
        pytest.fail("the page does not show the mask")
