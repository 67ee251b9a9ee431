"""Listening on a port, and serving a workspace there until the user stops it."""

import logging
import secrets
import socket
import warnings
from contextlib import suppress

import uvicorn

from gpuforest.core import checks
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.paint.guards import is_loopback
from gpuforest.paint.routes import News, build_app
from gpuforest.paint.workspace import Workspace

USUAL_PORT = 8642

_EVERY_ADDRESS = "0.0.0.0", "::"


def listen(host: str, port: int | None, last_port: int | None = None) -> socket.socket:
    """With no `port`, the project's last one or else the usual one, if either is free. 0 is any free one."""
    for wish in filter(None, (last_port, USUAL_PORT) if port is None else ()):
        with suppress(InputError):
            return listen(host, wish)
    port = checks.whole_number("port", port or 0, 0, 65535)
    if not host:
        raise InputError("`host` is empty; give an address, such as 127.0.0.1")
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, TypeError) as error:
        raise InputError(
            f"cannot listen on {host}, port {port} ({error}); change `host` or `port`"
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each small answer waits 40 ms
    if not is_loopback(host):
        message = "anyone on the network who learns the address can see the frames and change the project"
        warnings.warn(f"{message}, and nothing is encrypted", InputWarning, stacklevel=2)
    return listener


class PaintServer(uvicorn.Server):
    """`serve_until_stopped` returns after Ctrl-C, or once `should_exit` is set."""

    def __init__(self, workspace: Workspace, listener: socket.socket, host: str) -> None:
        token = secrets.token_urlsafe(24)
        shown = socket.gethostname() if host in _EVERY_ADDRESS else f"[{host}]" if ":" in host else host
        self.address = f"http://{shown}:{listener.getsockname()[1]}/?token={token}"
        with workspace.project.editing:
            workspace.project.remember(port=listener.getsockname()[1])
        self._listener = listener
        self._news = News()
        app = build_app(workspace, self._news, token, host)
        quiet = {"log_config": None, "log_level": logging.ERROR, "access_log": False}
        super().__init__(uvicorn.Config(app, lifespan="off", ws="none", proxy_headers=False, **quiet))  # type: ignore[arg-type]

    def serve_until_stopped(self) -> None:
        self.run([self._listener])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._news.is_over = True
        self._news.announce()
        await super().shutdown(sockets)
