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

    async def perform_with_fault(actor, state):
        fault, order = None, {}
        with suppress(FileNotFoundError):
            order = json.loads(ARMED.read_text())
            if [actor.table.name, state.name] == order["where"]:
                ARMED.rename(ARMED.with_name("fired"))  # only one process can
                fault = order["fault"]
        with ExitStack() as patches:
            if state.name == order.get("after_failing"):
                patches.enter_context(patch.object(actor, state.name, fail(CafleetError)))
            if order.get("where") == ["member", "parked"]:
                actor.holds = 50
            if fault in ("SIGTERM", "SIGKILL"):
                os.kill(os.getpid(), getattr(signal, fault))
            elif fault == "multiplexer":
                patches.enter_context(patch.object(Tmux, "run", lose_reply))
            elif fault == "database":
                patches.enter_context(patch.object(Database, "each", fail(StorageError)))
            elif fault == "hang":
                patches.enter_context(patch.object(actor, state.name, trio.sleep_forever))
                state = state._replace(deadline=0.05)
            return await perform(actor, state)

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
    kill_at(int(os.environ["KILL_AT"]))
elif any(word.endswith((".resident", "/capown")) for word in sys.orig_argv) or (
    ARMED.exists() and any(word.endswith("/cafleet") for word in sys.orig_argv)
):
    sabotage()
