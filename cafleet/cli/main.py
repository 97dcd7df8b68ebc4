"""The `cafleet` command. Each group's module is loaded only when it is used."""

import gc

gc.disable()  # nothing that imports create is garbage, and scanning it costs 5 ms

import asyncclick as click  # noqa: E402

from cafleet import __version__  # noqa: E402
from cafleet.system.program import LazyGroup, execute  # noqa: E402

COMMANDS = {
    "up": "cafleet.cli.team",
    "down": "cafleet.cli.team",
    "init": "cafleet.cli.team",
    "approve": "cafleet.cli.team",
    "diff": "cafleet.cli.checkouts",
    "gc": "cafleet.cli.checkouts",
    "file": "cafleet.cli.file",
    "setup": "cafleet.cli.install",
    "doctor": "cafleet.cli.doctor",
    "whoami": "cafleet.cli.whoami",
    "fleet": "cafleet.cli.fleet",
    "member": "cafleet.cli.member",
    "message": "cafleet.cli.message",
    "monitor": "cafleet.cli.monitor",
    "server": "cafleet.cli.server",
    "host": "cafleet.cli.hosts",
    "link": "cafleet.cli.hosts",
    "machines": "cafleet.cli.machines",
    "demo": "cafleet.cli.demo",
    "completion": "cafleet.cli.completion",
}


@click.group(cls=LazyGroup, modules=COMMANDS)
@click.version_option(__version__, message="cafleet %(version)s")
def cafleet() -> None:
    """Run a team of coding agents in tmux or herdr panes."""


def main() -> None:
    """The `cafleet` command."""
    execute(cafleet, "cafleet")
