"""Whether another machine could run a member."""

from typing import NamedTuple

from cafleet import __version__, agents
from cafleet.actors import hosts
from cafleet.errors import CafleetError
from cafleet.store import approvals


class Check(NamedTuple):
    name: str
    ok: bool
    detail: str


async def examine(host: str) -> list[Check]:
    allowed = approvals.destination(host) in approvals.approved()
    checks = [Check("approved", allowed, "yes" if allowed else f"run: cafleet host approve {host}")]
    try:
        found = await hosts.ask(host, do="survey")
    except (hosts.UnreachableError, OSError) as error:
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
