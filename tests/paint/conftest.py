import re
import shutil
from contextlib import ExitStack, closing

import pytest

from tests.needs import need
from tests.paint.studio import Runs, serving, write_frames

TIMEOUT_MS = 120_000  # the first training may have to compile
_QUIET_BROWSER = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture
def frames(tmp_path):
    """A folder of six frames, named 0 to 5, with no masks."""
    return write_frames(tmp_path / "frames")


@pytest.fixture
def project(tmp_path):
    return tmp_path / "project"


@pytest.fixture
def serve(project):
    """Serves a source from this process until the test ends."""
    with ExitStack() as stack:
        yield lambda source, **options: stack.enter_context(serving(source, project, **options))


@pytest.fixture
def runs(project):
    with closing(Runs(project)) as made:
        yield made


@pytest.fixture
def studio(serve, frames):
    return serve(frames)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    need(shutil.which("chromium"), "Chromium is not installed")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET_BROWSER)


@pytest.fixture
def open_tab(browser):
    """Tabs of one browser. A test fails if any of them has an error, or asks for anything from elsewhere."""
    from tests.paint.tabs import Tab

    contexts, errors, requests = {}, [], []

    def open_one(address, has_touch=False):
        if has_touch not in contexts:
            size = {"width": 700, "height": 900} if has_touch else {"width": 1000, "height": 640}
            contexts[has_touch] = browser.new_context(viewport=size, has_touch=has_touch)
        page = contexts[has_touch].new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", errors.append)
        page.on("request", lambda request: requests.append(request.url))
        page.on("dialog", lambda dialog: dialog.accept())  # on leaving a page with unsent edits
        return Tab(page).open(address)

    yield open_one
    for context in contexts.values():
        context.close()
    assert not errors
    assert all(re.match(r"(blob:)?http://127\.0\.0\.1:", url) for url in requests)
