"""Diagrams, drawn from the tables that run. Anyone may read them."""

import json
from typing import Any

from cafleet.machines.creation import CREATION
from cafleet.machines.delivery import DELIVERY
from cafleet.machines.link import LINK
from cafleet.machines.member import MEMBER
from cafleet.machines.monitor import MONITOR
from cafleet.machines.pane_input import PANE_INPUT
from cafleet.machines.removal import REMOVAL
from cafleet.machines.restart import RESTART
from cafleet.machines.table import States, Table
from cafleet.machines.task import TASK
from cafleet.machines.team import TEAM

TABLES = {
    table.name: table
    for table in (
        MEMBER,
        DELIVERY,
        PANE_INPUT,
        CREATION,
        RESTART,
        REMOVAL,
        TEAM,
        LINK,
        MONITOR,
        TASK,
    )
}
ANY_STATE = "any"


def as_data(table: Table) -> dict[str, Any]:
    """A table as JSON gives it."""
    return {
        "name": table.name,
        "about": table.about,
        "initial": str(table.initial),
        "states": [{"name": str(state), **state.value._asdict()} for state in table.states],
        "transitions": [
            {"source": str(source), "trigger": trigger, "target": str(target), "guard": guard}
            for source, trigger, target, guard in table.edges
        ],
    }


def arrows(table: Table) -> dict[tuple[str, str], str]:
    """One label for all the edges between two states. What every state has is drawn once."""
    working = [state for state in table.states if not state.value.final]
    labels: dict[tuple[str, str], dict[str, None]] = {}
    for edge in table.edges:
        is_common = all(edge._replace(source=state) in table.edges for state in working)
        ends = ANY_STATE if is_common else str(edge.source), str(edge.target)
        label = f"{edge.trigger} [{edge.guard}]" if edge.guard else edge.trigger
        labels.setdefault(ends, {})[label] = None
    return {ends: ", ".join(triggers) for ends, triggers in labels.items()}


def caption(state: States) -> str:
    """A state's name, with its deadline and whether it defers termination."""
    marks = [f"deadline {state.value.deadline:g}s"] if state.value.deadline else []
    marks += ["defers termination"] if state.value.defers else []
    return f"{state} ({', '.join(marks)})" if marks else str(state)


def mermaid(table: Table) -> str:
    """A Mermaid state diagram."""
    lines = [f'state "{caption(state)}" as {state}' for state in table.states]
    lines.append(f"[*] --> {table.initial}")
    lines += [f"{a} --> {b}: {label}" for (a, b), label in arrows(table).items()]
    lines += [f"{state} --> [*]" for state in table.states if state.value.final]
    if deferring := [str(state) for state in table.states if state.value.defers]:
        lines += ["classDef defers stroke-width:3px", f"class {','.join(deferring)} defers"]
    return "\n    ".join(["stateDiagram-v2", *lines])


def dot(table: Table) -> str:
    """A Graphviz graph."""
    lines = ["node [shape=box, style=rounded];", "start [shape=point];"]
    for state in table.states:
        step = state.value
        marks = f"penwidth={3 if step.defers else 1}, peripheries={2 if step.final else 1}"
        lines.append(f'"{state}" [label="{caption(state)}", {marks}];')
    lines.append(f'start -> "{table.initial}";')
    lines += [f'"{a}" -> "{b}" [label="{label}"];' for (a, b), label in arrows(table).items()]
    return "\n    ".join([f'digraph "{table.name}" {{', *lines]) + "\n}"


def as_json(table: Table) -> str:
    """A table as one line of JSON."""
    return json.dumps(as_data(table))


FORMATS = {"mermaid": mermaid, "dot": dot, "json": as_json}
