"""herdr, through its socket: one JSON request and one reply per connection.

herdr has no conditional commands, so whatever changes a pane checks its identity in the request
before. It tells no cursor position either.
"""

import json
import os
import re
import shlex
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import psutil
import trio

from cafleet import settings
from cafleet.errors import MultiplexerError
from cafleet.panes.base import (
    MIN_HEIGHT,
    MIN_WIDTH,
    UNNAMED_SERVER,
    Key,
    Location,
    Multiplexer,
    Survey,
    View,
)
from cafleet.screen import Screen
from cafleet.system.backoff import Backoff
from cafleet.system.concurrency import bare_errors
from cafleet.system.identity import Pane

Record = dict[str, Any]

KEYS: dict[Key, str] = {"Enter": "enter", "Escape": "esc", "C-c": "ctrl+c", "!": "!"}
# A new pane runs the user's shell, whichever that is. The argv waits in a variable, so the typed
# line never varies. An rc file that asks for a key gets one of the spaces.
ARGV_VARIABLE = "CAFLEET_PANE_ARGV"
LAUNCH_LINE = f"        exec /bin/sh -c 'eval \"${ARGV_VARIABLE}\"'\n"
LAUNCH_SECONDS = 15
REPLY_SECONDS = 5
PANES_AT_ONCE = 16  # well within a socket's backlog
MAX_READ_ROWS = 1000
FRAME_WIDTH, FRAME_HEIGHT = 3, 2  # allowed for a pane's border and scrollbar
MAX_ABREAST = 10  # herdr keeps a split's ratio between 0.1 and 0.9
FOOT_ROWS = 3


class _NoServerError(MultiplexerError):
    pass


class _NoPaneError(MultiplexerError):
    pass


class _Reply(dict[str, Any]):
    def __missing__(self, key: str) -> Any:
        raise MultiplexerError(f"herdr reply missing '{key}' field")


class Herdr(Multiplexer):
    """A herdr server."""

    name = "herdr"
    presence_variable = "HERDR_ENV"
    pane_variables = ("HERDR_SOCKET_PATH", "HERDR_SESSION", "HERDR_PANE_ID")

    @classmethod
    def socket_from_environment(cls) -> str:
        if path := os.environ.get("HERDR_SOCKET_PATH"):
            return path
        session = os.environ.get("HERDR_SESSION")
        folder = f"sessions/{session}" if session else ""
        return os.path.join(settings.home(), ".config/herdr", folder, "herdr.sock")

    @classmethod
    def own_pane_id(cls) -> str:
        # Asking herdr instead would name whichever pane has the focus.
        if not (pane_id := os.environ.get("HERDR_PANE_ID")):
            raise MultiplexerError("HERDR_PANE_ID is not set; not running inside a herdr pane")
        return pane_id

    async def call(self, method: str, **params: object) -> Any:
        """Make one request, and return its result."""
        request = json.dumps({"id": "cafleet", "method": method, "params": params})
        failed = f"herdr command failed: {method}"
        try:
            with trio.fail_after(REPLY_SECONDS):
                line = await self._exchange(request)
        except trio.TooSlowError:
            late = f"herdr command timed out after {REPLY_SECONDS}s: {method}"
            raise MultiplexerError(late) from None
        except (FileNotFoundError, ConnectionRefusedError):
            raise _NoServerError(f"{failed}: no server is running at {self.socket}") from None
        except (OSError, trio.BrokenResourceError) as error:
            # A sandbox that denies the socket says nothing about the server.
            raise MultiplexerError(f"{failed}: {error}") from error
        try:
            reply = json.loads(line, object_pairs_hook=_without_nulls)
        except ValueError:
            reply = None
        if not isinstance(reply, _Reply):
            raise MultiplexerError(f"herdr returned non-JSON output: {line[:200]!r}")
        if refusal := reply.get("error"):
            kind = _NoPaneError if refusal["code"] == "pane_not_found" else MultiplexerError
            raise kind(f"{failed}: {refusal['message']} ({refusal['code']})")
        return reply["result"]

    async def _exchange(self, request: str) -> str:
        received = bytearray()
        async with await trio.open_unix_socket(self.socket) as stream:
            await stream.send_all(request.encode() + b"\n")
            while not received.endswith(b"\n"):
                if not (chunk := await stream.receive_some()):
                    raise ConnectionResetError("the server hung up before it had answered")
                received += chunk
        return received.decode(errors="replace")

    async def look(self, pane_ids: Sequence[str], history: int = 0) -> Survey:
        views: dict[str, View] = {}

        async def read(pane_id: str) -> None:
            with suppress(_NoPaneError):
                views[pane_id] = await self._view(pane_id, history)

        try:
            await (_for_each(read, pane_ids) if pane_ids else self.call("ping"))
        except _NoServerError:
            return Survey(None, {})
        return Survey(UNNAMED_SERVER, views)

    async def _processes(self, pane_id: str) -> Any:
        return (await self.call("pane.process_info", pane_id=pane_id))["process_info"]

    def _location(self, pane_id: str, facts: Record, running: Record) -> Location:
        # A pane that was moved has a new id, but still answers to the one that we know.
        pane = Pane(
            backend=self.name,
            socket=self.socket,
            server=facts["terminal_id"],
            id=pane_id,
            pid=running["shell_pid"],
        )
        return Location(session=facts["workspace_id"], window=facts["tab_id"], pane=pane)

    async def _view(self, pane_id: str, history: int) -> View:
        facts = (await self.call("pane.get", pane_id=pane_id))["pane"]
        running = await self._processes(pane_id)
        layout = (await self.call("pane.layout", pane_id=pane_id))["layout"]
        rects = {pane["pane_id"]: pane["rect"] for pane in layout["panes"]}
        rect, scroll = rects.get(facts["pane_id"], layout["area"]), facts.get("scroll", {})
        height = scroll.get("viewport_rows", rect["height"] - FRAME_HEIGHT)
        # Reading `recent` rows can scroll a full-screen agent's display.
        extent: Record = {"source": "visible"}
        if history:
            extent = {"source": "recent", "lines": min(height + history, MAX_READ_ROWS)}
        read = await self.call(
            "pane.read", pane_id=pane_id, format="ansi", strip_ansi=False, **extent
        )
        ansi = read["read"]["text"].replace("\r\n", "\n")
        screen = Screen(ansi, rect["width"] - FRAME_WIDTH, height, facts.get("terminal_title", ""))
        obstacle = "the pane is scrolled back" if scroll.get("offset_from_bottom") else None
        location = self._location(pane_id, facts, running)
        return View(
            location=location,
            screen=screen,
            foreground=_foreground(running),
            tty=_tty(running),
            dead=False,
            obstacle=obstacle,
        )

    async def _is_same(self, pane: Pane) -> bool:
        with suppress(_NoPaneError):
            facts = (await self.call("pane.get", pane_id=pane.id))["pane"]
            return bool(facts["terminal_id"] == pane.server)
        return False

    async def open(self, near: Location, group: str, argv: Sequence[str]) -> Location:
        if not (room := await self._make_room(near, group)):
            return await self.open_apart(near, group, argv)
        where = {"target_pane_id": room[0], "direction": room[1]}
        return await self._opened("pane.split", "pane", argv, **where)

    async def open_apart(self, near: Location | None, title: str, argv: Sequence[str]) -> Location:
        if not near:
            raise MultiplexerError("run this inside a herdr pane")
        where = {"workspace_id": near.session, "label": title}
        return await self._opened("tab.create", "root_pane", argv, **where)

    async def open_over(self, old: Location, argv: Sequence[str]) -> Location:
        where = {"target_pane_id": old.pane.id, "direction": "down"}
        return await self._opened("pane.split", "pane", argv, **where)

    async def _opened(self, method: str, key: str, argv: Sequence[str], **where: str) -> Location:
        script = f"unset {ARGV_VARIABLE}; exec {shlex.join(argv)}"
        facts = (await self.call(method, env={ARGV_VARIABLE: script}, focus=False, **where))[key]
        try:
            return self._location(facts["pane_id"], facts, await self._processes(facts["pane_id"]))
        except MultiplexerError:
            with suppress(MultiplexerError):
                await self.call("pane.close", pane_id=facts["pane_id"])
            raise

    async def _make_room(self, near: Location, group: str) -> tuple[str, str] | None:
        """The pane to split and which way, with its tab's dividers already where they belong."""
        tabs = (await self.call("tab.list", workspace_id=near.session))["tabs"]
        spilled = [tab["tab_id"] for tab in tabs if tab["label"] == group]
        for tab in dict.fromkeys([near.window, *spilled]):
            if not (root := await self._tree(tab)):
                continue
            panes = list(_leaves(root))
            area = (await self.call("pane.layout", pane_id=panes[0]))["layout"]["area"]
            if tab in spilled:
                splits = [(pane, way) for pane in panes for way in ("down", "right")]
            else:  # the caller keeps its column, and members stack beside it
                splits = [(pane, "down") for pane in panes if pane != near.pane.id]
                splits = splits if len(panes) > 1 else [(panes[0], "right")]
            plans = {split: _with_split(root, *split) for split in reversed(splits)}
            comfort = {split: _comfort(plan, area) for split, plan in plans.items()}
            best = max(comfort, key=comfort.__getitem__)
            if comfort[best] >= 1:
                await self._even_out(tab, plans[best])
                return best
        return None

    async def _tree(self, tab: str) -> Record | None:
        """A tab's splits. None while a person has zoomed in on one of its panes."""
        layout = (await self.call("layout.export", tab_id=tab))["layout"]
        return None if layout["zoomed"] else layout["root"]

    async def _even_out(self, tab: str, node: Record, path: tuple[bool, ...] = ()) -> None:
        if node["type"] == "split":
            ratio = _abreast(node["first"], node["direction"]) / _abreast(node, node["direction"])
            if abs(ratio - node["ratio"]) > 0.001:
                await self.call("layout.set_split_ratio", tab_id=tab, path=path, ratio=ratio)
            await self._even_out(tab, node["first"], (*path, False))
            await self._even_out(tab, node["second"], (*path, True))

    async def launch(self, pane: Pane, argv: Sequence[str]) -> None:
        # Typed once only: after a slow start, a second copy would be the agent's first input.
        await self._change(pane, "pane.send_text", text=LAUNCH_LINE)
        pauses = Backoff(0.005, 0.1)
        with trio.move_on_after(LAUNCH_SECONDS):
            while not _has_become(await self._processes(pane.id), pane.pid, argv):
                await trio.sleep(pauses.next())
            return
        raise MultiplexerError(
            f"the shell in pane {pane.id} did not run the launch line within {LAUNCH_SECONDS}s;"
            " check that its start-up files do not wait for input"
        )

    async def _change(self, pane: Pane, method: str, **params: object) -> None:
        if await self._is_same(pane):
            await self.call(method, pane_id=pane.id, **params)

    async def paste(self, pane: Pane, text: str) -> None:
        await self._change(pane, "pane.send_input", text=text)

    async def press(self, view: View, key: Key) -> bool:
        pane = view.location.pane
        now = (await self.look([pane.id])).views.get(pane.id)
        if not now or now.location.pane != pane:
            return False
        if key == "Enter" and (now.obstacle or _foot(now.screen) != _foot(view.screen)):
            return False
        await self.call("pane.send_keys", pane_id=pane.id, keys=[KEYS[key]])
        return True

    async def announce(self, view: View, text: str) -> None:
        await self.call("notification.show", title=text, sound="request")

    async def show(self, location: Location) -> None:
        await self.call("tab.focus", tab_id=location.window)

    async def close(self, pane: Pane) -> None:
        with suppress(_NoPaneError, _NoServerError):
            await self._change(pane, "pane.close")

    async def tidy(self, closed: Location) -> None:
        tabs = {pane["tab_id"] for pane in (await self.call("pane.list"))["panes"]}
        if closed.window in tabs and (root := await self._tree(closed.window)):
            await self._even_out(closed.window, root)


def _without_nulls(fields: list[tuple[str, Any]]) -> _Reply:
    """herdr may leave an optional field out or make it null."""
    return _Reply((key, value) for key, value in fields if value is not None)


async def _for_each(job: Callable[[str], Awaitable[None]], pane_ids: Sequence[str]) -> None:
    """Do a job for each pane, several at once."""
    pending = iter(pane_ids)

    async def work() -> None:
        for pane_id in pending:
            await job(pane_id)

    with bare_errors():
        async with trio.open_nursery() as nursery:
            for _ in pane_ids[:PANES_AT_ONCE]:
                nursery.start_soon(work)


def _foreground(running: Record) -> str:
    group = {process["pid"]: process for process in running.get("foreground_processes", [])}
    leader = group.get(running.get("foreground_process_group_id"), next(iter(group.values()), None))
    # Where herdr cannot tell, assume a shell, so that the process table has to prove otherwise.
    return str(os.path.basename((leader.get("argv") or [leader["name"]])[0])) if leader else "sh"


def _tty(running: Record) -> str | None:
    with suppress(psutil.Error):
        return running.get("tty") or psutil.Process(running["shell_pid"]).terminal()
    return None


def _has_become(running: Record, pid: int, argv: Sequence[str]) -> bool:
    # Python on macOS starts itself again under another path, so argv[0] is no evidence.
    return any(
        process["pid"] == pid and process.get("argv", [])[1:] == list(argv[1:])
        for process in running.get("foreground_processes", [])
    )


def _foot(screen: Screen) -> list[str]:
    """The words of the last rows. A dialog replaces them; spinners and timers do not."""
    return [re.sub("[^A-Za-z]", "", row) for row in screen.rows if row][-FOOT_ROWS:]


def _leaves(node: Record) -> Iterator[str]:
    if node["type"] == "split":
        yield from _leaves(node["first"])
        yield from _leaves(node["second"])
    else:
        yield node["pane_id"]


def _with_split(node: Record, pane_id: str, direction: str) -> Record:
    if node["type"] == "split":
        halves = {half: _with_split(node[half], pane_id, direction) for half in ("first", "second")}
        return node | halves
    if node["pane_id"] != pane_id:
        return node
    return {"type": "split", "direction": direction, "ratio": 0.5, "first": node, "second": node}


def _abreast(node: Record, direction: str) -> int:
    """How many panes share the node's width (right) or its height (down)."""
    if node["type"] != "split":
        return 1
    counts = [_abreast(node[half], direction) for half in ("first", "second")]
    return sum(counts) if node["direction"] == direction else max(counts)


def _comfort(root: Record, area: Record) -> float:
    """The smallest pane's size once evened out, where 1 is the least that an agent needs."""
    across, down = _abreast(root, "right"), _abreast(root, "down")
    if max(across, down) > MAX_ABREAST:
        return 0
    width, height = area["width"] // across - FRAME_WIDTH, area["height"] // down - FRAME_HEIGHT
    return float(min(width / MIN_WIDTH, height / MIN_HEIGHT))
