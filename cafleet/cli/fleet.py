"""`cafleet fleet`."""

from functools import partial
from typing import Any

import asyncclick as click

from cafleet.cli.arguments import (
    AGENT,
    NAME,
    TEXT,
    ansi_option,
    fleet_argument,
    json_option,
    lines_option,
)
from cafleet.cli.common import calling, emit, rendered, wait_for
from cafleet.operations import bodies, roster
from cafleet.system import event_loop
from cafleet.system.console import write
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
@click.option("--name", type=NAME, required=True, help="The fleet's name.")
@click.option("--coding-agent", type=AGENT, required=True, help="The agent in the calling pane.")
@click.option("--monitor", "built_in", is_flag=True, help="Start a monitor that needs no model.")
@click.option("--monitor-file", metavar="PATH", help="Start an agent as monitor, with this prompt.")
@click.option("--monitor-model", type=TEXT, help="That agent's model.")
@json_option
def create(
    name: str,
    coding_agent: str,
    built_in: bool,
    monitor_file: str | None,
    monitor_model: str | None,
    as_json: bool,
) -> None:
    """Create a fleet, with the calling pane's agent as its Director."""
    from cafleet.operations.teams import NewMonitor, create_fleet

    if built_in and monitor_file is not None:
        raise click.UsageError("give only one of --monitor and --monitor-file.")
    if monitor_model is not None and monitor_file is None:
        raise click.UsageError("--monitor-model needs --monitor-file.")

    caller, monitor = calling(), NewMonitor() if built_in else None
    if monitor_file is not None:
        read_prompt = partial(bodies.body, caller, None, monitor_file, "--monitor-file")
        monitor = NewMonitor(read_prompt=read_prompt, model=monitor_model)
    made, founders = wait_for(create_fleet, caller, name, coding_agent, monitor)
    record = {"fleet_id": made.fleet_id, "name": made.name, "created_at": made.created_at}
    keys = ("member_id", "name", "description", "registered_at")
    ids = " ".join(f"{one.kind}={one.member_id}" for one in founders)
    about = {one.kind: one.fields(*keys) for one in founders}
    emit(as_json, record | about, lambda: f"{made.fleet_id} {ids}")


@fleet.command("list")
@json_option
def list_fleets(as_json: bool) -> None:
    """List the fleets that are not deleted, newest first."""
    rows = [row._asdict() for row in roster.list_fleets(calling())]

    def line(row: dict[str, Any]) -> str:
        cells = (("" if row[key] is None else row[key], w) for key, (_, w) in LIST_COLUMNS.items())
        return "".join(str(cell).ljust(width) for cell, width in cells)

    header = {key: title for key, (title, _) in LIST_COLUMNS.items()}
    emit(
        as_json, rows, lambda: "\n".join(map(line, [header, *rows])) if rows else "No fleets found."
    )


@fleet.command()
@fleet_argument
@json_option
def show(fleet_id: int, as_json: bool) -> None:
    """Show one fleet, deleted or not."""
    record = roster.show_fleet(calling(), fleet_id)._asdict()
    keys = ["fleet_id", "name", "created_at", *(["deleted_at"] if record["deleted_at"] else [])]
    emit(as_json, record, lambda: "\n".join(f"{key + ':':12}{record[key] or ''}" for key in keys))


@fleet.command()
@fleet_argument
@json_option
def delete(fleet_id: int, as_json: bool) -> None:
    """Deregister a fleet and its members. Messages are kept and panes stay open."""
    from cafleet.operations.teams import delete_fleet

    count = wait_for(delete_fleet, calling(), fleet_id)
    record = {"fleet_id": fleet_id, "deregistered_count": count}
    emit(as_json, record, lambda: f"Deleted fleet {fleet_id}. Deregistered {count} members.")


@fleet.command()
@fleet_argument
@click.option("--watch", is_flag=True, help="Keep it up to date, the most urgent first.")
@json_option
def status(fleet_id: int, watch: bool, as_json: bool) -> None:
    """Show what each member is doing, and why any mail is held."""
    from cafleet.cli import board
    from cafleet.operations.monitoring import Status, fleet_status, watch_status
    from cafleet.system import output

    def as_text(rows: list[Status]) -> str:
        return rendered(as_json, [row.record() for row in rows], lambda: board.plain(rows))

    async def print_rows(rows: list[Status]) -> None:
        await output.write(as_text(rows))

    async def follow() -> None:
        async with board.live(fleet_id, wanted=not as_json) as screen:
            await watch_status(caller, fleet_id, screen.show if screen else print_rows)

    caller = calling()
    if watch:
        event_loop.run(follow, service=True)
    else:
        write(as_text(wait_for(fleet_status, caller, fleet_id)))


@fleet.command()
@fleet_argument
@lines_option(1)
@ansi_option
@json_option
def capture(fleet_id: int, lines: int, ansi: bool, as_json: bool) -> None:
    """Print the end of every member's pane, the Director's first."""
    from cafleet.operations.panes import Capture, capture_fleet

    def section(entry: Capture) -> str:
        facts = [one_line(entry.name), f"kind={entry.kind}", f"coding_agent={entry.coding_agent}"]
        facts.append(f"pane={entry.pane_id or '—'}")
        facts += [f"captured_at={entry.captured_at}"] if entry.captured_at else []
        return f"=== {entry.member_id} ({'; '.join(facts)}) ===\n{entry.error or entry.content}"

    entries = wait_for(capture_fleet, calling(), fleet_id, lines, ansi)
    text = compact_json([entry._asdict() for entry in entries])
    write((text if as_json else "\n\n".join(map(section, entries))) + "\n")
