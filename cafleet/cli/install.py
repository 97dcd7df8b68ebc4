"""`cafleet setup`."""

import asyncclick as click

from cafleet import agents
from cafleet.cli.arguments import AGENT
from cafleet.operations.caller import Caller
from cafleet.operations.setup import setup as run_setup
from cafleet.system.console import say


@click.command()
@click.option(
    "--coding-agent",
    "chosen",
    type=AGENT,
    multiple=True,
    help="Install for these agents only. Repeat it, or list several after it.",
)
@click.argument("more", type=AGENT, nargs=-1, metavar="")
def setup(chosen: tuple[str, ...], more: tuple[str, ...]) -> None:
    """Create or migrate the database, and install the skills and presets."""
    if more and not chosen:
        raise click.UsageError(f"Got unexpected extra argument ({more[0]})")
    run_setup(Caller.of_this_process(), (*chosen, *more) or agents.AGENTS, say)
