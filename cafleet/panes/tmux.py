"""tmux, through its command-line client.

tmux parses its own argv, so users' text only ever travels on stdin, into a buffer. Whatever
changes a pane is wrapped in a test of its identity, which the server runs in the same step.
"""

import os
import re
import shutil
from collections.abc import Sequence
from itertools import groupby
from math import ceil, sqrt

from cafleet.errors import MultiplexerError
from cafleet.panes.base import MIN_HEIGHT, MIN_WIDTH, Key, Location, Multiplexer, Survey, View
from cafleet.screen import Screen
from cafleet.system import commands
from cafleet.system.identity import Pane

SERVER = "#{pid}-#{start_time}"
LOCATION = f"{SERVER}\t#{{pane_id}}\t#{{pane_pid}}\t#{{window_id}}\t#{{session_name}}"
START = ("-d", "-P", "-F", LOCATION, "--")
OBSTACLES = {
    "pane_in_mode": "the pane is in copy mode",
    "pane_input_off": "the pane's input is switched off",
    "pane_synchronized": "the window's panes are synchronised",
}
FIELDS = (
    *("pane_width", "pane_height", "cursor_x", "cursor_y", "cursor_flag", "pane_dead"),
    *(*OBSTACLES, "pane_tty", "pane_current_command", "pane_title"),
)
GROUP_OPTION = "@cafleet_group"  # marks a window that members spilled into
MAIN_PANE_WIDTH = 80  # tmux's default for the main-vertical layout
DETACHED_SIZE = 200, 64
PANES_PER_CALL = 35  # a command may be 16 KB long
NO_SERVER = r"no server running|\(No such file or directory\)|server exited|no current target"


class Tmux(Multiplexer):
    """A tmux server. With no socket, the user's default one."""

    name = "tmux"
    presence_variable = "TMUX"
    pane_variables = ("TMUX", "TMUX_PANE")

    @classmethod
    def socket_from_environment(cls) -> str:
        return os.environ["TMUX"].rsplit(",", 2)[0]

    @classmethod
    def own_pane_id(cls) -> str:
        if not (pane_id := os.environ.get("TMUX_PANE")):
            raise MultiplexerError("TMUX_PANE is not set; not running inside a tmux pane")
        return pane_id

    async def run(self, *arguments: str, stdin: str | None = None) -> str:
        """Run tmux commands, and return what they print."""
        if not (binary := shutil.which("tmux")):
            raise MultiplexerError("tmux binary not found on PATH")
        argv = [binary, "-u", *(["-S", self.socket] if self.socket else []), *arguments]
        done = await commands.run(argv, stdin=(stdin or "").encode())
        if done.returncode:
            stderr = done.stderr.decode(errors="replace").strip()
            first = " ".join(arguments).partition(" ; ")[0]
            raise MultiplexerError(f"tmux command failed: tmux {first}\nstderr: {stderr}")
        return done.stdout.decode(errors="replace")

    async def look(self, pane_ids: Sequence[str], history: int = 0) -> Survey:
        mark = os.urandom(4).hex()  # nothing on a screen can forge it
        header = "\t".join([mark + LOCATION, *(f"#{{{field}}}" for field in FIELDS)])
        scrollback = f"-S -{history} " if history else ""
        known = [pane_id for pane_id in pane_ids if re.fullmatch(r"%\d+", pane_id)]
        views: dict[str, View] = {}
        for start in range(0, max(1, len(known)), PANES_PER_CALL):
            command = ["display-message", "-p", SERVER]
            for pane in known[start : start + PANES_PER_CALL]:
                read = f"display -p -t {pane} '{header}' ; capturep -p -e {scrollback}-t {pane}"
                command += [";", "if", "-F", "-t", pane, f"#{{==:#{{pane_id}},{pane}}}", read]
            try:
                server, *sections = (await self.run(*command)).split("\n" + mark)
            except MultiplexerError as error:
                if re.search(NO_SERVER, str(error)):
                    return Survey(None, {})
                raise
            views |= {view.location.pane.id: view for view in map(self._view, sections)}
        return Survey(server.strip(), views)

    def _location(self, fields: Sequence[str]) -> Location:
        server, pane_id, pid, window, session = fields
        pane = Pane(backend=self.name, socket=self.socket, server=server, id=pane_id, pid=int(pid))
        return Location(session=session, window=window, pane=pane)

    def _view(self, section: str) -> View:
        header, _, ansi = section.partition("\n")
        parts = header.split("\t", 4 + len(FIELDS))
        field = dict(zip(FIELDS, parts[5:], strict=True))
        screen = Screen(
            ansi,
            int(field["pane_width"]),
            int(field["pane_height"]),
            field["pane_title"],
            (int(field["cursor_x"]), int(field["cursor_y"])),
            field["cursor_flag"] == "1",
        )
        obstacle = next((why for flag, why in OBSTACLES.items() if field[flag] != "0"), None)
        return View(
            location=self._location(parts[:5]),
            screen=screen,
            foreground=field["pane_current_command"],
            tty=field["pane_tty"],
            dead=field["pane_dead"] == "1",
            obstacle=obstacle,
        )

    async def open(self, near: Location, group: str, argv: Sequence[str]) -> Location:
        start = [*START, *map(_literal, argv)]
        facts = "#{session_id} #{window_id} #{window_width} #{window_height} #{window_zoomed_flag}"
        listing = await self.run(
            "list-panes", "-s", "-t", near.pane.id, "-F", f"{facts} #{{{GROUP_OPTION}}}"
        )
        for line, panes in groupby(listing.splitlines()):
            session, window, width, height, zoomed, owner = line.split(" ", 5)
            if zoomed == "1" or not (window == near.window or owner == group):
                continue
            layout = _layout(owner)
            if _fits(layout, int(width), int(height), len(list(panes)) + 1):
                # -f splits the whole window, so it works however small the active pane is.
                command = ["split-window", "-f", "-t", window, *start]
                command += [";", "select-layout", "-t", window, layout]
                return self._location((await self.run(*command)).rstrip("\n").split("\t"))
        opened = await self.run("new-window", "-t", f"{session}:", "-n", group, *start)
        location = self._location(opened.rstrip("\n").split("\t"))
        await self.run("set-option", "-w", "-t", location.window, GROUP_OPTION, group)
        return location

    async def open_apart(self, near: Location | None, title: str, argv: Sequence[str]) -> Location:
        """With no socket, on the user's default server, which this starts if need be."""
        if near:
            session = await self.run("display-message", "-p", "-t", near.pane.id, "#{session_id}")
            command = ["new-window", "-t", f"{session.strip()}:"]
        else:
            width, height = shutil.get_terminal_size(DETACHED_SIZE)
            name = f"{title}-{os.urandom(2).hex()}"
            command = ["new-session", "-s", name, "-x", str(width), "-y", str(height)]
        command += ["-n", title, *START, *map(_literal, argv)]
        opened = await self.run(*command, ";", "display-message", "-p", "#{socket_path}")
        fields, socket = opened.splitlines()
        return Tmux(self.socket or socket)._location(fields.split("\t"))

    async def open_over(self, old: Location, argv: Sequence[str]) -> Location:
        opened = await self.run("split-window", "-t", old.pane.id, *START, *map(_literal, argv))
        return self._location(opened.rstrip("\n").split("\t"))

    async def launch(self, pane: Pane, argv: Sequence[str]) -> None:
        """The pane started with it."""

    async def paste(self, pane: Pane, text: str) -> None:
        buffer = f"cafleet-{os.urandom(6).hex()}"
        paste = f"paste-buffer -p -d -b {buffer} -t {pane.id}"
        guarded = _if_same(pane, paste, otherwise=f"delete-buffer -b {buffer}")
        await self.run("load-buffer", "-b", buffer, "-", ";", *guarded, stdin=text)

    async def press(self, view: View, key: Key) -> bool:
        pane, screen = view.location.pane, view.screen
        assert screen.cursor
        # A dialog that opened since the view has moved or hidden the cursor.
        unchanged = dict.fromkeys(OBSTACLES, 0) | {
            "cursor_x": screen.cursor[0],
            "cursor_y": screen.cursor[1],
            "cursor_flag": int(bool(screen.cursor_shown)),
        }
        # The cursor of a working agent never rests, and only Enter can do harm.
        command = f"send-keys -t {pane.id} {key} ; display -p pressed"
        return bool(await self.run(*_if_same(pane, command, unchanged if key == "Enter" else {})))

    async def announce(self, view: View, text: str) -> None:
        if view.tty and not view.dead:
            terminal = os.open(view.tty, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
            with open(terminal, "wb", buffering=0) as bell:
                bell.write(b"\a")
        for client in (await self.run("list-clients", "-F", "#{client_name}")).splitlines():
            await self.run("display-message", "-c", client, "-d", "15000", text)

    async def show(self, location: Location) -> None:
        if os.environ.get("TMUX"):
            await self.run("switch-client", "-t", location.pane.id)
        else:
            os.execvp("tmux", ["tmux", "-S", self.socket, "attach", "-t", location.pane.id])

    async def close(self, pane: Pane) -> None:
        await self._run_if_there(*_if_same(pane, f"kill-pane -t {pane.id}"))

    async def _run_if_there(self, *arguments: str) -> None:
        try:
            await self.run(*arguments)
        except MultiplexerError as error:
            if not re.search(NO_SERVER, str(error)):
                raise

    async def tidy(self, closed: Location) -> None:
        window = closed.window
        even_out = (
            f"if -F -t {window} '#{{{GROUP_OPTION}}}'"
            f" 'select-layout -t {window} tiled' 'select-layout -t {window} main-vertical'"
        )
        exists = f"#{{==:#{{window_id}}#{{window_zoomed_flag}},{window}0}}"
        await self._run_if_there("if-shell", "-F", "-t", window, exists, even_out)


def _literal(argument: str) -> str:
    """An argument that tmux passes on as it is. It takes a final `;` for the end of a command."""
    return argument[:-1] + "\\;" if argument.endswith(";") else argument


def _if_same(
    pane: Pane, command: str, facts: dict[str, int] | None = None, otherwise: str = ""
) -> list[str]:
    expected = {"pane_id": pane.id, "pane_pid": pane.pid, **(facts or {})}
    actual = " ".join([SERVER, *(f"#{{{name}}}" for name in expected)])
    wanted = " ".join([pane.server, *map(str, expected.values())])
    return ["if-shell", "-F", "-t", pane.id, f"#{{==:{actual},{wanted}}}", command, otherwise]


def _layout(group: str) -> str:
    return "tiled" if group else "main-vertical"


def _fits(layout: str, width: int, height: int, panes: int) -> bool:
    if layout == "tiled":
        rows = ceil(sqrt(panes))
        across = ceil(panes / rows)
    else:
        width, rows, across = width - MAIN_PANE_WIDTH - 1, panes - 1, 1
    # A border takes one cell between neighbours.
    return (width + 1) // across > MIN_WIDTH and (height + 1) // rows > MIN_HEIGHT
