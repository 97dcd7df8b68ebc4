"""The WebSocket. Nothing is queued for a tab: it is sent what is true when it can take it.

A tab says what it shows, as {"fleet_id": 1, "member_id": 2}, or ?fleet_id=1 in the URL.
"""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import trio
from starlette.websockets import WebSocket, WebSocketDisconnect

from cafleet.actors import capture, status
from cafleet.actors.waiting import first_of, ring_of
from cafleet.errors import CafleetError
from cafleet.machines import TABLES
from cafleet.store import doorbell, history, members, private
from cafleet.store.connection import Database
from cafleet.web import views
from cafleet.web.api import integer
from cafleet.web.views import Record

LOOK_SECONDS = 1.0
BEAT_SECONDS = 4
PANE_SECONDS = 0.3
CALM_SECONDS = 0.02  # commits that come faster than this share a frame
PANE_LINES = 200
NEW_MESSAGES = 50


class Hub:
    """What all tabs share: one doorbell, and one look at each fleet."""

    def __init__(self, db: Database) -> None:
        self.db, self.rung = db, trio.Event()
        self._looks: dict[int, tuple[float, Record]] = {}

    async def listen(self) -> None:
        with doorbell.listen(self.db.real_path, doorbell.ANY_CHANGE) as bell:
            seen = None
            while True:
                with trio.move_on_after(LOOK_SECONDS):  # another tool rings no bell
                    await ring_of(bell)
                with suppress(CafleetError):
                    if seen != (seen := self.db.value("PRAGMA data_version")):
                        self.rung.set()
                        self.rung = trio.Event()

    async def look(self, fleet_id: int) -> Record:
        at, record = self._looks.get(fleet_id, (-LOOK_SECONDS, {}))
        if trio.current_time() - at >= LOOK_SECONDS / 2:
            rows = status.by_urgency(await status.of_fleet(self.db, fleet_id))
            record = {
                "members": [row.record() | {"attention": row.needs_attention} for row in rows],
                "monitor": views.monitor(self.db, fleet_id),
            }
            self._looks[fleet_id] = trio.current_time(), record
        return record

    async def attend(self, socket: WebSocket) -> None:
        await socket.accept()
        wish: object = dict(socket.query_params)
        with suppress(WebSocketDisconnect, ValueError, KeyError, TypeError):
            while isinstance(wish, dict):
                ids = (integer(str(wish.get(key))) for key in ("fleet_id", "member_id"))
                wish = await _Tab(self, socket, *ids).until_next_wish()


class _Tab:
    def __init__(
        self, hub: Hub, socket: WebSocket, fleet_id: int | None, member_id: int | None
    ) -> None:
        self.hub, self.db, self.socket = hub, hub.db, socket
        self.fleet_id, self.member_id = fleet_id or 0, member_id or 0
        self.wish: object = None

    async def until_next_wish(self) -> object:
        async def hear() -> None:
            self.wish = await self.socket.receive_json()

        feeds = [self._commits, self._beat]
        if self.fleet_id:
            feeds.append(
                partial(self._repeat, "status", partial(self.hub.look, self.fleet_id), LOOK_SECONDS)
            )
        if self.member_id:
            feeds.append(partial(self._repeat, "member", self._member, PANE_SECONDS))
        await first_of(hear, *feeds)
        return self.wish

    async def _send(self, kind: str, record: Record) -> None:
        frame = {"type": kind, "fleet_id": self.fleet_id or None} | record
        await self.socket.send_text(json.dumps(frame))

    async def _beat(self) -> None:
        """So that a page can tell a quiet fleet from a dead connection."""
        while True:
            await trio.sleep(BEAT_SECONDS)
            await self._send("alive", {})

    async def _commits(self) -> None:
        newest = None
        while True:
            rung, fresh = self.hub.rung, []
            with suppress(CafleetError):
                ids = history.page(self.db, history.Query(self.fleet_id, limit=NEW_MESSAGES))
                if new := [i for i in ids if newest is not None and i > newest]:
                    fresh = views.message_rows(self.db, self.fleet_id, new, for_page=True)
                newest = max(ids, default=0)
            await self._send("changed", {"messages": fresh})
            await trio.sleep(CALM_SECONDS)
            await rung.wait()

    async def _repeat(
        self, kind: str, read: Callable[[], Awaitable[Record]], seconds: float
    ) -> None:
        """Screens ring no bell."""
        shown = None
        while True:
            try:
                with trio.fail_after(10):
                    record = await read()
            except (CafleetError, trio.TooSlowError) as error:
                record = {"error": str(error) or "the multiplexer does not answer"}
            if shown != (shown := record):
                await self._send(kind, record)
            await trio.sleep(seconds)

    async def _member(self) -> Record:
        folder = private.of_member(self.db.real_path, self.member_id)
        trails = {name: folder.read(f"trail-{name}") or [] for name in TABLES}
        record = {"member_id": self.member_id, "trails": trails}
        try:
            if members.active(self.db, self.member_id).fleet_id != self.fleet_id:
                raise CafleetError(f"Member {self.member_id} not found")
            entry = await capture.of_member(self.db, self.member_id, PANE_LINES, ansi=True)
        except CafleetError as error:
            return record | {"error": str(error)}
        return record | {"pane": entry.content}
