"""`cafleet up`, `down` and `init`."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING

import asyncclick as click

from cafleet import __version__, agents, settings
from cafleet.cli.common import check_role, emit, id_argument, json_option, store, waits
from cafleet.cli.program import say, warn, write
from cafleet.errors import CafleetError
from cafleet.store import approvals, installs, members
from cafleet.store.connection import Database
from cafleet.text import one_line

if TYPE_CHECKING:
    from cafleet.actors.teamfile import Team


@click.command()
@click.argument("team_file", required=False)
@click.option("--detach", is_flag=True, help="Do not switch to the Director's pane.")
@click.option("--yes", is_flag=True, help="Approve the permissions that the file asks for.")
@json_option
@waits
async def up(team_file: str | None, detach: bool, yes: bool, as_json: bool) -> None:
    """Start a team, or bring back whatever is missing of it.

    TEAM_FILE is cafleet.toml by default. With none, a Director starts alone.
    """
    from cafleet.actors import teamfile
    from cafleet.actors.team import Up, show_director

    team = teamfile.read(team_file)
    db = _set_up(team)
    await _approve(db, team, yes)
    fleet = await Up(db, team, warn).run()
    roster = [one for one in members.roster(db, fleet.fleet_id) if one.kind == "member"]
    record = {
        "fleet_id": fleet.fleet_id,
        "director_member_id": fleet.director_member_id,
        "members": [{"member_id": one.member_id, "name": one.name} for one in roster],
    }
    text = f"Fleet {fleet.fleet_id} is up. End it with: cafleet down {fleet.fleet_id}"
    emit(as_json, record, lambda: text)
    if not detach and os.isatty(0) and os.isatty(1):
        await show_director(db, fleet)


def _set_up(team: "Team") -> Database:
    needed = {plan.agent for plan in (team.director, *team.members)}
    with suppress(CafleetError):
        db = store()
        recorded = installs.recorded(db)
        rows = (recorded.get((name, agents.named(name).config_folder())) for name in needed)
        if all(row and row.cafleet_version == __version__ for row in rows):
            return db
    from cafleet.install.setup import setup

    setup(agents.AGENTS, warn)
    return store()


async def _approve(db: Database, team: "Team", yes: bool) -> None:
    import trio

    from cafleet.actors.team import records

    asked = [team.digest, *team.widenings]  # a link can change what the same text means
    if not team.widenings or records(db, team).read("approved") == asked:
        return
    warn(
        "\n  ".join(["This team file widens what members may do:", *map(one_line, team.widenings)])
    )
    if not yes:
        if not os.isatty(0):
            raise CafleetError("nothing was started; run this on a terminal, or approve with --yes")
        write("Allow this? [y/N] ", 2)
        answer = await trio.to_thread.run_sync(os.read, 0, 1024, abandon_on_cancel=True)
        if answer.strip().lower() not in (b"y", b"yes"):
            raise CafleetError("nothing was started")
    records(db, team).write("approved", asked, durable=True)
    for host in {plan.host for plan in team.members if plan.host}:
        approvals.set_approval(host, True)


@click.command()
@id_argument("fleet_id")
@json_option
@waits
async def down(fleet_id: int, as_json: bool) -> None:
    """Stop a fleet's members and delete it. A worktree that holds any work is kept."""
    from cafleet.actors import team

    count, kept = await team.down(store(), fleet_id, warn if as_json else say)
    record = {"fleet_id": fleet_id, "deregistered_count": count, "kept_worktrees": kept}
    emit(as_json, record, lambda: f"Fleet {fleet_id} is down.")


@click.command()
def init() -> None:
    """Write a commented cafleet.toml in this folder."""
    check_role()
    with open(os.path.join(settings.bundled("presets"), "cafleet.toml"), "rb") as template:
        try:
            with open("cafleet.toml", "xb") as file:
                file.write(template.read())
        except FileExistsError:
            raise CafleetError("cafleet.toml already exists") from None
    say("Wrote cafleet.toml. Edit it, then run: cafleet up")
