"""On PYTHONPATH, this injects one fault into whichever real process first enters a state."""

import json
import os
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

ARMED = Path(os.environ["TEST_WORLD"], "fault")


def sabotage():
    from unittest.mock import patch

    import trio

    from cafleet.actors.runner import Actor
    from cafleet.errors import CafleetError, MultiplexerError, StorageError
    from cafleet.panes.tmux import Tmux
    from cafleet.store.connection import Database

    perform, run = Actor._perform, Tmux.run

    async def lose_reply(*arguments, **options):
        """The worst kind of error: the command has had its effect."""
        await run(*arguments, **options)
        raise MultiplexerError("injected")

    def fail(error):
        def raising(*_):
            raise error("injected")

        return raising

    def signalled_midway(effect):
        """The signal comes at the effect's first wait, such as inside a call to tmux or git."""

        def start():
            trio.lowlevel.current_trio_token().run_sync_soon(os.kill, os.getpid(), signal.SIGTERM)
            return effect()

        return start

    async def perform_with_fault(actor, state):
        fault, order, name = None, {}, str(state)
        with suppress(FileNotFoundError):
            order = json.loads(ARMED.read_text())
            if [actor.table.name, name] == order["where"]:
                ARMED.rename(ARMED.with_name("fired"))  # only one process can
                fault = order["fault"]
        with ExitStack() as patches:
            if name == order.get("after_failing"):
                patches.enter_context(patch.object(actor, name, fail(CafleetError)))
            if order.get("where") == ["delivery", "parked"]:
                actor.holds = 50
            if fault in ("SIGTERM", "SIGKILL"):
                os.kill(os.getpid(), getattr(signal, fault))
            elif fault == "midway":
                midway = signalled_midway(getattr(actor, name))
                patches.enter_context(patch.object(actor, name, midway))
            elif fault == "multiplexer":
                patches.enter_context(patch.object(Tmux, "run", lose_reply))
            elif fault == "database":
                patches.enter_context(patch.object(Database, "each", fail(StorageError)))
            if fault in ("multiplexer", "database"):  # a state that waits does not keep it for long
                trio.lowlevel.spawn_system_task(lift, patches)
            return await perform(actor, state)

    async def lift(patches):
        await trio.sleep(0.5)
        patches.close()

    Actor._perform = perform_with_fault


def kill_at(step):
    """Die just before the nth change to a file."""
    steps = iter(range(step - 1))

    def hook(event, arguments):
        changes = event.startswith(("os.rename", "os.remove", "os.mkdir", "os.rmdir", "shutil."))
        if changes and next(steps, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


if "KILL_AT" in os.environ:
    kill_at(int(os.environ.pop("KILL_AT")))
elif any(word.endswith(("actors.member", "actors.link", "/capown")) for word in sys.orig_argv) or (
    ARMED.exists() and any(word.endswith("/cafleet") for word in sys.orig_argv)
):
    sabotage()
