"""Diagrams, drawn from the tables that run."""

import json
from typing import Any

from cafleet.machines.table import State, Table


def as_data(table: Table) -> dict[str, Any]:
    return {
        "name": table.name,
        "about": table.about,
        "initial": table.states[0].name,
        "states": [state._asdict() for state in table.states],
        "transitions": [
            edge._asdict() | {"guard": edge.guard.label if edge.guard else None}
            for edge in table.edges
        ],
    }


def arrows(table: Table) -> dict[tuple[str, str], str]:
    """One label for all the edges between two states."""
    labels: dict[tuple[str, str], list[str]] = {}
    for source, trigger, target, guard in table.edges:
        label = f"{trigger} [{guard.label}]" if guard else trigger
        labels.setdefault((source, target), []).append(label)
    return {ends: ", ".join(triggers) for ends, triggers in labels.items()}


def caption(state: State) -> str:
    marks = [f"deadline {state.deadline:g}s"] if state.deadline else []
    marks += ["defers termination"] if state.defers else []
    return f"{state.name} ({', '.join(marks)})" if marks else state.name


def mermaid(table: Table) -> str:
    lines = [f'state "{caption(state)}" as {state.name}' for state in table.states]
    lines.append(f"[*] --> {table.states[0].name}")
    lines += [f"{a} --> {b}: {label}" for (a, b), label in arrows(table).items()]
    lines += [f"{state.name} --> [*]" for state in table.states if state.final]
    if deferring := [state.name for state in table.states if state.defers]:
        lines += ["classDef defers stroke-width:3px", f"class {','.join(deferring)} defers"]
    return "\n    ".join(["stateDiagram-v2", *lines])


def dot(table: Table) -> str:
    lines = ["node [shape=box, style=rounded];", "start [shape=point];"]
    for state in table.states:
        marks = f"penwidth={3 if state.defers else 1}, peripheries={2 if state.final else 1}"
        lines.append(f'"{state.name}" [label="{caption(state)}", {marks}];')
    lines.append(f'start -> "{table.states[0].name}";')
    lines += [f'"{a}" -> "{b}" [label="{label}"];' for (a, b), label in arrows(table).items()]
    return "\n    ".join([f'digraph "{table.name}" {{', *lines]) + "\n}"


def as_json(table: Table) -> str:
    return json.dumps(as_data(table))


FORMATS = {"mermaid": mermaid, "dot": dot, "json": as_json}
