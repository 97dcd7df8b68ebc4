"""A multiplexer that lives in this process, so that machines can run on the mock clock.

tests/contract/test_backends.py holds it to the same suite as tmux. Each pane has a real process,
because cafleet asks the system about that, but its screen is a puppet in memory.
"""

import itertools
import os
import subprocess
from typing import ClassVar

import trio

from cafleet.demo.standin import PASTE_END, PASTE_START
from cafleet.panes.base import MIN_HEIGHT, Location, Multiplexer, Survey, View
from cafleet.screen import Screen
from cafleet.system.identity import Pane
from tests.support.puppet import Quirky

WIDTH, HEIGHT = 100, 64
KEYS = {"Enter": "\r", "Escape": "\x1b", "C-c": "\x03", "!": "!"}
_instances = itertools.count(1)


class FakePane(Quirky):
    """It answers to the same questions as a real puppet's `Member`."""

    def __init__(self, server, pane_id, window, argv):
        super().__init__("claude", [])
        self.server, self.pane, self.window, self.argv = server, pane_id, window, argv
        self.process = subprocess.Popen(server.program(argv), stdin=subprocess.PIPE, env=server.env)
        self.entries, self.scrollback = [], []
        self.obstacle, self.dead = None, False

    def log(self, kind, value):
        self.entries.append((kind, value))

    def draw(self):
        """There is no terminal: a look asks for the screen."""

    def receive(self, data):
        self.log("input", data)
        self.take(data)

    def end(self):
        self.process.kill()
        self.process.communicate()

    def view(self, history=0):
        height = HEIGHT // min(4, len(self.server.window(self.window))) - 1
        rows, cursor = super().screen(WIDTH, height)
        rows = [""] * height if self.quirks.get("blank") else rows
        ansi = "\n".join([*(self.scrollback[-history:] if history else ()), *rows])
        pane = Pane("tmux", self.server.socket, self.server.instance, self.pane, self.process.pid)
        return View(
            location=Location(session="main", window=self.window, pane=pane),
            screen=Screen(ansi, WIDTH, height, "", cursor, True),
            foreground=os.path.basename(self.process.args[0]),
            tty=None,
            dead=self.dead,
            obstacle=self.obstacle,
        )

    def logged(self, kind):
        return [value for its_kind, value in self.entries if its_kind == kind]

    def behave(self, **quirks):
        self.adopt(quirks)

    def types(self, text):
        self.receive(text)

    def screen(self):
        return self.view().screen.ansi

    def started(self):
        return {"pid": self.process.pid}

    def input(self):
        return "".join(self.logged("input"))

    def lines(self):
        return self.logged("line")

    def bodies(self):
        return [line.partition("] ")[2] for line in self.lines()]


class FakeServer:
    """`program` gives the real process for a pane's argv. `before` runs ahead of each request."""

    running: ClassVar = {}

    def __init__(self, socket, env, program=list):
        self.socket, self.env, self.program = str(socket), env, program
        self.instance = f"fake-{next(_instances)}"
        self.panes, self.groups, self.zoomed = {}, {}, set()
        self._ids, self._windows = itertools.count(), itertools.count()
        self.running[self.socket] = self

    async def before(self, request):
        await trio.lowlevel.checkpoint()

    def add(self, argv, window=None):
        pane_id = f"%{next(self._ids)}"
        self.panes[pane_id] = FakePane(self, pane_id, window or f"@{next(self._windows)}", argv)
        return self.panes[pane_id]

    def window(self, window):
        return [pane for pane in self.panes.values() if pane.window == window]

    def remove(self, pane_id):
        self.panes.pop(pane_id).end()

    def stop(self):
        for pane_id in list(self.panes):
            self.remove(pane_id)
        self.running.pop(self.socket, None)


class FakeMultiplexer(Multiplexer):
    """It goes by tmux's name and variables, so that nothing else has to know of it."""

    name, presence_variable, pane_variables = "tmux", "TMUX", ("TMUX", "TMUX_PANE")

    @classmethod
    def socket_from_environment(cls):
        return os.environ["TMUX"]

    @classmethod
    def own_pane_id(cls):
        return os.environ["TMUX_PANE"]

    async def _server(self, request):
        if server := FakeServer.running.get(self.socket):
            await server.before(request)
        return server

    async def _pane(self, request, pane):
        server = await self._server(request)
        found = server and server.panes.get(pane.id)
        return found if found and found.view().location.pane == pane else None

    async def look(self, pane_ids, history=0):
        if not (server := await self._server("look")):
            return Survey(None, {})
        there = (pane_id for pane_id in pane_ids if pane_id in server.panes)
        return Survey(server.instance, {i: server.panes[i].view(history) for i in there})

    async def open(self, near, group, argv):
        server = await self._server("open")
        for window in (near.window, *(w for w, owner in server.groups.items() if owner == group)):
            across = 1 if window == near.window else 2
            fits = HEIGHT * across // (len(server.window(window)) + 1) > MIN_HEIGHT
            if fits and window not in server.zoomed:
                return server.add(argv, window).view().location
        pane = server.add(argv)
        server.groups[pane.window] = group
        return pane.view().location

    async def open_apart(self, near, title, argv):
        return (await self._server("open")).add(argv).view().location

    async def open_over(self, old, argv):
        return (await self._server("open")).add(argv, old.window).view().location

    async def launch(self, pane, argv):
        await self._server("launch")

    async def paste(self, pane, text):
        if found := await self._pane("paste", pane):
            found.receive(PASTE_START + text + PASTE_END)

    async def press(self, view, key):
        found = await self._pane("press", view.location.pane)
        if not found:
            return False
        if key == "Enter" and (found.obstacle or found.view().screen.cursor != view.screen.cursor):
            return False
        found.receive(KEYS[key])
        return True

    async def announce(self, view, text):
        (await self._pane("announce", view.location.pane)).log("announcement", text)

    async def show(self, location):
        await self._server("show")

    async def close(self, pane):
        if found := await self._pane("close", pane):
            found.server.remove(pane.id)

    async def tidy(self, closed):
        await self._server("tidy")
