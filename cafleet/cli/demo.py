"""`cafleet demo`."""

import asyncclick as click

from cafleet.cli.common import waits
from cafleet.cli.program import say


@click.command()
@waits
async def demo() -> None:
    """Watch scripted stand-ins do a small task. It needs no account and leaves nothing behind."""
    from cafleet.demo.stage import play

    await play(say)
