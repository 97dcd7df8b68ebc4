"""The demo's stand-in, with a log of all that it gets and quirks that a test can switch on."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from cafleet.demo.standin import StandIn

DIALOGS = {
    "permission": [" Do you want to proceed?", " ❯ 1. Yes", "   2. No", " esc to cancel"],
    "trust": [" Trust this folder?", " ❯ No, exit", "   Yes", " enter to confirm · esc to cancel"],
    # No rule knows it, and its cursor stands where a draft's would not, so only the proof is left.
    "unfamiliar": ["Upgrade your plan", "", "   [ Upgrade ]    [ Later ]", ""],
}


class Quirky(StandIn):
    """The behaviour, which a fake multiplexer runs with no terminal."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.quirks = {}
        self.pasted_at = 0
        self.spawned = False

    def log(self, kind, value):
        raise NotImplementedError

    def adopt(self, quirks):
        self.quirks = quirks
        self.working = quirks.get("working", False)
        self.transcript += quirks.get("print", [])

    def pasted(self, text):
        self.pasted_at = time.monotonic()
        if not self.quirks.get("dialog"):
            super().pasted(text)
        if self.quirks.pop("dialog_after_paste", False):
            self.quirks["dialog"] = "permission"

    def pressed(self, key):
        if key == "\x1b":
            self.working = False
            self.composer += "put back" if self.quirks.get("put_back") else ""
            self.quirks.pop("dialog", None)
        elif self.quirks.get("dialog"):
            self.log("answer", key)
        elif key == "\r" and self.quirks.get("drop_enters", 0):
            self.quirks["drop_enters"] -= 1
        elif key != "\r" or time.monotonic() - self.pasted_at >= self.quirks.get("deaf_for", 0):
            super().pressed(key)

    def submitted(self, text):
        self.log("line" if self.spawned or text != self.prompt else "prompt", text)
        self.spawned = True

    def frame(self, width):
        above, typed, below = super().frame(width)
        if dialog := self.quirks.get("dialog"):
            return [], DIALOGS[dialog], []
        if self.quirks.get("restyled"):
            return [""], ["» " + typed[0][2:], *typed[1:]], ["", "my own status line"]
        if (style := self.quirks.get("suggestion")) and not self.composer:
            return above, [f"❯ \x1b[{style}mapprove it\x1b[0m"], below
        return above, typed, below


class Puppet(Quirky):
    """The program in a real pane. It takes its quirks from a file, at a signal."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.folder = Path(os.environ["TEST_WORLD"], "puppets")
        self.folder.mkdir(exist_ok=True)
        self.pane = os.environ.get("HERDR_PANE_ID") or os.environ.get("TMUX_PANE")

    def log(self, kind, value):
        with open(self.folder / f"{self.pane}.log", "a") as file:
            file.write(json.dumps({"kind": kind, "value": value, "at": time.time()}) + "\n")

    def signalled(self):
        for path in (self.folder / f"{self.pane}.quirks", self.folder / "all.quirks"):
            if path.exists() and (quirks := json.loads(path.read_text())) != self.quirks:
                self.adopt(quirks)
                for command in quirks.get("start", []):
                    self.log("child", subprocess.Popen(command, shell=True).pid)
            if path.exists():
                self.draw()
                self.log("quirks", self.quirks)
                break
        if self.quirks.get("exit"):
            os.system("stty sane")
            sys.exit()

    def read(self):
        data = super().read()
        self.log("input", data.decode(errors="replace"))
        return data

    def draw(self):
        if not self.quirks.get("blank"):
            super().draw()


if __name__ == "__main__":
    puppet = Puppet(sys.argv[1], sys.argv[2:])
    about = {"argv": sys.argv[1:], "env": dict(os.environ), "cwd": os.getcwd(), "pid": os.getpid()}
    puppet.log("start", about)
    puppet.run()
