"""The JSON routes. Each has a thread and a connection of its own, so none waits for another."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property, partial
from typing import Any

import trio
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from cafleet import limits
from cafleet.errors import CafleetError
from cafleet.operations import conversation, dashboard, diagrams, mail, monitoring, roster
from cafleet.operations.caller import Caller
from cafleet.operations.conversation import Query
from cafleet.operations.names import MemberRef
from cafleet.store.records import Member, MessageState
from cafleet.system import serving
from cafleet.web import views

INTEGER = r"-?[0-9]{1,19}"
LARGEST = 2**63 - 1
MOST_ROWS = 1000


def _is_id(value: object) -> bool:
    return type(value) is int and abs(value) <= LARGEST


def integer(text: str) -> int | None:
    """The id that a text spells, if it spells one."""
    return int(text) if re.fullmatch(INTEGER, text) and _is_id(int(text)) else None


@contextmanager
def _refusing(status: int, detail: str) -> Iterator[None]:
    """Answer so if an operation does not find what it was given. Other errors keep their own."""
    try:
        yield
    except CafleetError as error:
        if type(error) is not CafleetError:
            raise
        raise HTTPException(status, detail) from error


class Asked:
    """A request's parts. Each is checked at its first use, which gives the errors their order."""

    def __init__(self, caller: Caller, request: Request, body: bytes) -> None:
        self.caller, self.request, self.body = caller, request, body

    def header(self) -> int:
        """The fleet's id as the request gives it."""
        if not (text := self.request.headers.get("x-fleet-id")):
            raise HTTPException(400, "X-Fleet-Id header required")
        if (fleet_id := integer(text)) is None:
            raise HTTPException(400, "X-Fleet-Id must be an integer")
        return fleet_id

    @cached_property
    def fleet_id(self) -> int:
        """The id of a fleet that exists."""
        with _refusing(404, "Fleet not found"):
            return roster.show_fleet(self.caller, self.header()).fleet_id

    def document(self) -> dict[str, Any]:
        """The body's JSON object."""
        self.header()
        try:
            document = json.loads(self.body)
        except (ValueError, RecursionError) as error:
            raise HTTPException(422, f"invalid JSON body: {error}") from error
        return document if isinstance(document, dict) else {}

    def member(self, ref: MemberRef, missing: tuple[int, str], *, active: bool) -> Member:
        """A member of the fleet, or the status and detail of `missing`."""
        fleet_id = self.fleet_id
        with _refusing(*missing):
            found = roster.find_in_fleet(self.caller, fleet_id, ref)
        if not found or (active and not found.is_active):
            raise HTTPException(*missing)
        return found

    def messages(self, query: Query) -> object:
        """The page of messages that the query string asks for."""
        given = self.request.query_params
        limits_given = given.getlist("limit") or [str(query.limit)]
        limit = integer(limits_given[0]) or 0
        if len(limits_given) > 1 or not 1 <= limit <= MOST_ROWS:
            raise HTTPException(422, f"limit must be an integer between 1 and {MOST_ROWS}")
        before = integer(given.get("before", ""))
        if "before" in given and not conversation.entries(
            self.caller, query.fleet_id, [before or 0], 1
        ):
            raise HTTPException(422, "before must be the id of a message")
        for_page = given.get("view") == "page"
        order = "created_at" if for_page else "status_timestamp"
        query = query._replace(limit=limit, before=before, order=order, at=given.get("at"))
        ids = conversation.page(self.caller, query)
        return {"messages": views.message_rows(self.caller, query.fleet_id, ids, for_page)}


NO_MEMBER = 404, "Member not found"


def _list_members(asked: Asked) -> object:
    keys = ("member_id", "name", "description", "status", "registered_at", "kind")
    found = roster.list_correspondents(asked.caller, asked.fleet_id)
    return {"members": [member.fields(*keys) for member in found]}


def _mailbox(side: str, asked: Asked) -> object:
    given = asked.request.path_params["id"]
    member_id = asked.member(integer(given) or given, NO_MEMBER, active=False).member_id
    query = Query(fleet_id=asked.fleet_id, member_id=member_id, limit=MOST_ROWS, sides=(side,))
    return asked.messages(query)


def _timeline(asked: Asked) -> object:
    search = limits.description(asked.request.query_params.get("search", ""))
    return asked.messages(Query(fleet_id=asked.fleet_id, search=search, limit=200))


def _one_message(asked: Asked) -> object:
    message_id = integer(asked.request.path_params["id"]) or 0
    if not (rows := views.message_rows(asked.caller, asked.fleet_id, [message_id], for_page=False)):
        raise HTTPException(404, "Message not found")
    return rows[0]


def _send(asked: Asked) -> object:
    document = asked.document()
    sender: Any = document.get("from_member_id")
    recipient: Any = document.get("to_member_id")
    if not all(_is_id(ref) or isinstance(ref, str) for ref in (sender, recipient)):
        raise HTTPException(
            422, 'from_member_id must be an id or a name, and to_member_id one or "*"'
        )
    if not (isinstance(text := document.get("text"), str) and text.strip()):
        raise HTTPException(422, "text must be a non-empty string")
    limits.body(text)
    from_id = asked.member(sender, (400, "from_member not in fleet"), active=True).member_id
    if recipient == "*":
        sent = mail.broadcast(asked.caller, from_id, text)
    else:
        to_id = asked.member(recipient, NO_MEMBER, active=True).member_id
        sent = [mail.send(asked.caller, from_id, to_id, text)]
    if not (sent and (first := sent[0].message)):
        raise HTTPException(404, "the fleet has no other member")
    status = MessageState.READ if recipient == "*" else first.status_state
    return {"message_id": first.message_id, "status": status}


def _set_interval(asked: Asked) -> object:
    seconds: Any = asked.document().get("wake_interval_seconds")
    if not _is_id(seconds) or seconds < 0:
        raise HTTPException(422, "wake_interval_seconds must be a non-negative integer")
    if not monitoring.set_wake_interval(asked.caller, asked.fleet_id, seconds):
        raise HTTPException(404, "monitor has never run for this fleet")
    return {"wake_interval_seconds": seconds}


def _wake(asked: Asked) -> object:
    if not (at := monitoring.request_wake(asked.caller, asked.fleet_id)):
        raise HTTPException(404, "monitor is not running for this fleet")
    return {"wake_requested_at": at}


ANSWERS: dict[str, Callable[[Asked], object]] = {
    "GET /api/fleets": lambda asked: [row._asdict() for row in roster.list_fleets(asked.caller)],
    "GET /api/machines": lambda _: list(map(diagrams.as_data, diagrams.TABLES.values())),
    "GET /api/members": _list_members,
    "GET /api/members/{id}/inbox": partial(_mailbox, "to_member_id"),
    "GET /api/members/{id}/sent": partial(_mailbox, "from_member_id"),
    "GET /api/timeline": _timeline,
    "POST /api/messages/send": _send,
    "GET /api/messages/{id}": _one_message,
    "GET /api/monitor": lambda asked: views.monitor(asked.caller, asked.fleet_id),
    "PATCH /api/monitor": _set_interval,
    "POST /api/monitor/wake": _wake,
}


def routes(owner: Caller) -> list[Route]:
    """The routes of a dashboard that `owner` has started."""

    def route(line: str, answer: Callable[[Asked], object]) -> Route:
        def in_thread(request: Request, body: bytes) -> Response:
            with closing((visitor := dashboard.visitor(owner)).db):
                return serving.json_response(answer(Asked(visitor, request, body)))

        async def endpoint(request: Request) -> Response:
            body = await serving.body(request)
            return await trio.to_thread.run_sync(in_thread, request, body, abandon_on_cancel=True)

        method, path = line.split()
        return Route(path, endpoint, methods=[method])

    return [route(*item) for item in ANSWERS.items()]
