import shutil
from contextlib import ExitStack

import pytest

from tests.needs import need
from tests.paint.studio import serving, write_frames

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
def studio(serve, frames):
    return serve(frames)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    need(shutil.which("chromium"), "Chromium is not installed")
    expect.set_options(timeout=120_000)  # the first training may have to compile
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET_BROWSER)
