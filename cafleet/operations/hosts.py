"""Approving other machines."""

from cafleet.operations.caller import Caller
from cafleet.store.private import hosts


def approved(caller: Caller) -> tuple[str, ...]:
    """The machines that members may run on."""
    caller.require("host list")
    return hosts.approved()


def approve(caller: Caller, host: str) -> None:
    """Let a Director start members on a machine."""
    caller.require("host approve")
    from cafleet.system import ssh

    hosts.set_approval(ssh.destination(host), True)


def forget(caller: Caller, host: str) -> None:
    """Withdraw a machine's approval."""
    caller.require("host forget")
    hosts.set_approval(host, False)
