"""`cafleet demo`: a scratch HOME, a private tmux server, and nothing left afterwards."""

import os
import shutil
import site
import subprocess
import sys
import tempfile
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import trio

from cafleet import agents, settings
from cafleet.demo import standin
from cafleet.errors import CafleetError
from cafleet.system import processes
from cafleet.system.output import Say

DEADLINE_SECONDS = 120


class Stage(NamedTuple):
    """The scratch project, and how to run things in it."""

    project: Path
    tmux: list[str]
    environment: dict[str, str]

    async def run(self, *argv: str) -> None:
        """Run a command in the project."""
        done = await trio.run_process(
            argv,
            cwd=self.project,
            env=self.environment,
            stdout=subprocess.DEVNULL,
            capture_stderr=True,
            check=False,
        )
        if done.returncode:
            raise CafleetError(f"the demo could not start: {done.stderr.decode().strip()}")


@asynccontextmanager
async def running_team(watched: bool) -> AsyncIterator[Stage]:
    """Start the stand-in Director, which starts its team. `watched` slows them for a person."""
    if not shutil.which("tmux"):
        raise CafleetError("tmux binary not found on PATH")
    # A socket's path must be short, and macOS's own temporary folder is not.
    with tempfile.TemporaryDirectory(prefix="cafleet-demo-", dir="/tmp") as scratch:
        home = Path(scratch)
        kept = ("TERM", "TERMINFO", "LANG", "LC_ALL", "PYTHONPATH")
        environment = {name: os.environ[name] for name in kept if name in os.environ} | {
            "HOME": scratch,
            "PATH": f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "PYTHONUSERBASE": site.getuserbase(),  # where `pip install --user` put cafleet
        }
        tmux = ["tmux", "-u", "-f", os.devnull, "-S", str(home / "tmux")]
        stage = Stage(home / "project", tmux, environment)
        stage.project.mkdir()
        if watched:
            (stage.project / "watched").touch()
        for agent in agents.AGENTS:
            standin.install(home / "bin", agent)
        try:
            await stage.run(*settings.python_module("cafleet"), "setup")
            await stage.run(
                *(*tmux, "new-session", "-d", "-s", "demo", "-x", "180", "-y", "50"),
                *("claude", "--director", "Lead the demo."),
                *(";", "set", "-g", "status-right", "scripted stand-ins; Ctrl-b d leaves"),
            )
            yield stage
        finally:
            with trio.CancelScope(shield=True):
                await processes.end(processes.by_variable("HOME").get(scratch, []))


async def play(say: Say) -> None:
    """Run the demo in the terminal, and print the conversation."""
    watched = sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()
    async with running_team(watched) as stage:
        done, conversation = stage.project / "done", stage.project / "conversation"
        with trio.move_on_after(DEADLINE_SECONDS) as limit:
            async with trio.open_nursery() as nursery:

                async def watch() -> None:
                    attach = [*stage.tmux, "attach"]
                    await trio.run_process(attach, stdin=None, env=stage.environment, check=False)
                    nursery.cancel_scope.cancel()

                if watched:
                    nursery.start_soon(watch)
                while not done.exists():
                    await trio.sleep(0.05)
                await trio.sleep(2 if watched else 0)
                nursery.cancel_scope.cancel()
        await say("cafleet demo: scripted stand-ins, with no model, on the real broker.")
        await say(
            conversation.read_text(encoding="utf-8").rstrip() if conversation.exists() else ""
        )
        if limit.cancelled_caught:
            raise CafleetError(f"the demo did not finish in {DEADLINE_SECONDS} seconds")


async def play_on_dashboard(say: Say) -> None:
    """Run the demo, and serve its dashboard until cancelled."""
    async with running_team(watched=True) as stage:
        argv = [*settings.python_module("cafleet"), "server", "--port", "0"]
        server = await trio.lowlevel.open_process(
            argv, env=stage.environment, stdout=subprocess.PIPE
        )
        assert server.stdout
        await say(url := (await server.stdout.receive_some()).decode().strip())
        await say("Scripted stand-ins, with no model, on the real broker. Ctrl-C ends the demo.")
        if sys.stdout.isatty():
            await trio.to_thread.run_sync(webbrowser.open, url, abandon_on_cancel=True)
        await server.wait()
