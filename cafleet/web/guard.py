"""Who may use the dashboard. It types into agents, so a web page elsewhere must not reach it."""

import ipaddress
import secrets
import socket
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocket

from cafleet.system import serving

POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    b" base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    b" require-trusted-types-for 'script'"
)
HEADERS = [
    (b"content-security-policy", POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


class Guard:
    """Lets through only requests that have the token and come by one of our own names."""

    def __init__(self, app: ASGIApp, token: str, host: str) -> None:
        self.app, self.token = app, token
        self.everywhere = host in ("0.0.0.0", "::")
        self.names = {"localhost", "127.0.0.1", "::1", host.lower()}
        self.names |= {socket.gethostname().lower()} if self.everywhere else set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *HEADERS]
            await send(message)

        instead = self._check(HTTPConnection(scope))
        if instead and scope["type"] == "websocket":
            await WebSocket(scope, receive, send).send_denial_response(instead)
        else:
            await (instead or self.app)(scope, receive, with_policy)

    def _is_ours(self, host: str) -> bool:
        """Whether a Host is ours. A name that somebody else can point at this machine is not."""
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return name in self.names or (self.everywhere and bool(ipaddress.ip_address(name)))
        return False

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(errors="replace"), self.token.encode())

    def _check(self, request: HTTPConnection) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not self._is_ours(host) or origin not in (None, f"http://{host}"):
            return JSONResponse({"detail": "foreign Host or Origin"}, 403)
        cookie = f"cafleet-{request.scope['server'][1]}"  # cookies know nothing of ports
        offered = self._is_token(request.query_params.get("token", ""))
        if offered and request.scope["type"] == "http" and request.scope["path"] == "/":
            response = RedirectResponse("/", 303)
            # A strict cookie is withheld from this redirect when the URL was a link on a page.
            response.set_cookie(cookie, self.token, httponly=True, samesite="lax")
            return response
        presented = serving.bearer(request.headers), request.cookies.get(cookie, "")
        if offered or any(map(self._is_token, presented)):
            return None
        return JSONResponse({"detail": "open the URL that 'cafleet server' printed"}, 401)
