"""Running any machine: perform the state's effect, turn its outcome into a trigger, take the edge.

Whatever an effect does, it ends in a trigger: the one that it returns, or `failed` for any error,
`timeout` for its deadline and `terminated` for cancellation. So rollback, which is edges, is never
skipped. Nothing but `run` lets cancellation through, and only after a final state.
"""

import inspect
import math
import os
from collections import deque
from collections.abc import Callable
from enum import StrEnum
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple, get_args

import trio
from transitions import Machine

from cafleet.errors import CafleetError, DeadlineError
from cafleet.machines.table import FAILED, TERMINATED, TIMEOUT, Fault, States, Table, TableError
from cafleet.store.private.member import MemberFolder, Trail, TrailStep
from cafleet.system import console, log
from cafleet.system.concurrency import first_error


class Transition(NamedTuple):
    """An edge that was taken."""

    source: States
    trigger: StrEnum
    target: States

    def __str__(self) -> str:
        return f"{self.source} --{self.trigger}--> {self.target}"


class Actor:
    """Performs one machine's effects.

    A subclass names its table, as in `class Creation(Actor, table=CREATION)`. For each state it has
    a method of that name, annotated with exactly the triggers that it can return. For each guard it
    has a method that returns a bool. All of this is checked when the class is defined.
    """

    table: ClassVar[Table]
    logs_every_step: ClassVar[bool] = True  # False for a machine that loops

    def __init_subclass__(cls, table: Table | None = None) -> None:
        cls.table = table or cls.table
        _check(cls)

    def __init__(self, subject: str) -> None:
        self.subject = subject  # what the log calls it
        self.faults: dict[States, CafleetError] = {}  # in order of first occurrence
        self.trail: deque[Transition] = deque(maxlen=16)  # its latest transitions
        self._logged: set[str] = set()

    def moved(self, transition: Transition) -> None:
        """Called after each transition."""

    def leave_trail(self, folder: MemberFolder) -> None:
        """Store the latest transitions, which the dashboard marks in its diagrams."""
        steps = (
            TrailStep(source=str(source), trigger=trigger, target=str(target))
            for source, trigger, target in self.trail
        )
        folder.trail(self.table.name).write_if_possible(Trail(steps=tuple(steps)))

    async def run(self, start: States | None = None) -> States:
        """Drive the machine to a final state, and return that state."""
        state = start or self.table.initial
        while not state.value.final:
            trigger = await self._perform(state)
            transition = Transition(
                source=state, trigger=trigger, target=self._fire(state, trigger)
            )
            self._note(transition)
            state = transition.target
        # Cancellation stays pending, so one that became a trigger now goes on to the caller.
        await trio.lowlevel.checkpoint_if_cancelled()
        return state

    async def _perform(self, state: States) -> StrEnum:
        step = state.value
        try:
            with trio.move_on_after(step.deadline or math.inf, shield=step.defers):
                await trio.lowlevel.checkpoint()
                outcome = getattr(self, str(state))()
                trigger: StrEnum = await outcome if inspect.isawaitable(outcome) else outcome
                if trigger not in _returnable(self.table, state):
                    raise TableError(f"{self.table.name}: {state} has no edge for {trigger!r}")
                return trigger
        except BaseException as raised:
            error = first_error(raised)  # a nursery wraps even cancellation in a group
            if isinstance(error, trio.Cancelled):
                return TERMINATED
            if not isinstance(error, Exception):
                raise
            self.faults[state] = log.explain(error)
            return FAILED
        self.faults[state] = DeadlineError()
        return TIMEOUT

    def _fire(self, state: States, trigger: StrEnum) -> States:
        model = SimpleNamespace(state=state)
        _machine(self.table).events[trigger].trigger(model, self)
        target: States = model.state
        return target

    def _note(self, transition: Transition) -> None:
        self.trail.append(transition)
        entry = f"[{self.table.name}] {transition}"
        if os.environ.get("CAFLEET_TRACE") == "1":
            console.warn(entry)
        fault = self.faults[transition.source] if transition.trigger in (FAILED, TIMEOUT) else None
        entry = f"{self.subject} {entry}" + (f": {fault}" if fault else "")
        # In a loop, a deadline is routine and an error may come at every turn.
        is_news = transition.trigger is FAILED and entry not in self._logged
        if self.logs_every_step or is_news:
            self._logged = {entry}
            log.note(entry)
        _safely(partial(self.moved, transition))


def _safely(callback: Callable[[], object]) -> bool:
    """Call a guard or a hook. One that raises counts as false, and must not stop the machine."""
    try:
        return bool(callback())
    except Exception as error:
        log.note(f"ignored: {log.explain(error)}")
        return False


@cache
def _machine(table: Table) -> Machine:
    """A table as `transitions` runs it. One serves every run, since the state is in the model."""

    def passes(guard: StrEnum, actor: Actor) -> bool:
        return _safely(getattr(actor, guard.name.lower()))

    machine = Machine(None, list(table.states), initial=table.initial, auto_transitions=False)
    for edge in table.edges:
        condition = partial(passes, edge.guard) if edge.guard else None
        machine.add_transition(edge.trigger, edge.source, edge.target, condition)
    return machine


@cache
def _returnable(table: Table, state: States) -> set[StrEnum]:
    return table.triggers(state) - set(Fault)


def _check(actor: type[Actor]) -> None:
    """Hold an actor's methods to its table. mypy holds each method to its annotation."""
    table = actor.table

    def method(name: str) -> Any:
        if not callable(found := getattr(actor, name, None)):
            raise TableError(f"{actor.__name__} needs a method {name}")
        return found

    for state in (state for state in table.states if not state.value.final):
        effect, where = method(str(state)), f"{actor.__name__}.{state}"
        returns = effect.__annotations__.get("return")
        declared = set(returns if isinstance(returns, type) else get_args(returns))  # type: ignore[arg-type]
        if declared != (wanted := _returnable(table, state)):
            raise TableError(f"{where} must be annotated to return {', '.join(sorted(wanted))}")
        if state.value.deadline and not inspect.iscoroutinefunction(effect):
            raise TableError(f"{where} never waits, so its deadline could not fire")
    for edge in table.edges:
        if edge.guard:
            method(edge.guard.name.lower())
