"""The coding agents. A new one is a package like these, its saved screens, and a name in AGENTS."""

from cafleet.agents.base import Agent
from cafleet.agents.claude import Claude
from cafleet.agents.codex import Codex
from cafleet.agents.opencode import Opencode
from cafleet.errors import CafleetError

AGENTS: dict[str, Agent] = {agent.name: agent for agent in (Claude(), Codex(), Opencode())}


def named(name: str) -> Agent:
    """The agent that a spec or a placement names."""
    if name not in AGENTS:
        raise CafleetError(f"invalid stored value for member_placements.coding_agent: {name}")
    return AGENTS[name]
