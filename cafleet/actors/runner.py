"""Running any machine: perform the state's effect, turn the outcome into a trigger, fire it."""

import math
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import ClassVar, TypeVar

import trio
from transitions import Machine

from cafleet.actors.waiting import first_error
from cafleet.errors import CafleetError
from cafleet.machines.table import FAILED, TERMINATED, TIMEOUT, State, Table
from cafleet.store.private import Folder

T = TypeVar("T")

TERMINATING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class DeadlineError(CafleetError):
    def __init__(self) -> None:
        super().__init__("operation exceeded its deadline")


class Actor:
    """A subclass gives a table, and for each state a method of that name that returns a trigger."""

    table: ClassVar[Table]

    def __init__(self) -> None:
        self.faults: dict[str, CafleetError] = {}  # by state, in order of first occurrence
        self.trail: deque[tuple[str, str, str]] = deque(maxlen=16)  # its latest transitions

    def moved(self, source: str, trigger: str, target: str) -> None:
        """Called after each transition."""

    def leave_trail(self, folder: Folder) -> None:
        """For the dashboard's diagrams. A member that has been deleted gets none."""
        with suppress(OSError):
            if os.path.isdir(folder.path):
                folder.write(f"trail-{self.table.name}", list(self.trail))

    async def run(self) -> str:
        """Drive the machine to a final state, and return that state's name."""
        model = SimpleNamespace()
        machine = Machine(
            model,
            [state.name for state in self.table.states],
            self.table.states[0].name,
            auto_transitions=False,
        )
        for source, trigger, target, guard in self.table.edges:
            machine.add_transition(trigger, source, target, guard and partial(guard.passes, self))
        while not (state := self.table.state(model.state)).final:
            trigger = await self._perform(state)
            model.trigger(trigger)
            if os.environ.get("CAFLEET_TRACE") == "1":
                step = f"{state.name} --{trigger}--> {model.state}"
                print(f"[{self.table.name}] {step}", file=sys.stderr)
            self.trail.append((state.name, trigger, model.state))
            self.moved(state.name, trigger, model.state)
        # Cancellation stays pending, so one that became a trigger now goes on to the caller.
        await trio.lowlevel.checkpoint_if_cancelled()
        return str(model.state)

    async def _perform(self, state: State) -> str:
        effect: Callable[[], Awaitable[str]] = getattr(self, state.name)
        try:
            with trio.move_on_after(state.deadline or math.inf, shield=state.defers):
                await trio.lowlevel.checkpoint()
                return await effect()
        except trio.Cancelled:
            return TERMINATED
        except (CafleetError, OSError) as error:
            fault = error if isinstance(error, CafleetError) else CafleetError(str(error))
            self.faults[state.name] = fault
            return FAILED
        self.faults[state.name] = DeadlineError()
        return TIMEOUT


async def until_terminated(operation: Callable[[], Awaitable[T]], service: bool = False) -> T:
    """Turn a termination signal into cancellation, and die by it once the machines have let go.

    For a service the signal is the ordinary way to stop, and its exit code is 0.
    """
    if threading.current_thread() is not threading.main_thread():
        return await operation()
    received: list[int] = []
    with trio.open_signal_receiver(*TERMINATING) as signals:
        try:
            async with trio.open_nursery() as nursery:

                async def watch() -> None:
                    received.append(await anext(signals))
                    nursery.cancel_scope.cancel()

                nursery.start_soon(watch)
                result = await operation()
                nursery.cancel_scope.cancel()
        except BaseExceptionGroup as group:
            raise first_error(group) from None
        finally:
            for number in () if service else received:
                signal.signal(number, signal.SIG_DFL)
                signal.raise_signal(number)
    if received:
        raise SystemExit(0)
    return result
