"""`cafleet demo`."""

import asyncclick as click

from cafleet.cli.common import wait_for
from cafleet.operations.caller import Caller


@click.command()
@click.option("--web", is_flag=True, help="Watch it on the dashboard, until Ctrl-C.")
def demo(web: bool) -> None:
    """Watch scripted stand-ins do a small task. It needs no account and leaves nothing behind."""
    from cafleet.demo.stage import play, play_on_dashboard
    from cafleet.system import output

    Caller.of_this_process().require("demo")
    wait_for(play_on_dashboard if web else play, output.say)
