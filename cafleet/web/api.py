"""The JSON routes. Each has a thread and a connection of its own, so none waits for another."""

import json
import re
from collections.abc import Callable
from contextlib import closing
from functools import cached_property, partial
from typing import Any

import trio
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from cafleet import limits, serving
from cafleet.actors import mail
from cafleet.machines import TABLES
from cafleet.machines.diagrams import as_data
from cafleet.panes import processes
from cafleet.store import fleets, history, members, messages, monitors
from cafleet.store.connection import Database
from cafleet.store.format import connect
from cafleet.store.records import Member, now
from cafleet.web import views

INTEGER = r"-?[0-9]{1,19}"
LARGEST = 2**63 - 1
MOST_ROWS = 1000


def _is_id(value: object) -> bool:
    return type(value) is int and abs(value) <= LARGEST


def integer(text: str) -> int | None:
    return int(text) if re.fullmatch(INTEGER, text) and _is_id(int(text)) else None


class Asked:
    """A request's parts. Each is checked at its first use, which gives the errors their order."""

    def __init__(self, db: Database, request: Request, body: bytes) -> None:
        self.db, self.request, self.body = db, request, body

    def header(self) -> int:
        if not (text := self.request.headers.get("x-fleet-id")):
            raise HTTPException(400, "X-Fleet-Id header required")
        if (fleet_id := integer(text)) is None:
            raise HTTPException(400, "X-Fleet-Id must be an integer")
        return fleet_id

    @cached_property
    def fleet_id(self) -> int:
        if not fleets.find(self.db, fleet_id := self.header()):
            raise HTTPException(404, "Fleet not found")
        return fleet_id

    def document(self) -> dict[str, Any]:
        self.header()
        try:
            document = json.loads(self.body)
        except (ValueError, RecursionError) as error:
            raise HTTPException(422, f"invalid JSON body: {error}") from error
        return document if isinstance(document, dict) else {}

    def member(self, member_id: int | None, *, active: bool) -> Member | None:
        fleet_id = self.fleet_id
        found = (members.find_active if active else members.find)(self.db, member_id or 0)
        return found if found and found.fleet_id == fleet_id else None

    def messages(self, query: history.Query) -> object:
        given = self.request.query_params
        limits_given = given.getlist("limit") or [str(query.limit)]
        limit = integer(limits_given[0]) or 0
        if len(limits_given) > 1 or not 1 <= limit <= MOST_ROWS:
            raise HTTPException(422, f"limit must be an integer between 1 and {MOST_ROWS}")
        before = integer(given.get("before", ""))
        if "before" in given and not history.rows(self.db, [before or 0], 1):
            raise HTTPException(422, "before must be the id of a message")
        for_page = given.get("view") == "page"
        order = "created_at" if for_page else "status_timestamp"
        ids = history.page(
            self.db, query._replace(limit=limit, before=before, order=order, at=given.get("at"))
        )
        return {"messages": views.message_rows(self.db, query.fleet_id, ids, for_page)}


def list_members(asked: Asked) -> object:
    keys = ("member_id", "name", "description", "status", "registered_at", "kind")
    return {"members": [one.fields(*keys) for one in members.ever_in(asked.db, asked.fleet_id)]}


def mailbox(side: str, asked: Asked) -> object:
    if not (member := asked.member(integer(asked.request.path_params["id"]), active=False)):
        raise HTTPException(404, "Member not found")
    return asked.messages(
        history.Query(asked.fleet_id, member.member_id, limit=MOST_ROWS, sides=(side,))
    )


def timeline(asked: Asked) -> object:
    search = limits.description(asked.request.query_params.get("search", ""))
    return asked.messages(history.Query(asked.fleet_id, search=search, limit=200))


def one_message(asked: Asked) -> object:
    message_id = integer(asked.request.path_params["id"]) or 0
    for row in views.message_rows(asked.db, asked.fleet_id, [message_id], for_page=False):
        if asked.member(row["to_member_id"], active=False):
            return row
    raise HTTPException(404, "Message not found")


def send(asked: Asked) -> object:
    document = asked.document()
    sender, recipient, text = map(document.get, ("from_member_id", "to_member_id", "text"))
    if not (_is_id(sender) and (recipient == "*" or _is_id(recipient))):
        raise HTTPException(422, 'from_member_id must be an integer, and to_member_id one or "*"')
    if not (isinstance(text, str) and text.strip()):
        raise HTTPException(422, "text must be a non-empty string")
    if len(limits.utf8(text).encode()) > limits.BODY_BYTES:
        raise HTTPException(422, f"text is larger than the limit of {limits.BODY_BYTES >> 20} MiB")
    if not (source := asked.member(sender, active=True)):
        raise HTTPException(400, "from_member not in fleet")
    if recipient == "*":
        if not (sent := messages.broadcast(asked.db, source.member_id, text)):
            raise HTTPException(404, "the fleet has no other member")
    elif target := asked.member(recipient, active=True):
        sent = [messages.send(asked.db, source.member_id, target.member_id, text)]
    else:
        raise HTTPException(404, "Member not found")
    mail.verdicts(asked.db, sent)
    status = "completed" if recipient == "*" else sent[0].status_state
    return {"message_id": sent[0].message_id, "status": status}


def set_interval(asked: Asked) -> object:
    seconds: Any = asked.document().get("wake_interval_seconds")
    if not _is_id(seconds) or seconds < 0:
        raise HTTPException(422, "wake_interval_seconds must be a non-negative integer")
    if not monitors.steer(asked.db, asked.fleet_id, wake_interval_seconds=seconds):
        raise HTTPException(404, "monitor has never run for this fleet")
    return {"wake_interval_seconds": seconds}


def wake(asked: Asked) -> object:
    runtime = monitors.runtime(asked.db, asked.fleet_id)
    if not (runtime and runtime.is_live(processes.running)):
        raise HTTPException(404, "monitor is not running for this fleet")
    monitors.steer(asked.db, asked.fleet_id, wake_requested_at=(at := now()))
    return {"wake_requested_at": at}


ANSWERS: dict[str, Callable[[Asked], object]] = {
    "GET /api/fleets": lambda asked: fleets.listing(asked.db),
    "GET /api/machines": lambda _: list(map(as_data, TABLES.values())),
    "GET /api/members": list_members,
    "GET /api/members/{id}/inbox": partial(mailbox, "to_member_id"),
    "GET /api/members/{id}/sent": partial(mailbox, "from_member_id"),
    "GET /api/timeline": timeline,
    "POST /api/messages/send": send,
    "GET /api/messages/{id}": one_message,
    "GET /api/monitor": lambda asked: views.monitor(asked.db, asked.fleet_id),
    "PATCH /api/monitor": set_interval,
    "POST /api/monitor/wake": wake,
}


def routes(database: str) -> list[Route]:
    def route(line: str, answer: Callable[[Asked], object]) -> Route:
        def in_thread(request: Request, body: bytes) -> Response:
            with closing(connect(database)) as db:
                return serving.json_response(answer(Asked(db, request, body)))

        async def endpoint(request: Request) -> Response:
            body = await serving.body(request)
            return await trio.to_thread.run_sync(in_thread, request, body, abandon_on_cancel=True)

        method, path = line.split()
        return Route(path, endpoint, methods=[method])

    return [route(*item) for item in ANSWERS.items()]
