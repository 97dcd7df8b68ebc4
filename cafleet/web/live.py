"""The WebSocket. Nothing is queued for a tab: it is sent what is true when it can take it.

A tab says what it shows, as {"fleet_id": 1, "member_id": 2}, or ?fleet_id=1 in the URL.
"""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import trio
from starlette.websockets import WebSocket, WebSocketDisconnect

from cafleet.errors import CafleetError
from cafleet.operations import conversation, dashboard, monitoring, panes, roster
from cafleet.operations.caller import Caller
from cafleet.system.concurrency import first_of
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

    def __init__(self, caller: Caller) -> None:
        self.caller, self.rung = caller, trio.Event()
        self._looks: dict[int, tuple[float, Record]] = {}

    async def listen(self) -> None:
        """Wake the tabs at each commit, until cancelled."""

        def wake_tabs() -> None:
            self.rung.set()
            self.rung = trio.Event()

        await monitoring.watch_commits(self.caller, wake_tabs)

    async def look(self, fleet_id: int) -> Record:
        """A fleet's status frame. Tabs that ask at about the same time share one look."""
        at, record = self._looks.get(fleet_id, (-LOOK_SECONDS, {}))
        if trio.current_time() - at >= LOOK_SECONDS / 2:
            rows = monitoring.by_urgency(await monitoring.fleet_status(self.caller, fleet_id))
            record = {
                "members": [row.record() | {"attention": row.needs_attention} for row in rows],
                "monitor": views.monitor(self.caller, fleet_id),
            }
            self._looks[fleet_id] = trio.current_time(), record
        return record

    async def attend(self, socket: WebSocket) -> None:
        """Serve one tab, and follow it when it changes what it shows."""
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
        self.hub, self.caller, self.socket = hub, hub.caller, socket
        self.fleet_id, self.member_id = fleet_id or 0, member_id or 0
        self.wish: object = None

    async def until_next_wish(self) -> object:
        """Feed the tab until it says what it shows next, and return that."""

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
        """Send a frame now and then, by which a page tells a quiet fleet from a dead link."""
        while True:
            await trio.sleep(BEAT_SECONDS)
            await self._send("alive", {})

    async def _commits(self) -> None:
        newest = None
        while True:
            rung, fresh = self.hub.rung, []
            with suppress(CafleetError):
                ids = conversation.page(
                    self.caller, conversation.Query(fleet_id=self.fleet_id, limit=NEW_MESSAGES)
                )
                if new := [i for i in ids if newest is not None and i > newest]:
                    fresh = views.message_rows(self.caller, self.fleet_id, new, for_page=True)
                newest = max(ids, default=0)
            await self._send("changed", {"messages": fresh})
            await trio.sleep(CALM_SECONDS)
            await rung.wait()

    async def _repeat(
        self, kind: str, read: Callable[[], Awaitable[Record]], seconds: float
    ) -> None:
        """Poll `read` every `seconds`, and send the result when it changes."""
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
        record: Record = {"member_id": self.member_id, "trails": {}}
        try:
            if not roster.find_in_fleet(self.caller, self.fleet_id, self.member_id):
                raise CafleetError(f"Member {self.member_id} not found")
            record["trails"] = dashboard.trails(self.caller, self.member_id)
            entry = await panes.capture_member(self.caller, self.member_id, PANE_LINES, ansi=True)
        except CafleetError as error:
            return record | {"error": str(error)}
        return record | {"pane": entry.content}
