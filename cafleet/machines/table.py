"""What a machine is made of.

A machine's module declares three enums (its states, its triggers and its guards) and one table of
edges between them. A state names one effect. The runner performs it under the state's deadline,
and fires the trigger that it returns or else one of `Fault`. Of the edges for that trigger, the
first whose guard passes is taken.

A table checks itself when it is made, so that no outcome can be without an edge.
"""

from collections.abc import Iterable
from enum import Enum, StrEnum, auto
from typing import NamedTuple


class Step(NamedTuple):
    """What a state does, and on what terms."""

    does: str
    deadline: float | None = None  # in seconds
    defers: bool = False  # termination waits for a state that does not
    final: bool = False


class States(Enum):
    """The base of a machine's states. Each one's value is its `Step`, and the first is initial."""

    _value_: Step

    def __str__(self) -> str:
        return self.name.lower()


class Fault(StrEnum):
    """The triggers that the runner itself fires."""

    FAILED = auto()  # the effect raised an error, expected or not
    TIMEOUT = auto()  # its deadline passed
    TERMINATED = auto()  # it was cancelled, as by SIGINT, SIGTERM or SIGHUP


FAILED, TIMEOUT, TERMINATED = Fault.FAILED, Fault.TIMEOUT, Fault.TERMINATED


class Edge(NamedTuple):
    """One transition. A guard's value is its label, and the actor has a method of its name."""

    source: States
    trigger: StrEnum
    target: States
    guard: StrEnum | None = None

    def __str__(self) -> str:
        condition = f" [{self.guard}]" if self.guard else ""
        return f"{self.source} --{self.trigger}{condition}--> {self.target}"


def on(
    sources: States | tuple[States, ...],
    triggers: StrEnum | tuple[StrEnum, ...],
    target: States,
    guard: StrEnum | None = None,
) -> list[Edge]:
    """An edge for each source and each trigger."""
    return [
        Edge(source=source, trigger=trigger, target=target, guard=guard)
        for source in (sources if isinstance(sources, tuple) else (sources,))
        for trigger in (triggers if isinstance(triggers, tuple) else (triggers,))
    ]


class TableError(TypeError):
    """A table contradicts itself or its actor."""


class Table:
    """A machine's states and edges."""

    def __init__(self, name: str, about: str, states: type[States], edges: Iterable[Edge]) -> None:
        self.name, self.about = name, about
        self.states, self.edges = tuple(states), tuple(edges)
        self.initial = self.states[0]
        reached = {self.initial, *(edge.target for edge in self.edges)}
        if stray := reached.symmetric_difference(self.states):
            raise TableError(f"{name}: {stray.pop()} has no way in, or is another machine's")
        for state in self.states:
            self._check(state)

    def triggers(self, state: States) -> set[StrEnum]:
        """The triggers that have an edge out of a state."""
        return {edge.trigger for edge in self.edges if edge.source is state}

    def _check(self, state: States) -> None:
        step, where = state.value, f"{self.name}: {state}"
        possible = {FAILED: not step.final, TIMEOUT: step.deadline is not None}
        possible[TERMINATED] = not (step.final or step.defers)
        triggers = self.triggers(state)
        for fault, can_happen in possible.items():
            if (fault in triggers) != can_happen:
                raise TableError(
                    f"{where} {'needs an' if can_happen else 'has an idle'} edge for {fault}"
                )
        for trigger in triggers:
            edges = (edge for edge in self.edges if edge[:2] == (state, trigger))
            *earlier, last = (edge.guard for edge in edges)
            if last or not all(earlier):
                raise TableError(
                    f"{where}: the last edge for {trigger}, and no other, is unguarded"
                )
