"""The status table: printed once, or kept live on a terminal."""

import os
import signal
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import asyncclick as click
import trio

from cafleet.activity import Activity
from cafleet.cli.common import table
from cafleet.operations.monitoring import Status, by_urgency
from cafleet.system import output
from cafleet.system.concurrency import bare_errors
from cafleet.text import one_line

COLOURS = {
    Activity.WORKING: "green",
    Activity.STARTING: "cyan",
    Activity.IDLE: "reset",
    Activity.UNKNOWN: "yellow",
}


def plain(statuses: list[Status]) -> str:
    """The table as text."""

    def cells(status: Status) -> tuple[object, ...]:
        held = f"; held: {one_line(status.held)}" if status.held else ""
        branch = f"; {status.worktree}" if status.worktree else ""
        who = status.member_id, one_line(status.name), status.kind
        return *who, status.state, status.unacked, status.detail + held + branch

    return table(("ID", "NAME", "KIND", "STATE", "UNREAD", "DETAIL"), list(map(cells, statuses)))


class Board:
    """The table in colour, with the latest notes under it."""

    def __init__(self, fleet_id: int) -> None:
        self.fleet_id = fleet_id
        self.statuses: list[Status] = []
        self.notes: deque[str] = deque(maxlen=5)

    async def show(self, statuses: list[Status]) -> None:
        """Show new rows."""
        self.statuses = by_urgency(statuses)
        await self.draw()

    async def note(self, text: str) -> None:
        """Show one more note."""
        self.notes.append(one_line(text))
        await self.draw()

    async def draw(self) -> None:
        """Paint the whole screen."""
        header, *lines = plain(self.statuses).split("\n")
        waiting = sum(status.needs_attention for status in self.statuses)
        verdict = f"{waiting} to attend to" if waiting else "all is well"
        rows = [click.style(f"Fleet {self.fleet_id}: {verdict}", bold=True), header]
        for status, line in zip(self.statuses, lines, strict=True):
            colour = "red" if status.needs_attention else COLOURS[status.state]
            rows.append(click.style(line, fg=colour))
        rows += ["", *(click.style(note, dim=True) for note in self.notes)]
        shown = rows[: os.get_terminal_size().lines or None]
        await output.write("\x1b[H" + "\r\n".join(f"\x1b[2K{row}" for row in shown) + "\x1b[J")


@asynccontextmanager
async def live(fleet_id: int, wanted: bool = True) -> AsyncIterator[Board | None]:
    """A board that has the terminal to itself. None where output is not a terminal."""
    if not (wanted and os.isatty(1)):
        yield None
        return
    board = Board(fleet_id)

    async def redraw_when_resized() -> None:
        with trio.open_signal_receiver(signal.SIGWINCH) as resizes:
            async for _ in resizes:
                with suppress(OSError):
                    await board.draw()

    try:
        await output.write("\x1b[?1049h\x1b[?25l\x1b[?7l")  # its own screen, no cursor, no wrapping
        with bare_errors():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(redraw_when_resized)
                yield board
                nursery.cancel_scope.cancel()
    finally:
        with suppress(OSError), trio.move_on_after(1, shield=True):
            await output.write("\x1b[?7h\x1b[?25h\x1b[?1049l")
