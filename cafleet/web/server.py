"""Putting the dashboard together, and serving it."""

import os
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles

from cafleet.errors import CafleetError, UsageError
from cafleet.operations import dashboard
from cafleet.operations.caller import Caller
from cafleet.system import serving
from cafleet.system.concurrency import first_of
from cafleet.system.output import Say
from cafleet.web import api
from cafleet.web.guard import Guard
from cafleet.web.live import Hub

STATIC = os.path.join(os.path.dirname(__file__), "static")
STALLED_TAB_SECONDS = 30
STATUS = {UsageError: 422, serving.TooLargeError: 413, ClientDisconnect: 400}


async def _page(request: Request) -> Response:
    if request.path_params["rest"].partition("/")[0] in ("api", "ui"):
        raise HTTPException(404)
    return FileResponse(os.path.join(STATIC, "index.html"))


async def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return serving.json_response({"detail": error.detail}, error.status_code)
    return serving.json_response({"detail": str(error)}, STATUS.get(type(error), 500))


async def serve(owner: Caller, host: str, port: int, ready: Say) -> None:
    """Serve until cancelled. `ready` gets the URL, once the port is open."""
    visitor = dashboard.visitor(owner)
    hub, token = Hub(visitor), dashboard.token(visitor)
    app = Starlette(
        routes=[
            *api.routes(owner),
            WebSocketRoute("/api/ws", hub.attend),
            Mount("/ui", StaticFiles(directory=STATIC)),
            Route("/{rest:path}", _page),
        ],
        exception_handlers=dict.fromkeys((HTTPException, CafleetError, ClientDisconnect), _refusal),
    )
    listeners, port = await serving.listen(host, port)
    guard = Guard(app, token, host)
    await ready(
        f"{serving.origin('http', '127.0.0.1' if guard.everywhere else host, port)}/?token={token}"
    )
    await first_of(hub.listen, partial(serving.serve, guard, listeners, STALLED_TAB_SECONDS))
