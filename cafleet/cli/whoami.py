"""`cafleet whoami`."""

import asyncclick as click

from cafleet.actors.identity import caller
from cafleet.cli.common import emit, json_option, store, table
from cafleet.store import fleets, members, messages


@click.command()
@json_option
def whoami(as_json: bool) -> None:
    """Print the calling pane's ids, its team and its unread count."""
    db = store()
    me = caller(db)
    director_id = fleets.get(db, me.fleet_id).director_member_id
    unread = messages.unread_count(db, me.member_id)
    keys = ("member_id", "name", "kind", "description")
    roster = [tuple(getattr(one, key) for key in keys) for one in members.roster(db, me.fleet_id)]
    record = {
        "fleet_id": me.fleet_id,
        "member_id": me.member_id,
        "name": me.name,
        "kind": me.kind,
        "director_member_id": director_id,
        "unread": unread,
        "members": [dict(zip(keys, row, strict=True)) for row in roster],
    }
    text = (
        f"FLEET ID: {me.fleet_id}\nYOUR MEMBER ID: {me.member_id}\n"
        f"DIRECTOR MEMBER ID: {director_id}\nUNREAD: {unread}\n\n"
    )
    emit(as_json, record, lambda: text + table(keys, roster))
