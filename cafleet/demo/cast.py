"""The demo's script. Every step is a real cafleet command, run as an agent would run it."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from cafleet import settings
from cafleet.demo.standin import StandIn

TEAM = {"writer": "claude", "tester": "codex", "reviewer": "opencode"}
FIRST_DRAFT = 'def slug(title):\n    return title.lower().replace(" ", "-")\n'
SECOND_DRAFT = 'def slug(title):\n    return "-".join(title.lower().split())\n'
CHECK = "from slug import slug; print(slug('  Hello   World '), end='')"


def cafleet(*arguments: object) -> Any:
    """Run a verb, and return its JSON."""
    argv = [*settings.python_module("cafleet"), *map(str, arguments), "--json"]
    return json.loads(subprocess.run(argv, check=True, capture_output=True).stdout)


def send(sender: object, recipient: object, text: str) -> None:
    """Send a message."""
    cafleet("message", "send", "--from-member-id", sender, "--to-member-id", recipient, text)


def do(task: str) -> str:
    """Carry out a task, and return the report."""
    if task.startswith(("Write", "Fix")):
        Path("slug.py").write_text(FIRST_DRAFT if task.startswith("Write") else SECOND_DRAFT)
        return "complete: slug.py is written"
    if task.startswith("Test"):
        got = subprocess.check_output([sys.executable, "-B", "-c", CHECK], text=True)
        passed = got == "hello-world"
        return "complete: the test passes" if passed else f"blocked: wanted hello-world, got {got}"
    return f"complete: approved, {len(Path('slug.py').read_text().splitlines())} lines read"


class Member(StandIn):
    """A stand-in that does the task in each message, and reports."""

    def submitted(self, text: str) -> None:
        if not (mail := re.match(r"\[cafleet msg (\d+) ", text)):
            return
        self.working = True
        self.draw()
        message = cafleet("message", "ack", mail[1])["message"]
        time.sleep(pause())
        report = do(message["text"])
        send(message["to_member_id"], message["from_member_id"], report)
        self.transcript += [f"● {report}", ""]
        self.working = False


class Director(StandIn):
    """A stand-in that starts a team and leads it through the script."""

    def submitted(self, text: str) -> None:
        if text != self.prompt:
            return
        self.working = True
        fleet = cafleet(
            "fleet", "create", "--name", "demo", "--coding-agent", self.agent, "--monitor"
        )
        self.me = fleet["director"]["member_id"]
        self.team = {}
        for name, agent in TEAM.items():
            self.team[name] = cafleet(
                *("member", "create", "--fleet-id", fleet["fleet_id"], "--name", name),
                *("--description", "A scripted stand-in", "--coding-agent", agent, "Stand by."),
            )["member_id"]
            self.narrate(f"Started {name}, a stand-in for {agent}")
        self.ask("writer", "Write slug(title) in slug.py")
        if (report := self.ask("tester", "Test slug.py")).startswith("blocked"):
            self.ask("writer", f"Fix slug.py; the tester says: {report}")
            self.ask("tester", "Test slug.py again")
        self.ask("reviewer", "Review slug.py")
        self.narrate("Done.")
        self.working = False
        Path("done").touch()

    def ask(self, name: str, task: str) -> str:
        """Give a member a task, and wait for its report."""
        self.narrate(f"Director -> {name}: {task}")
        send(self.me, self.team[name], task)
        while not (unread := cafleet("message", "poll", self.me)):
            time.sleep(0.05)
        report: str = cafleet("message", "ack", unread[0]["message_id"])["message"]["text"]
        self.narrate(f"{name} -> Director: {report}")
        return report

    def narrate(self, line: str) -> None:
        """Show a line, and keep it for the summary."""
        with open("conversation", "a", encoding="utf-8") as conversation:
            print(line, file=conversation)
        self.transcript += [line, ""]
        self.draw()
        time.sleep(pause() / 2)


def pause() -> float:
    """Slow enough for a person to follow, when one is watching."""
    return 1.2 if Path("watched").exists() else 0


if __name__ == "__main__":
    (Director if "--director" in sys.argv else Member)(sys.argv[1], sys.argv[2:]).run()
