"""A scripted stand-in for a coding agent: a real terminal program with no model behind it.

It draws the composer of the agent that it stands in for, so the real screen rules read it.
"""

import codecs
import os
import re
import select
import shlex
import signal
import sys
import textwrap
import tty
from pathlib import Path

from cafleet import settings
from cafleet.screen import columns

PASTE_START, PASTE_END = "\x1b[200~", "\x1b[201~"


class StandIn:
    """A composer and a transcript. A subclass gives the script."""

    def __init__(self, agent: str, arguments: list[str]) -> None:
        self.agent = agent
        self.prompt = arguments[-1].removeprefix("--prompt=") if arguments else ""
        self.transcript = [f"Scripted stand-in for {agent}. No model is running.", ""]
        self.composer = ""
        self.working = False

    def submitted(self, text: str) -> None:
        """The script: what to do about the spawn prompt, and each line after it."""

    def signalled(self) -> None:
        """A signal has come, such as the one for a resized pane."""

    def pasted(self, text: str) -> None:
        """Take a bracketed paste."""
        self.composer += text

    def pressed(self, key: str) -> None:
        """Take a key."""
        if key == "\r" and self.composer.strip():
            text, self.composer = self.composer.strip(), ""
            self.transcript += [f"> {text}", ""]
            self.draw()
            self.submitted(text)
        elif key in ("\x03", "\x15"):
            self.composer = ""
        elif key == "\x7f":
            self.composer = self.composer[:-1]
        elif key.isprintable():
            self.composer += key

    def frame(self, width: int) -> tuple[list[str], list[str], list[str]]:
        """The rows above the typed text, the typed text, and the rows below it."""
        room = width - 6
        typed = [self.composer[i : i + room] for i in range(0, len(self.composer) or 1, room)]
        footer = "  esc to interrupt" if self.working else "  scripted stand-in"
        if self.agent == "opencode":
            footer = footer.replace("esc to", "esc")
            below = ["  ┃", "  ┃  Stand-in", "  ╹" + "▀" * (width - 4), footer]
            return ["", "  ┃"], [f"  ┃  {row}" for row in typed], below
        glyph = "❯" if self.agent == "claude" else "›"
        rows = [f"{' ' if i else glyph} {row}" for i, row in enumerate(typed)]
        return ["─" * width], rows, ["─" * width, footer]

    def screen(self, width: int, height: int) -> tuple[list[str], tuple[int, int]]:
        """All rows, and the cursor's column and row."""
        above, typed, below = self.frame(width)
        recent = self.transcript[-height:]
        past = [row for line in recent for row in textwrap.wrap(line[:2000], width - 1) or [""]]
        rows = ([""] * height + past + above + typed + below)[-height:]
        return rows, (columns(typed[-1]), height - len(below) - 1)

    def draw(self) -> None:
        """Paint the whole screen."""
        rows, (column, row) = self.screen(*os.get_terminal_size())
        cursor = f"\x1b[{row + 1};{column + 1}H"
        self.write("\x1b[H" + "\r\n".join(f"\x1b[2K{text}" for text in rows) + cursor)

    def write(self, text: str) -> None:
        """Write to the terminal."""
        sys.stdout.buffer.write(text.encode(errors="replace"))
        sys.stdout.buffer.flush()

    def read(self) -> bytes:
        """Read from the terminal."""
        return os.read(0, 1 << 16)

    def run(self) -> None:
        """Take the terminal, and act on input until it closes."""
        wakeup, alarm = os.pipe()
        os.set_blocking(alarm, False)
        signal.set_wakeup_fd(alarm)
        for number in (signal.SIGWINCH, signal.SIGUSR1):
            signal.signal(number, lambda *_: None)
        tty.setraw(0)
        self.write("\x1b[?1049h\x1b[?2004h")
        self.signalled()
        self.draw()
        if self.prompt:
            self.submitted(self.prompt)
        decoder, pending = codecs.getincrementaldecoder("utf-8")("replace"), ""
        while True:
            self.draw()
            if wakeup in select.select([0, wakeup], [], [])[0]:
                os.read(wakeup, 256)
                self.signalled()
            elif data := self.read():
                pending = self.take(pending + decoder.decode(data))
            else:
                return

    def take(self, pending: str) -> str:
        """Act on all complete input, and return the rest of a paste that is still arriving."""
        while pending:
            if pending.startswith(PASTE_START):
                text, ended, rest = pending.removeprefix(PASTE_START).partition(PASTE_END)
                if not ended:
                    break
                self.pasted(text)
            else:
                key = re.match(r"\x1b\[[0-?]*[@-~]|.", pending, re.S)
                assert key
                self.pressed(key[0])
                rest = pending[key.end() :]
            pending = rest
        return pending


def install(folder: Path, agent: str, *program: str) -> None:
    """Put a stand-in where PATH will find it under an agent's name."""
    folder.mkdir(parents=True, exist_ok=True)
    command = shlex.join(program or settings.python_module("cafleet.demo.cast"))
    (folder / agent).write_text(f'#!/bin/sh\nexec {command} {agent} "$@"\n')
    (folder / agent).chmod(0o755)
