"""`cafleet fleet`."""

from typing import Any

import asyncclick as click

from cafleet.cli import bodies
from cafleet.cli.common import (
    AGENT,
    ansi_option,
    emit,
    id_argument,
    json_option,
    lines_option,
    store,
    table,
    waits,
)
from cafleet.cli.program import write
from cafleet.cli.shapes import member_fields
from cafleet.store import fleets
from cafleet.text import compact_json, one_line

LIST_COLUMNS = {
    "fleet_id": ("FLEET_ID", 40),
    "director_member_id": ("DIRECTOR", 40),
    "name": ("NAME", 20),
    "member_count": ("MEMBERS", 8),
    "created_at": ("CREATED_AT", 0),
}


@click.group()
def fleet() -> None:
    """Create, inspect and delete fleets."""


@fleet.command()
@click.option("--name", type=bodies.NAME, required=True, help="The fleet's name.")
@click.option("--coding-agent", type=AGENT, required=True, help="The agent in the calling pane.")
@json_option
@waits
async def create(name: str, coding_agent: str, as_json: bool) -> None:
    """Create a fleet, with the calling pane's agent as its Director."""
    from cafleet.actors.creation import create_fleet

    made, director = await create_fleet(store(), name, coding_agent)
    record = {"fleet_id": made.fleet_id, "name": made.name, "created_at": made.created_at}
    about = member_fields(director, "member_id", "name", "description", "registered_at")
    emit(as_json, record | {"director": about}, lambda: f"{made.fleet_id} director={director[0]}")


@fleet.command("list")
@json_option
def list_fleets(as_json: bool) -> None:
    """List the fleets that are not deleted, newest first."""
    rows = fleets.listing(store())

    def line(row: dict[str, Any]) -> str:
        cells = (("" if row[key] is None else row[key], w) for key, (_, w) in LIST_COLUMNS.items())
        return "".join(str(cell).ljust(width) for cell, width in cells)

    header = {key: title for key, (title, _) in LIST_COLUMNS.items()}
    emit(
        as_json, rows, lambda: "\n".join(map(line, [header, *rows])) if rows else "No fleets found."
    )


@fleet.command()
@id_argument("fleet_id")
@json_option
def show(fleet_id: int, as_json: bool) -> None:
    """Show one fleet, deleted or not."""
    record = fleets.get(store(), fleet_id)._asdict()
    keys = ["fleet_id", "name", "created_at", *(["deleted_at"] if record["deleted_at"] else [])]
    emit(as_json, record, lambda: "\n".join(f"{key + ':':12}{record[key] or ''}" for key in keys))


@fleet.command()
@id_argument("fleet_id")
@json_option
@waits
async def delete(fleet_id: int, as_json: bool) -> None:
    """Deregister a fleet and its members. Messages are kept and panes stay open."""
    from cafleet.actors.removal import FleetRemoval

    count = await FleetRemoval(store(), fleet_id).delete()
    record = {"fleet_id": fleet_id, "deregistered_count": count}
    emit(as_json, record, lambda: f"Deleted fleet {fleet_id}. Deregistered {count} members.")


@fleet.command()
@id_argument("fleet_id")
@json_option
@waits
async def status(fleet_id: int, as_json: bool) -> None:
    """Show what each member is doing, and why any mail is held."""
    from cafleet.actors.status import of_fleet

    rows = await of_fleet(store(), fleet_id)
    header = ("ID", "NAME", "KIND", "STATE", "UNREAD", "DETAIL")
    cells = [(*r[:4], r.unacked, r.detail + (f"; held: {r.held}" if r.held else "")) for r in rows]
    emit(as_json, [row._asdict() for row in rows], lambda: table(header, cells))


@fleet.command()
@id_argument("fleet_id")
@lines_option(1)
@ansi_option
@json_option
@waits
async def capture(fleet_id: int, lines: int, ansi: bool, as_json: bool) -> None:
    """Print the end of every member's pane, the Director's first."""
    from cafleet.actors.capture import Entry, of_fleet

    def section(entry: Entry) -> str:
        facts = [one_line(entry.name), f"kind={entry.kind}", f"coding_agent={entry.coding_agent}"]
        facts.append(f"pane={entry.pane_id or '—'}")
        facts += [f"captured_at={entry.captured_at}"] if entry.captured_at else []
        return f"=== {entry.member_id} ({'; '.join(facts)}) ===\n{entry.error or entry.content}"

    entries = await of_fleet(store(), fleet_id, lines, ansi)
    text = compact_json([entry._asdict() for entry in entries])
    write((text if as_json else "\n\n".join(map(section, entries))) + "\n")
