"""`cafleet host`, and `cafleet link`, which ssh runs on the other machine."""

import asyncclick as click

from cafleet.cli.arguments import json_option
from cafleet.cli.common import emit, wait_for
from cafleet.operations import hosts
from cafleet.operations.caller import Caller
from cafleet.system.console import say


@click.group()
def host() -> None:
    """Say which other machines may run members."""


@host.command()
@click.argument("dest")
def approve(dest: str) -> None:
    """Let a Director start members, in any folder, on a machine that `ssh DEST` reaches."""
    hosts.approve(Caller.of_this_process(), dest)
    say(f"Approved {dest}. Check it with: cafleet doctor --host {dest}")


@host.command()
@click.argument("dest")
def forget(dest: str) -> None:
    """Withdraw that. Members that are running there go on."""
    hosts.forget(Caller.of_this_process(), dest)
    say(f"{dest} is not approved.")


@host.command("list")
@json_option
def list_hosts(as_json: bool) -> None:
    """List the approved machines."""
    approved = hosts.approved(Caller.of_this_process())
    emit(as_json, approved, lambda: "\n".join(approved) or "No hosts found.")


@click.command(hidden=True)
@click.argument("key", required=False)
def link(key: str | None) -> None:
    """Be the far end of a link, or with KEY show that member's pane."""
    from cafleet.operations import link_host

    if key:
        link_host.attach(Caller.of_this_process(), key)
    wait_for(link_host.answer, Caller.of_this_process())
