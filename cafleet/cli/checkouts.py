"""`cafleet diff` and `gc`."""

from typing import TYPE_CHECKING

import asyncclick as click

from cafleet.cli.arguments import json_option, member_argument
from cafleet.cli.common import calling, emit, wait_for
from cafleet.operations.names import MemberRef
from cafleet.system.console import warn
from cafleet.text import one_line, plural

if TYPE_CHECKING:
    from cafleet.operations.checkouts import Leftover


@click.command()
@member_argument
@click.option("--stat", is_flag=True, help="Show only which files change, and by how much.")
@json_option
def diff(member_id: MemberRef, stat: bool, as_json: bool) -> None:
    """Show what a member has committed, against the project's current commit."""
    from cafleet.operations import checkouts

    change = checkouts.diff(calling(), member_id, stat=stat)
    emit(as_json, change._asdict(), lambda: change.diff.removesuffix("\n") or "No change.")
    if change.uncommitted and not as_json:
        warn(f"Not shown: {plural(change.uncommitted, 'uncommitted file')}.")


@click.command()
@click.option("--discard", metavar="NAME", help="Remove this one with all that it holds.")
@json_option
def gc(discard: str | None, as_json: bool) -> None:
    """List the checkouts that were kept, and remove those that are now safe."""
    from cafleet.operations import checkouts

    if discard is None:
        found = wait_for(checkouts.collect, calling())
    else:
        found = [wait_for(checkouts.discard, calling(), discard)]
    records = [leftover._asdict() for leftover in found]
    emit(as_json, records, lambda: "\n".join(map(_line, found)) or "No checkout has been kept.")


def _line(leftover: "Leftover") -> str:
    what = f"{leftover.path} ({leftover.bytes / 1e6:.1f} MB)"
    if not leftover.reason:
        return f"Removed {what}."
    return f"{'Discarded' if leftover.removed else 'Kept'} {what}: {one_line(leftover.reason)}."
