"""`cafleet machines`."""

import asyncclick as click

from cafleet.cli.arguments import json_option
from cafleet.cli.common import emit, table
from cafleet.operations.diagrams import FORMATS, TABLES
from cafleet.system.console import say


@click.group()
def machines() -> None:
    """Show the state machines that do the work."""


@machines.command("list")
@json_option
def list_machines(as_json: bool) -> None:
    """Name each machine."""
    rows = [(machine.name, machine.about) for machine in TABLES.values()]
    records = [{"name": name, "about": about} for name, about in rows]
    emit(as_json, records, lambda: table(rows[0], rows[1:]))


@machines.command()
@click.argument("name", type=click.Choice(list(TABLES)))
@click.option("--format", "form", type=click.Choice(list(FORMATS)), default="mermaid")
def show(name: str, form: str) -> None:
    """Draw a machine from the table that runs, with its deadlines and deferrals."""
    say(FORMATS[form](TABLES[name]))
