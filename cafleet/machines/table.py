"""What a machine is made of.

A state names one effect. The runner performs it under the state's deadline and fires the trigger
that it returns, or one of the three below. The first edge whose guard passes is taken.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

FAILED = "failed"  # the effect raised an error
TIMEOUT = "timeout"  # its deadline passed
TERMINATED = "terminated"  # SIGINT, SIGTERM or SIGHUP came, and the state does not defer them
FAULTS = (FAILED, TIMEOUT)


class State(NamedTuple):
    name: str
    does: str
    deadline: float | None = None
    defers: bool = False  # termination waits until a state that does not
    final: bool = False


class Guard(NamedTuple):
    label: str
    passes: Callable[[Any], bool]  # given the actor


class Edge(NamedTuple):
    source: str
    trigger: str
    target: str
    guard: Guard | None = None


class Table(NamedTuple):
    name: str
    about: str
    states: tuple[State, ...]  # the first is the initial state
    edges: tuple[Edge, ...]

    def state(self, name: str) -> State:
        return next(state for state in self.states if state.name == name)


def on(
    sources: str, triggers: str | tuple[str, ...], target: str, guard: Guard | None = None
) -> tuple[Edge, ...]:
    """An edge for each of the space-separated sources and each trigger."""
    triggers = (triggers,) if isinstance(triggers, str) else triggers
    return tuple(
        Edge(source, trigger, target, guard) for source in sources.split() for trigger in triggers
    )
