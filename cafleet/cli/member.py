"""`cafleet member`."""

import re
from functools import partial

import asyncclick as click

from cafleet import limits
from cafleet.cli import bodies
from cafleet.cli.common import (
    AGENT,
    ID,
    ansi_option,
    emit,
    id_argument,
    json_option,
    lines_option,
    store,
    table,
    waits,
)
from cafleet.cli.program import warn, write
from cafleet.cli.shapes import quoted
from cafleet.errors import CafleetError
from cafleet.store import events, members
from cafleet.store.records import Member
from cafleet.text import compact_json, duration, one_line, plural

ROSTER_COLUMNS = {"member_id": 9, "name": 13, "kind": 8, "backend": 8, "pane_id": 7, "idle": 4}


@click.group()
def member() -> None:
    """Start, inspect and delete members."""


@member.command()
@click.option("--fleet-id", type=ID, required=True, help="The fleet to join.")
@click.option("--name", type=bodies.NAME, required=True, help="The member's name.")
@click.option("--description", type=bodies.DESCRIPTION, required=True, help="What it is for.")
@click.option("--coding-agent", type=AGENT, help="Its agent. The default is the Director's.")
@click.option("--model", type=bodies.TEXT, help="Passed to the agent.")
@click.option("--effort", type=bodies.TEXT, help="The agent's reasoning effort.")
@click.option("--cwd", metavar="DIR", help="Its working directory, inside this project.")
@click.option("--host", metavar="DEST", help="Run it on this approved machine; --cwd is there.")
@click.option("--worktree", is_flag=True, help="Give it a git worktree and a branch of its own.")
@click.option("--role", type=click.Choice(["monitor"]), help="Make it the fleet's one monitor.")
@click.option("--supervise", is_flag=True, help="With that role: plain code, and no PROMPT.")
@bodies.options("PROMPT")
@json_option
@waits
async def create(
    fleet_id: int,
    name: str,
    description: str,
    coding_agent: str | None,
    model: str | None,
    effort: str | None,
    cwd: str | None,
    host: str | None,
    worktree: bool,
    role: str | None,
    supervise: bool,
    text: str | None,
    file: str | None,
    as_json: bool,
) -> None:
    """Register a member and start its agent in a new pane.

    PROMPT may use {fleet_id}, {member_id}, {director_member_id} and {coding_agent}.
    """
    from cafleet.actors.creation import create_member
    from cafleet.actors.plans import Plan, project_folder

    if not supervise:
        bodies.check_one_source(text, file, "PROMPT")
    elif not role or text is not None or file is not None:
        raise click.UsageError("--supervise goes with --role monitor, and takes no PROMPT.")
    if host and role:
        raise click.UsageError("a monitor runs on this machine, so it takes no --host.")
    folder = (cwd or "") if host else project_folder(cwd)
    plan = Plan(name, description, coding_agent or "", "", folder, model, effort, host=host)
    plan = plan._replace(role=role or "member", built_in=supervise, worktree=worktree)
    read_prompt = str if supervise else partial(bodies.body, text, file)
    made = await create_member(store(), fleet_id, plan, read_prompt)
    record = made.fields("member_id", "name", "registered_at")
    agent = record["placement"]["coding_agent"]
    emit(as_json, record, lambda: f"{made.member_id} {name} backend={agent} pane={made.pane_id}")


@member.command()
@id_argument("member_id")
@json_option
@waits
async def delete(member_id: int, as_json: bool) -> None:
    """Close a member's pane, end what it started, and deregister it."""
    from cafleet.actors.removal import MemberRemoval

    pane_status, remark = await MemberRemoval(store(), member_id).delete()
    if remark:
        warn(remark)
    text = f"Member deleted.\n  member_id: {member_id}\n  pane_id:   {pane_status}"
    emit(as_json, {"member_id": member_id, "pane_status": pane_status}, lambda: text)


@member.command()
@id_argument("member_id")
@json_option
def show(member_id: int, as_json: bool) -> None:
    """Show one member; in detail with --json."""
    found = members.active(store(), member_id)
    keys = ("member_id", "name", "description", "status", "registered_at", "kind")
    emit(as_json, found.fields(*keys), lambda: f"{member_id} {found.name} {found.status}")


@member.command("list")
@id_argument("fleet_id")
@json_option
def list_members(fleet_id: int, as_json: bool) -> None:
    """List a fleet's active members."""
    db = store()
    with db.transaction("DEFERRED"):
        roster = [
            (one, members.activity(db, one.member_id)) for one in members.roster(db, fleet_id)
        ]

    def text() -> str:
        rows = [tuple(ROSTER_COLUMNS), tuple("-" * width for width in ROSTER_COLUMNS.values())]
        for one, activity in roster:
            agent = one.placement.coding_agent if one.placement else "-"
            pane = (one.pane_id or "(pending)") if one.placement else "-"
            idle = "-" if activity.idle is None else duration(activity.idle)
            rows.append((str(one.member_id), one_line(one.name), one.kind, agent, pane, idle))
        lines = ("  ".join(map(str.ljust, row, ROSTER_COLUMNS.values())).rstrip() for row in rows)
        heading = plural(len(roster), "member")
        return "\n  ".join([f"{heading}:", *lines]) if roster else f"{heading}."

    records = [m.fields("member_id", "name", "kind") | a._asdict() for m, a in roster]
    emit(as_json, records, text)


@member.command("events")
@id_argument("member_id")
@json_option
def list_events(member_id: int, as_json: bool) -> None:
    """Show a member's recent transitions, oldest first."""
    db = store()
    if not members.find(db, member_id):
        raise CafleetError(f"Member {member_id} not found")
    recent = events.recent(db, member_id)
    rows = [(e.at, e.machine, f"{e.source} --{e.trigger}--> {e.state}", e.reason) for e in recent]
    header = ("AT", "MACHINE", "TRANSITION", "REASON")
    records = [event._asdict() for event in recent]
    emit(as_json, records, lambda: table(header, rows) if rows else "No events found.")


@member.command()
@id_argument("member_id")
@click.argument("text", type=bodies.TEXT)
@json_option
@waits
async def prompt(member_id: int, text: str, as_json: bool) -> None:
    """Interrupt a member and submit one line as its user would."""
    from cafleet.actors import interruption

    target = await interruption.interrupt(
        store(), member_id, limits.input_line(text, "text"), shell=False
    )
    record = {"member_id": member_id, "pane_id": target.pane_id, "text": text}
    said = f"Sent prompt {quoted(text)} to member {target.name} ({target.pane_id})."
    emit(as_json, record, lambda: said)


@member.command("exec")
@id_argument("member_id")
@bodies.options("COMMAND")
@json_option
@waits
async def execute(member_id: int, text: str | None, file: str | None, as_json: bool) -> None:
    """Interrupt a member and run one command through its agent's shell shortcut."""
    from cafleet.actors import interruption

    bodies.check_one_source(text, file, "COMMAND")
    db = store()
    command = re.sub(r"\r?\n\Z", "", bodies.read(file)) if file is not None else text or ""
    target = await interruption.interrupt(
        db, member_id, limits.input_line(command, "command"), shell=True
    )
    assert target.placement
    record = {
        "member_id": member_id,
        "pane_id": target.pane_id,
        "coding_agent": target.placement.coding_agent,
        "command": command,
        "dispatched": True,
    }
    said = f"Dispatched native command to member {member_id} ({target.pane_id})."
    emit(as_json, record, lambda: f"{said} Inspect the pane for its result.")


@member.command()
@id_argument("member_id")
@lines_option(None)
@ansi_option
@json_option
@waits
async def capture(member_id: int, lines: int, ansi: bool, as_json: bool) -> None:
    """Print the end of a member's pane."""
    from cafleet.actors.capture import of_member

    entry = await of_member(store(), member_id, lines, ansi)
    keys = ("member_id", "pane_id", "lines", "content", "captured_at", "content_sha256")
    record = {key: getattr(entry, key) for key in keys}
    write(compact_json(record) + "\n" if as_json else entry.content or "")


@member.command()
@id_argument("member_id")
@json_option
@waits
async def ping(member_id: int, as_json: bool) -> None:
    """Have a member check its inbox and go on, without interrupting it."""
    from cafleet.actors.pings import ping_member

    target = await ping_member(store(), member_id)
    record = {"member_id": member_id, "pane_id": target.pane_id, "skipped": not target.pane_id}
    text = f"Pinged member {target.name} ({target.pane_id}) — poll keystroke dispatched."
    if not target.pane_id:
        text = (
            f"Member {target.name} has no pane yet (pending placement) — ping skipped;"
            " it will poll its inbox on spawn."
        )
    emit(as_json, record, lambda: text)


@member.command()
@id_argument("member_id")
@click.option("--fresh", is_flag=True, help="Start from its prompt, in a new conversation.")
@json_option
@waits
async def restart(member_id: int, fresh: bool, as_json: bool) -> None:
    """Start a member's agent again, with its id, its mail and its conversation."""
    from cafleet.actors.restart import restart

    _report_restart(as_json, *await restart(store(), member_id, fresh))


@member.command()
@id_argument("member_id")
@click.option("--allow", type=bodies.NAME, multiple=True, help="A shell command; * is anything.")
@click.option("--dir", "dirs", metavar="DIR", multiple=True, help="A folder that it may edit.")
@json_option
@waits
async def grant(member_id: int, allow: tuple[str], dirs: tuple[str], as_json: bool) -> None:
    """Widen what a member may do, and restart it so that this holds."""
    from cafleet.actors.restart import grant

    if not [*allow, *dirs]:
        raise click.UsageError("give --allow or --dir.")
    _report_restart(as_json, *await grant(store(), member_id, allow, dirs))


def _report_restart(as_json: bool, again: Member, resumed: bool) -> None:
    record = {"member_id": again.member_id, "pane_id": again.pane_id, "resumed": resumed}
    how = "in its conversation" if resumed else "from its prompt"
    emit(as_json, record, lambda: f"Restarted member {again.name} ({again.pane_id}) {how}.")
