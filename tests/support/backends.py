"""A world for each multiplexer, with the same handles on what a person would do in it."""

import shutil
import sys

from cafleet.panes.herdr import Herdr
from cafleet.panes.tmux import Tmux
from tests.support.fake_multiplexer import FakeMultiplexer, FakeServer
from tests.support.herdr_fake import WORKSPACE, FakeHerdr
from tests.support.world import Member, World

SIZE = 200, 64


class RealPanes(World):
    def add_output(self, count):
        """A pane that has printed the numbers up to this one."""
        return self.add_pane("sh", "-c", f"seq {count}; sleep 3600")


class TmuxWorld(RealPanes):
    def start_server(self, *argv):
        self.start_tmux(*argv, size=SIZE)
        self.multiplexer, self.first_pane = Tmux(str(self.socket)), self.env["TMUX_PANE"]

    def stop_server(self):
        self.kill_tmux()

    def add_pane(self, *argv):
        pane = self.tmux("split-window", "-d", "-P", "-F", "#{pane_id}", *argv)
        return Member(self, None, pane)

    def scroll(self, pane, back):
        self.tmux("copy-mode", *([] if back else ["-q"]), "-t", pane)

    def zoom(self, pane):
        self.tmux("resize-pane", "-Z", "-t", pane)


class HerdrWorld(RealPanes):
    def __init__(self):
        super().__init__()
        self.socket = self.root / "herdr"
        self.env["SHELL"] = shutil.which("bash")
        self.servers = []

    def start_server(self, *argv):
        self.herdr = FakeHerdr(self.socket, self.env, self.project, SIZE)
        self.servers.append(self.herdr)
        with self.herdr.lock:
            made = self.herdr.tab_create(WORKSPACE, "main", {}, True, argv)
        self.multiplexer, self.first_pane = Herdr(str(self.socket)), made["root_pane"]["pane_id"]
        self.env |= {
            "HERDR_ENV": "1",
            "HERDR_SOCKET_PATH": str(self.socket),
            "HERDR_PANE_ID": self.first_pane,
        }

    def stop_server(self):
        self.herdr.stop()

    def close(self):
        for server in self.servers:
            server.stop()
        super().close()
        for server in self.servers:
            server.check_traffic()

    def ask(self, method, **params):
        return self.herdr.answer({"id": "test", "method": method, "params": params})["result"]

    def panes(self):
        return [pane["pane_id"] for pane in self.ask("pane.list")["panes"]]

    def add_pane(self, *argv):
        with self.herdr.lock:
            made = self.herdr.pane_split(self.first_pane, "down", {}, False, argv)
        return HerdrMember(self, None, made["pane"]["pane_id"])

    def scroll(self, pane, back):
        self.herdr.terminals[pane].scrolled = int(back)

    def zoom(self, pane):
        self.herdr.tabs[self.herdr.terminals[pane].tab]["zoomed"] = True

    def create(self, *options, **more):
        member = super().create(*options, **more)
        return HerdrMember(self, member.id, member.pane, member.fleet)


class HerdrMember(Member):
    def screen(self):
        return self.world.ask("pane.read", pane_id=self.pane, source="visible")["read"]["text"]

    def keys(self, *keys):
        if keys[0] == "-l":
            self.world.ask("pane.send_text", pane_id=self.pane, text=keys[1])
        else:
            self.world.ask("pane.send_keys", pane_id=self.pane, keys=keys)


class FakeWorld(World):
    """Its multiplexer lives in the test's own process, so no command can be run in it."""

    def start_server(self, *argv):
        self.server = FakeServer(self.socket, self.env)
        self.closing.callback(self.server.stop)
        self.multiplexer, self.first_pane = FakeMultiplexer(str(self.socket)), "%0"
        self.add_pane(*argv)

    def stop_server(self):
        self.server.stop()

    def panes(self):
        return list(self.server.panes)

    def add_pane(self, *argv):
        return self.server.add([sys.executable, "-c", "input()"], "@first")

    def add_output(self, count):
        (pane := self.add_pane()).scrollback = list(map(str, range(1, count)))
        pane.transcript = [str(count)]
        return pane

    def zoom(self, pane):
        self.server.zoomed.add(self.server.panes[pane].window)


WORLDS = {"tmux": TmuxWorld, "herdr": HerdrWorld, "fake": FakeWorld}
