"""`cafleet whoami`."""

import asyncclick as click

from cafleet.cli.arguments import json_option
from cafleet.cli.common import calling, emit, table
from cafleet.operations import roster


@click.command()
@json_option
def whoami(as_json: bool) -> None:
    """Print the calling pane's ids, its team and its unread count."""
    me, director_id, unread, team = roster.whoami(calling())
    keys = ("member_id", "name", "kind", "description")
    rows = [tuple(getattr(member, key) for key in keys) for member in team]
    record = {
        "fleet_id": me.fleet_id,
        "member_id": me.member_id,
        "name": me.name,
        "kind": me.kind,
        "director_member_id": director_id,
        "unread": unread,
        "members": [dict(zip(keys, row, strict=True)) for row in rows],
    }
    text = (
        f"FLEET ID: {me.fleet_id}\nYOUR MEMBER ID: {me.member_id}\n"
        f"DIRECTOR MEMBER ID: {director_id}\nUNREAD: {unread}\n\n"
    )
    emit(as_json, record, lambda: text + table(keys, rows))
