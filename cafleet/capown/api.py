"""The master's HTTP and WebSocket routes. It passes tasks on, and keeps nothing of them."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

import trio
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from cafleet.capown.calls import SILENCE_SECONDS, Call, Kind
from cafleet.capown.exchange import Exchange
from cafleet.capown.protocol import CHUNK_BYTES, HTTP_STATUS, CapownError, Record, field
from cafleet.capown.registry import Registry
from cafleet.errors import CafleetError
from cafleet.system import serving
from cafleet.system.concurrency import first_of
from cafleet.system.serving import json_response

FAN_OUT_SECONDS = 5
STREAMED = ("file_read", "file_write", "task_output")


async def _refusal(request: Request, error: Exception) -> Response:
    too_large = isinstance(error, serving.TooLargeError)
    refused = CapownError("schema_invalid", str(error)) if too_large else CapownError.of(error)
    return json_response(refused.record(), 413 if too_large else HTTP_STATUS.get(refused.code, 502))


async def _document(request: Request) -> Any:
    try:
        return json.loads(await serving.body(request))
    except (ValueError, RecursionError) as error:
        raise CapownError("schema_invalid", f"invalid JSON body: {error}") from error


def _query(request: Request) -> Record:
    """File names need not be UTF-8."""
    return dict(
        parse_qsl(request.scope["query_string"].decode("latin-1"), errors="surrogateescape")
    )


async def _result(call: Call) -> Any:
    reply = await call.hear(Kind.REPLY)
    if "result" not in reply:
        raise CapownError.from_record(reply)
    return reply["result"]


class Api:
    """A master's HTTP routes, and the WebSocket that workers connect to."""

    def __init__(self, registry: Registry, exchange: Exchange) -> None:
        self.registry, self.exchange = registry, exchange

    def app(self) -> ASGIApp:
        def for_clients(
            path: str, method: str, answer: Callable[[Request, str], Awaitable[ASGIApp]]
        ) -> Route:
            async def endpoint(request: Request) -> ASGIApp:
                holder = await self.registry.holder(serving.bearer(request.headers), "client")
                return await answer(request, holder["user"])

            return Route(path, endpoint, methods=[method])

        worker = "/api/workers/{worker_id}"
        routes = [
            Route("/health", lambda _: json_response({"status": "ok"})),
            Route("/api/enrol/{kind}", self.enrol, methods=["POST"]),
            WebSocketRoute("/api/link", self.link),
            for_clients("/api/workers", "GET", self.workers),
            for_clients("/api/tasks/dispatch", "POST", self.dispatch),
            for_clients("/api/tasks/pending", "GET", self.pending),
            for_clients(f"{worker}/file", "GET", partial(self.download, "file_read")),
            for_clients(f"{worker}/file", "PUT", self.upload),
            for_clients(f"{worker}/output", "GET", partial(self.download, "task_output")),
            for_clients("/{rest:path}", "GET", self.unknown),
        ]
        handlers = {CafleetError: _refusal, ClientDisconnect: _refusal}
        return Starlette(routes=routes, exception_handlers=handlers)

    async def unknown(self, request: Request, user: str) -> Response:
        return json_response({"error": "there is no such route", "error_code": "not_found"}, 404)

    async def enrol(self, request: Request) -> Response:
        invitation = serving.bearer(request.headers)
        if request.path_params["kind"] == "client":
            return json_response(await self.registry.enrol_client(invitation))
        name = _query(request).get("name", "")
        return json_response(await self.registry.enrol_worker(invitation, name))

    async def link(self, socket: WebSocket) -> None:
        authenticate = partial(self.registry.holder, serving.bearer(socket.headers), "worker")
        try:
            worker = await authenticate()
        except CapownError as error:
            await socket.send_denial_response(
                json_response(error.record(), HTTP_STATUS[error.code])
            )
            return
        await socket.accept()
        with suppress(
            WebSocketDisconnect, CafleetError, trio.TooSlowError, KeyError, ValueError, TypeError
        ):
            with trio.fail_after(SILENCE_SECONDS):
                await self.registry.describe(worker, await socket.receive_json())
            await self.exchange.attend(
                worker["worker_id"], socket.receive_bytes, socket.send_bytes, authenticate
            )

    async def workers(self, request: Request, user: str) -> Response:
        workers = await self.registry.workers(user)
        for worker in workers:
            online = await self.exchange.master_of(worker["worker_id"])
            worker["status"] = "online" if online else "offline"
        return json_response(workers)

    async def _ask(self, worker_id: str, task_type: str, params: Record) -> Any:
        async with self.exchange.call(worker_id, task_type, params) as call:
            return await _result(call)

    async def dispatch(self, request: Request, user: str) -> Response:
        document = await _document(request)
        payload, worker_id = field(document, "payload", dict), field(document, "target_worker", str)
        if (task_type := field(payload, "task_type", str)) in STREAMED:
            raise CapownError("schema_invalid", f"{task_type} has a route of its own")
        await self.registry.check_owner(user, worker_id)
        return json_response(
            await self._ask(worker_id, task_type, field(payload, "params", dict, {}))
        )

    async def pending(self, request: Request, user: str) -> Response:
        found: list[Record] = []

        async def ask(worker_id: str) -> None:
            with suppress(CapownError), trio.move_on_after(FAN_OUT_SECONDS):
                tasks = await self._ask(worker_id, "task_pending", {})
                found.extend({"_worker_id": worker_id} | task for task in tasks)

        workers = await self.registry.workers(user)
        async with trio.open_nursery() as nursery:
            for worker in workers:
                nursery.start_soon(ask, worker["worker_id"])
        return json_response(sorted(found, key=lambda task: str(task.get("created_at"))))

    async def download(self, task_type: str, request: Request, user: str) -> ASGIApp:
        await self.registry.check_owner(user, worker_id := request.path_params["worker_id"])

        async def respond(scope: Scope, receive: Receive, send: Send) -> None:
            async with self.exchange.call(worker_id, task_type, _query(request)) as call:
                size = b"%d" % field(await _result(call), "size", int)
                headers = [
                    (b"content-length", size),
                    (b"content-type", b"application/octet-stream"),
                ]
                await send({"type": "http.response.start", "status": 200, "headers": headers})
                # From here on, a body that is cut short is the only way to report a failure.
                with suppress(CapownError):
                    await first_of(partial(_pass_on, call, send), partial(_hang_up, receive))

        return respond

    async def upload(self, request: Request, user: str) -> Response:
        await self.registry.check_owner(user, worker_id := request.path_params["worker_id"])
        async with self.exchange.call(worker_id, "file_write", _query(request)) as call:
            with suppress(CapownError):  # the worker has hung up, and its reply says why
                waiting = bytearray()
                async for chunk in request.stream():
                    waiting += chunk
                    if len(waiting) >= CHUNK_BYTES or not chunk:
                        await call.send_data(bytes(waiting))
                        waiting.clear()
                call.send(Kind.END)
            return json_response(await _result(call))


async def _pass_on(call: Call, send: Send) -> None:
    async for chunk in call.data():
        await send({"type": "http.response.body", "body": chunk, "more_body": True})
    await send({"type": "http.response.body"})


async def _hang_up(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    await trio.sleep(0.1)  # it also comes as a response ends, which must be let finish
