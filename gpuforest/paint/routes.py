"""The page's requests. A frame is asked for by its name in the strip, so no request holds a path."""

import asyncio
import json
import mimetypes
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from gpuforest.core.errors import InputError
from gpuforest.core.frame import Frame
from gpuforest.data.formats.images import encode_png
from gpuforest.data.layouts.order import in_frame_order
from gpuforest.paint import views
from gpuforest.paint.catalogue import NotYetError, UnknownFrameError, digest_of
from gpuforest.paint.edits import parse_edit
from gpuforest.paint.guards import PUBLIC_PREFIX, Guard
from gpuforest.paint.workspace import Workspace, in_words

PAGE_FOLDER = Path(__file__).with_name("page")
MOST_REQUEST_BYTES = 1 << 20

_STATUSES: dict[type, int] = {UnknownFrameError: 404, NotYetError: 503}
_LONG_POLL_S = 4  # after which a wait for news is answered anyway, so that the page can tell a dead line
_DEBOUNCE_S = 0.02  # changes that come this close together are told as one


def _json(document: Any, status: int = 200) -> Response:
    """In ASCII, since a file's name need not be valid Unicode."""
    return Response(json.dumps(document), status, media_type="application/json")


def _bytes(revision: int, *planes: np.ndarray) -> Response:
    """uint8 planes, one after another. A browser may alter an image's values, but not these."""
    height, width = planes[0].shape if planes else (0, 0)
    headers = {"X-Revision": str(revision), "X-Width": str(width), "X-Height": str(height)}
    return Response(b"".join(map(np.ndarray.tobytes, planes)), 200, headers, "application/octet-stream")


def _problem(request: Request, error: Exception) -> Response:
    """Statuses 503 and 507 tell the page to send an edit again, and 404 to keep it for another run."""
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return _json({"problem": f"{'.'.join(map(str, first['loc']))}: {first['msg']}"}, 400)
    if isinstance(error, OSError):
        return _json({"problem": in_words(error)}, 507)
    status = _STATUSES.get(type(error), 422)
    return _json({"problem": str(error)}, status)


class News:
    """Lets requests wait for a change that another thread makes."""

    def __init__(self) -> None:
        self.is_over = False
        self._loop: asyncio.AbstractEventLoop | None = None
        self._event = asyncio.Event()

    def announce(self) -> None:
        if self._loop:
            with suppress(RuntimeError):  # the server has stopped
                self._loop.call_soon_threadsafe(self._wake)

    def _wake(self) -> None:
        self._event.set()
        self._event = asyncio.Event()

    async def wait(self, workspace: Workspace, seen: str | None) -> None:
        self._loop = asyncio.get_running_loop()
        if seen == str(workspace.revision) and not self.is_over:
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._event.wait(), _LONG_POLL_S)
        elif seen:
            await asyncio.sleep(_DEBOUNCE_S)


class _Routes:
    """Starlette runs the methods that are not `async` on other threads."""

    def __init__(self, workspace: Workspace, news: News) -> None:
        self._workspace = workspace
        self._news = news

    def _frame(self, request: Request) -> Frame:
        """The named frame, or with no name the camera's newest."""
        name = request.query_params.get("frame")
        return self._workspace.catalogue.frame(name) if name else self._workspace.live_frame()

    async def state(self, request: Request) -> Response:
        await self._news.wait(self._workspace, request.query_params.get("seen"))
        return _json(self._workspace.state(request.query_params.get("tab", "")))

    async def edit(self, request: Request) -> Response:
        return _json(await run_in_threadpool(self._workspace.apply, parse_edit(await request.body())))

    def frames(self, request: Request) -> Response:
        return _json(in_frame_order(self._workspace.catalogue.names))

    def picture(self, request: Request) -> Response:
        """A frame that lacks the view that is asked for gives its first."""
        frame = self._frame(request)
        offered = views.views_of(frame)
        asked = request.query_params.get("view")
        view = asked if asked in offered else offered[0]
        picture = views.draw_view(frame, view, self._workspace.device)
        headers = {"X-View": view, "X-Views": ",".join(offered), "X-Digest": str(digest_of(frame))}
        afterwards = BackgroundTask(self._workspace.begin)
        return Response(encode_png(picture), 200, headers, "image/png", afterwards)

    def thumbnail(self, request: Request) -> Response:
        return Response(
            views.encode_jpeg(views.draw_thumbnail(self._frame(request))), media_type="image/jpeg"
        )

    def mask(self, request: Request) -> Response:
        revision, painting = self._workspace.painting(request.query_params.get("frame", ""))
        return _bytes(revision, painting.values)

    def prediction(self, request: Request) -> Response:
        """The labels, and the doubt from 0 to 255; or nothing while there is no model."""
        revision, found = self._workspace.learner.predict(self._frame(request))
        return _bytes(revision, *((found.labels, (255 * found.doubt).astype(np.uint8)) if found else ()))


def build_app(workspace: Workspace, news: News, token: str, host: str) -> Starlette:
    mimetypes.add_type("text/javascript", ".js")  # Windows's registry may say otherwise, which stops modules
    workspace.on_change = news.announce
    api = _Routes(workspace, news)
    readers = api.state, api.frames, api.picture, api.thumbnail, api.mask, api.prediction
    return Starlette(
        routes=[
            Route("/", lambda request: FileResponse(PAGE_FOLDER / "index.html")),
            Mount(PUBLIC_PREFIX.rstrip("/"), StaticFiles(directory=PAGE_FOLDER)),
            Route("/api/edit", api.edit, methods=["POST"]),
            *(Route(f"/api/{reader.__name__}", reader) for reader in readers),
        ],
        middleware=[Middleware(Guard, token, host), Middleware(GZipMiddleware, compresslevel=1)],
        exception_handlers=dict.fromkeys((InputError, ValidationError, OSError), _problem),
        max_body_size=MOST_REQUEST_BYTES,
    )
