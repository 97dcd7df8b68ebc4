"""`cafleet monitor`: the loop, and `scan`."""

from copy import copy

import asyncclick as click

from cafleet import settings
from cafleet.cli.common import id_argument, serves, store
from cafleet.cli.fleet import capture
from cafleet.cli.program import say, warn


@click.command("FLEET_ID")
@id_argument("fleet_id")
@click.option("--tick", type=click.IntRange(1, 86400), help="Seconds between ticks. [default: 5]")
@click.option(
    "--interval",
    type=click.IntRange(0, 2**63 - 1),
    help="Seconds between wakes; 0 for none. [default: 600]",
)
@click.option("--supervise", is_flag=True, help="Watch the fleet in plain code, and wake no model.")
@serves
async def loop(fleet_id: int, tick: int | None, interval: int | None, supervise: bool) -> None:
    """Run a fleet's one monitor loop, until it is stopped."""
    from cafleet.actors.monitor import Cadence, Monitor
    from cafleet.actors.supervisor import Supervisor
    from cafleet.cli import board

    tick = tick or settings.count("CAFLEET_MONITOR_TICK", 5) or 1
    if interval is None:
        interval = settings.count("CAFLEET_MONITOR_WAKE_INTERVAL", 600)
    db = store()
    with board.live(fleet_id, wanted=supervise) as screen:
        log = screen.note if screen else say
        show = screen.show if screen else lambda _: None
        supervisor = Supervisor(db, fleet_id, tick, show, log) if supervise else None
        cadence = Cadence(tick, interval)
        await Monitor(db, fleet_id, cadence, log, log if screen else warn, supervisor).watch()


class _LoopOrScan(click.Group):
    async def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        return ("scan", scan, args[1:]) if args[0] == "scan" else ("", loop, args)


scan = copy(capture)
scan.name = "scan"
monitor = _LoopOrScan(
    "monitor",
    commands=[loop, scan],
    help="Watch a fleet: `monitor FLEET_ID` runs the loop, and `monitor scan` looks once.",
    subcommand_metavar="FLEET_ID | scan FLEET_ID",
    context_settings={"ignore_unknown_options": True},
)
loop.context_settings = scan.context_settings = {"ignore_unknown_options": False}
