"""`cafleet completion`."""

import asyncclick as click
from asyncclick.shell_completion import get_completion_class

from cafleet.system.console import say


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that makes a shell complete cafleet's commands.

    For bash or zsh, put `eval "$(cafleet completion bash)"` in its start-up file. For fish, put
    `cafleet completion fish | source` there.
    """
    script = get_completion_class(shell)
    assert script
    root = click.get_current_context().find_root().command
    say(script(root, {}, "cafleet", "_CAFLEET_COMPLETE").source())
