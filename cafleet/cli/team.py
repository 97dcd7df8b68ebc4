"""`cafleet up`, `approve`, `down` and `init`."""

import os

import asyncclick as click

from cafleet.cli.arguments import fleet_argument, json_option
from cafleet.cli.common import calling, emit, wait_for
from cafleet.errors import CafleetError
from cafleet.operations.caller import Caller
from cafleet.roles import Role
from cafleet.system.console import say, warn, write
from cafleet.text import one_line


@click.command()
@click.argument("team_file", required=False)
@click.option("--detach", is_flag=True, help="Do not switch to the Director's pane.")
@click.option("--yes", is_flag=True, help="Approve the permissions that the file asks for.")
@json_option
def up(team_file: str | None, detach: bool, yes: bool, as_json: bool) -> None:
    """Start a team, or bring back whatever is missing of it.

    TEAM_FILE is by default the cafleet.toml of this folder or of one above it in the project. With
    none, a Director starts alone.
    """
    from cafleet.operations import teams
    from cafleet.system import output

    team = teams.read_team(Caller.of_this_process(), team_file, warn)
    caller = calling()
    if (request := teams.request_for(team)).lines:
        source = "This team file widens" if not request.pending.lines else "These widen"
        _ask_approval(f"{source} what members may do:", request.lines, yes, "nothing was started")
        teams.approve(caller, request, team)
    fleet, roster = wait_for(teams.up, caller, team, output.warn)
    members = [member for member in roster if member.kind is Role.MEMBER]
    record = {
        "fleet_id": fleet.fleet_id,
        "director_member_id": fleet.director_member_id,
        "members": [{"member_id": member.member_id, "name": member.name} for member in members],
    }
    text = f"Fleet {fleet.fleet_id} is up. End it with: cafleet down {fleet.fleet_id}"
    emit(as_json, record, lambda: text)
    if not detach and os.isatty(0) and os.isatty(1):
        wait_for(teams.show_director, caller, fleet)


def _ask_approval(heading: str, lines: list[str], yes: bool, refusal: str) -> None:
    warn("\n  ".join([heading, *map(one_line, lines)]))
    if yes:
        return
    if not os.isatty(0):
        raise CafleetError(f"{refusal}; run this on a terminal, or approve with --yes")
    write("Allow this? [y/N] ", 2)
    if os.read(0, 1024).strip().lower() not in (b"y", b"yes"):
        raise CafleetError(refusal)


@click.command()
@click.option("--yes", is_flag=True, help="Do not ask.")
@json_option
def approve(yes: bool, as_json: bool) -> None:
    """Approve the agent settings that keep a member from starting here."""
    from cafleet.operations import teams

    caller = calling()
    if (request := teams.request_here(caller)).lines:
        _ask_approval(
            "These widen what members may do:", request.lines, yes, "nothing was approved"
        )
        teams.approve(caller, request)
    text = "Approved." if request.lines else "Nothing needs approval."
    emit(as_json, {"approved": request.lines}, lambda: text)


@click.command()
@fleet_argument
@json_option
def down(fleet_id: int, as_json: bool) -> None:
    """Stop a fleet's members and delete it. A worktree that holds any work is kept."""
    from cafleet.operations import teams
    from cafleet.system import output

    count, kept = wait_for(teams.down, calling(), fleet_id, output.warn if as_json else output.say)
    record = {"fleet_id": fleet_id, "deregistered_count": count, "kept_worktrees": kept}
    emit(as_json, record, lambda: f"Fleet {fleet_id} is down.")


@click.command()
def init() -> None:
    """Write a commented cafleet.toml in this folder."""
    from cafleet.operations.setup import write_team_file

    write_team_file(Caller.of_this_process())
    say("Wrote cafleet.toml. Edit it, then run: cafleet up")
