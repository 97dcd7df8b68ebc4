"""`cafleet demo`."""

import asyncclick as click

from cafleet.cli.common import waits
from cafleet.cli.program import say


@click.command()
@click.option("--web", is_flag=True, help="Watch it on the dashboard, until Ctrl-C.")
@waits
async def demo(web: bool) -> None:
    """Watch scripted stand-ins do a small task. It needs no account and leaves nothing behind."""
    from cafleet.demo.stage import play, play_on_dashboard

    await (play_on_dashboard if web else play)(say)
