"""The entry point. A client's verb loads neither the servers nor an event loop."""

import gc

gc.disable()  # nothing that imports create is garbage

import asyncclick as click  # noqa: E402

from cafleet import __version__  # noqa: E402
from cafleet.capown.protocol import CapownError  # noqa: E402
from cafleet.system.program import LazyGroup, execute  # noqa: E402

VERBS = {
    "files": "read write edit ls",
    "tasks": "workers info run dispatch task cancel wait pending task-command history",
    "servers": "local master worker login invite tokens revoke setup",
}
COMMANDS = {
    verb: f"cafleet.capown.cli.{module}" for module in VERBS for verb in VERBS[module].split()
}


@click.group(cls=LazyGroup, modules=COMMANDS)
@click.option("--config", metavar="PATH", help="[default: ~/.capown/client/config.toml]")
@click.version_option(__version__, message="capown %(version)s")
def capown(config: str | None) -> None:
    """Run commands and edit files on other machines."""


def _describe(error: Exception) -> str:
    if isinstance(error, click.exceptions.NoArgsIsHelpError):
        return error.format_message()
    if isinstance(error, click.ClickException):
        return f"error[schema_invalid]: {error.format_message()}"
    return f"error[{CapownError.of(error).code}]: {error}"


def main() -> None:
    """The `capown` command."""
    execute(capown, "capown", _describe)
