"""The status table: printed once, or kept live on a terminal."""

import os
import signal
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import asyncclick as click

from cafleet.actors.status import Status, by_urgency
from cafleet.cli.common import table
from cafleet.cli.program import write
from cafleet.text import one_line

COLOURS = {"working": "green", "starting": "cyan", "idle": "reset", "unknown": "yellow"}


def plain(statuses: list[Status]) -> str:
    def cells(status: Status) -> tuple[object, ...]:
        held = f"; held: {one_line(status.held)}" if status.held else ""
        branch = f"; {status.worktree}" if status.worktree else ""
        who = status.member_id, one_line(status.name), status.kind
        return *who, status.state, status.unacked, status.detail + held + branch

    return table(("ID", "NAME", "KIND", "STATE", "UNREAD", "DETAIL"), list(map(cells, statuses)))


class Board:
    def __init__(self, fleet_id: int) -> None:
        self.fleet_id = fleet_id
        self.statuses: list[Status] = []
        self.notes: deque[str] = deque(maxlen=5)

    def show(self, statuses: list[Status]) -> None:
        self.statuses = by_urgency(statuses)
        self.draw()

    def note(self, text: str) -> None:
        self.notes.append(one_line(text))
        self.draw()

    def draw(self) -> None:
        header, *lines = plain(self.statuses).split("\n")
        waiting = sum(status.needs_attention for status in self.statuses)
        verdict = f"{waiting} to attend to" if waiting else "all is well"
        rows = [click.style(f"Fleet {self.fleet_id}: {verdict}", bold=True), header]
        for status, line in zip(self.statuses, lines, strict=True):
            colour = "red" if status.needs_attention else COLOURS[status.state]
            rows.append(click.style(line, fg=colour))
        rows += ["", *(click.style(note, dim=True) for note in self.notes)]
        shown = rows[: os.get_terminal_size().lines or None]
        write("\x1b[H" + "\r\n".join(f"\x1b[2K{row}" for row in shown) + "\x1b[J")


@contextmanager
def live(fleet_id: int, wanted: bool = True) -> Iterator[Board | None]:
    """A board that has the terminal to itself. None where output is not a terminal."""
    if not (wanted and os.isatty(1)):
        yield None
        return
    board = Board(fleet_id)
    write("\x1b[?1049h\x1b[?25l\x1b[?7l")  # its own screen, no cursor, no wrapping
    signal.signal(signal.SIGWINCH, lambda *_: board.draw())
    try:
        yield board
    finally:
        signal.signal(signal.SIGWINCH, signal.SIG_DFL)
        with suppress(OSError):
            write("\x1b[?7h\x1b[?25h\x1b[?1049l")
