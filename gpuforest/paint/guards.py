"""What keeps other people, and other sites in the user's own browser, away from the server."""

import ipaddress
import secrets
import socket
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

PUBLIC_PREFIX = "/page/"  # the page's own code, which a browser fetches without the token

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def is_own_host(header: str, listening_on: str) -> bool:
    """Whether a Host header names this server. Another site's name can be pointed here, but no number can.

    Any port will do, since a tunnel may change it.
    """
    try:
        name = urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return False
    if is_loopback(name) or name == listening_on.lower():
        return True
    if is_loopback(listening_on):
        return False
    with suppress(ValueError):
        return bool(ipaddress.ip_address(name))
    return name.removesuffix(".local") == socket.gethostname().lower().removesuffix(".local")


class Guard:
    """Refuses a request with a foreign Host or Origin, or without the token."""

    def __init__(self, app: ASGIApp, token: str, host: str) -> None:
        self._app = app
        self._token = token.encode()
        self._host = host

    def _refusal(self, request: HTTPConnection) -> str | None:
        host = request.headers.get("host", "")
        if not is_own_host(host, self._host):
            return "This server does not answer to that name."
        if request.headers.get("origin") not in (None, f"http://{host}"):
            return "This server answers only its own page."
        has_token = secrets.compare_digest(request.query_params.get("token", "").encode(), self._token)
        if not has_token and not request.scope["path"].startswith(PUBLIC_PREFIX):
            return "Open the whole address that `gpuforest paint` printed. It is new each time."
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(HTTPConnection(scope))
        app = PlainTextResponse(refusal, 403) if refusal else self._app
        await app(scope, receive, send_with_headers)
