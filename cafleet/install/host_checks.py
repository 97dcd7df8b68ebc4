"""Whether another machine could run a member."""

from typing import NamedTuple

from cafleet import __version__, agents
from cafleet.errors import CafleetError, UnreachableError
from cafleet.members import remote
from cafleet.store.private import hosts
from cafleet.system import ssh


class Check(NamedTuple):
    """One line of the report on a machine."""

    name: str
    ok: bool
    detail: str


async def examine(host: str) -> list[Check]:
    """Check the approval, ssh, and the programs there, stopping where the rest cannot be known."""
    allowed = ssh.destination(host) in hosts.approved()
    checks = [Check("approved", allowed, "yes" if allowed else f"run: cafleet host approve {host}")]
    try:
        found = (await remote.ask(host, remote.Request(action=remote.Action.SURVEY))).programs or {}
    except (UnreachableError, OSError) as error:
        remedy = f"make 'ssh {host}' work with no prompt, by a key and a known host key"
        return [*checks, Check("ssh", False, f"{error}; {remedy}")]
    except CafleetError as error:
        return [*checks, Check("ssh", True, "reachable"), Check("cafleet", False, str(error))]
    present = ", ".join(name for name in agents.AGENTS if found.get(name))
    absent = f"install one of {', '.join(agents.AGENTS)} there, and log in to it"
    return [
        *checks,
        Check("ssh", True, "reachable"),
        Check("cafleet", True, __version__),
        Check("tmux", bool(found.get("tmux")), str(found.get("tmux") or "install tmux there")),
        Check("coding agents", bool(present), present or absent),
    ]
