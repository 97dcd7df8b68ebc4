"""`cafleet host`, and `cafleet link`, which ssh runs on the other machine."""

from functools import partial

import asyncclick as click

from cafleet import actors
from cafleet.cli.common import check_role, emit, json_option
from cafleet.cli.program import say
from cafleet.store import approvals


@click.group()
def host() -> None:
    """Say which other machines may run members."""
    check_role()


@host.command()
@click.argument("dest")
def approve(dest: str) -> None:
    """Let a Director start members, in any folder, on a machine that `ssh DEST` reaches."""
    approvals.set_approval(dest, True)
    say(f"Approved {dest}. Check it with: cafleet doctor --host {dest}")


@host.command()
@click.argument("dest")
def forget(dest: str) -> None:
    """Withdraw that. Members that are running there go on."""
    approvals.set_approval(dest, False)
    say(f"{dest} is not approved.")


@host.command("list")
@json_option
def list_hosts(as_json: bool) -> None:
    """List the approved machines."""
    emit(
        as_json, approvals.approved(), lambda: "\n".join(approvals.approved()) or "No hosts found."
    )


@click.command(hidden=True)
@click.argument("key", required=False)
def link(key: str | None) -> None:
    from cafleet.actors import outpost
    from cafleet.errors import CafleetError
    from cafleet.install.setup import setup

    def set_up(agent: str) -> None:
        said: list[str] = []
        try:
            setup([agent], said.append)
        except CafleetError as error:
            raise CafleetError("; ".join(said)) from error

    check_role()
    if key:
        outpost.attach(key)
    actors.run(partial(outpost.answer, set_up))
