"""Putting the dashboard together, and serving it."""

import os
from collections.abc import Callable
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles

from cafleet import serving
from cafleet.actors.waiting import first_of
from cafleet.errors import CafleetError, UsageError
from cafleet.store.connection import Database
from cafleet.web import api
from cafleet.web.guard import Guard, token_of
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


async def serve(db: Database, host: str, port: int, ready: Callable[[str], None]) -> None:
    hub, token = Hub(db), token_of(db.real_path)
    app = Starlette(
        routes=[
            *api.routes(db.path),
            WebSocketRoute("/api/ws", hub.attend),
            Mount("/ui", StaticFiles(directory=STATIC)),
            Route("/{rest:path}", _page),
        ],
        exception_handlers=dict.fromkeys((HTTPException, CafleetError, ClientDisconnect), _refusal),
    )
    listeners, port = await serving.listen(host, port)
    guard = Guard(app, token, host)
    ready(
        f"{serving.origin('http', '127.0.0.1' if guard.everywhere else host, port)}/?token={token}"
    )
    await first_of(hub.listen, partial(serving.serve, guard, listeners, STALLED_TAB_SECONDS))
