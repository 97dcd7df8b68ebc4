"""Calling the person, when it is the Director that is stuck."""

import os
import subprocess
from contextlib import suppress

import trio

from cafleet import panes
from cafleet.activity import Activity
from cafleet.errors import CafleetError
from cafleet.panes.base import View
from cafleet.store.records import Member
from cafleet.system.clock import now
from cafleet.text import compact_json

COMMAND_SECONDS = 5


async def call_person(
    director: Member, activity: Activity, evidence: str, view: View | None
) -> bool:
    """Show a message where a pane is, and run the user's command. False if that command failed."""
    text = f"cafleet: the Director of fleet {director.fleet_id} is {activity} and needs you"
    if view:
        with suppress(CafleetError, OSError):
            await panes.owner(view.location.pane).announce(view, text)
    if not (command := os.environ.get("CAFLEET_NOTIFY_COMMAND")):
        return True
    event = {
        "fleet_id": director.fleet_id,
        "member_id": director.member_id,
        "name": director.name,
        "state": activity,
        "detail": evidence,
        "pane_id": director.pane_id,
        "at": now(),
    }
    with trio.move_on_after(COMMAND_SECONDS):
        done = await trio.run_process(
            command,
            shell=True,
            stdin=(compact_json(event) + "\n").encode(),
            stdout=subprocess.DEVNULL,
            check=False,
        )
        return not done.returncode
    return False
