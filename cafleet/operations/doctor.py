"""Examining this machine, or another."""

from cafleet.install import doctor, host_checks
from cafleet.install.doctor import AgentState as AgentState
from cafleet.install.doctor import Report as Report
from cafleet.install.host_checks import Check
from cafleet.operations.caller import Caller


async def diagnose(caller: Caller) -> Report:
    """Examine the multiplexer, the database and each coding agent."""
    caller.require("doctor")
    return await doctor.diagnose()


async def diagnose_host(caller: Caller, host: str) -> list[Check]:
    """Examine whether another machine could run a member."""
    caller.require("doctor")
    return await host_checks.examine(host)
