"""Serving an ASGI app on hypercorn's trio worker, so that no connection can harm another.

hypercorn's own accept loop ends with the first connection that raises, and it shields its sends
from cancellation. So the loop is ours, and each connection can be cut from outside.
"""

import json
import socket
import ssl
from typing import Any, cast

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cafleet.errors import CafleetError
from cafleet.system import log
from cafleet.system.concurrency import first_error

REQUEST_BYTES = 16 << 20
WEBSOCKET_MESSAGE_BYTES = 32 << 20


class TooLargeError(CafleetError):
    """A request's body is past its limit."""

    def __init__(self) -> None:
        super().__init__(f"the request is larger than the limit of {REQUEST_BYTES >> 20} MiB")


async def body(request: Request) -> bytes:
    """A request's whole body, read no further than the limit."""
    received = bytearray()
    async for chunk in request.stream():
        received += chunk
        if len(received) > REQUEST_BYTES:
            raise TooLargeError
    return bytes(received)


def json_response(value: object, status: int = 200) -> Response:
    """A JSON response in ASCII, which also carries the lone surrogates that stand for bytes."""
    return Response(json.dumps(value, separators=(",", ":")), status, media_type="application/json")


def bearer(headers: Any) -> str:
    """The bearer token of a request, or an empty string."""
    scheme, _, token = str(headers.get("authorization", "")).partition(" ")
    return token if scheme.lower() == "bearer" else ""


async def listen(host: str, port: int) -> tuple[list[trio.SocketListener], int]:
    """Listen on an address, and return the listeners and their port. Port 0 takes a free one."""
    try:
        # One address only, or each would get a free port of its own.
        address = (await trio.socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))[0][4][0]
        listeners = await trio.open_tcp_listeners(port, host=host if port else str(address))
    except (OSError, UnicodeError) as error:
        raise CafleetError(f"cannot listen on {host}:{port}: {error}") from error
    return listeners, listeners[0].socket.getsockname()[1]


def origin(scheme: str, host: str, port: int) -> str:
    """A URL with no path."""
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"


async def serve(
    app: ASGIApp,
    listeners: list[trio.SocketListener],
    stalled_seconds: float,
    tls: ssl.SSLContext | None = None,
) -> None:
    """Serve until cancelled. A peer that reads nothing for `stalled_seconds` is cut off."""
    config = Config()
    config.include_server_header = False
    config.keep_alive_timeout = config.ssl_handshake_timeout = 15
    config.websocket_max_message_size = WEBSOCKET_MESSAGE_BYTES
    config.max_app_queue_size = 4
    context = WorkerContext(None)

    async def converse(raw: trio.SocketStream) -> None:
        try:
            async with trio.open_nursery() as nursery:
                connection = _Connection(app, raw, tls, stalled_seconds, nursery.cancel_scope)
                nursery.start_soon(connection.close_when_cancelled)
                wrapped, stream = ASGIWrapper(cast(Any, connection.app)), cast(Any, connection)
                await TCPServer(wrapped, config, context, cast(Any, {}), stream)
                nursery.cancel_scope.cancel()
        except Exception as error:  # whatever a peer can make hypercorn raise
            log.note(f"a connection was dropped: {type(first_error(error)).__name__}")

    await trio.serve_listeners(converse, listeners)


class _Connection:
    """The stream that hypercorn sees."""

    def __init__(
        self,
        app: ASGIApp,
        raw: trio.SocketStream,
        tls: ssl.SSLContext | None,
        stalled_seconds: float,
        life: trio.CancelScope,
    ) -> None:
        self._app, self._raw, self._stalled_seconds, self._life = app, raw, stalled_seconds, life
        self._stream: trio.abc.Stream = raw
        if tls:
            self._stream = trio.SSLStream(raw, tls, server_side=True, https_compatible=True)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def receive_some(self, max_bytes: int) -> bytes | bytearray:
        """More than hypercorn asks for, since each read costs a trip through its protocols."""
        return await self._stream.receive_some(8 * max_bytes)

    async def send_all(self, data: bytes) -> None:
        with trio.move_on_after(self._stalled_seconds):
            return await self._stream.send_all(data)
        self._life.cancel()
        raise trio.BrokenResourceError

    async def close_when_cancelled(self) -> None:
        try:
            await trio.sleep_forever()
        finally:
            self._raw.socket.close()

    async def app(self, scope: Scope, receive: Receive, send: Send) -> None:
        """hypercorn deadlocks on input that an app leaves unread, so that is read and dropped."""

        async def discard() -> None:
            while True:
                await receive()

        async def forward(message: Message) -> None:
            last = message["type"].endswith("response.body") and not message.get("more_body")
            if last or message["type"] == "websocket.close":
                nursery.start_soon(discard)
            try:
                await send(message)
            except Exception:  # hypercorn has answered a malformed request itself
                self._life.cancel()
                await trio.sleep_forever()

        async with trio.open_nursery() as nursery:
            await self._app(scope, receive, forward)
            nursery.cancel_scope.cancel()
        if scope["type"] == "websocket":
            self._life.cancel()
