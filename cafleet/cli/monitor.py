"""`cafleet monitor`: the loop, and `scan`."""

from copy import copy

import asyncclick as click

from cafleet import settings
from cafleet.cli.arguments import fleet_argument
from cafleet.cli.common import calling
from cafleet.cli.fleet import capture
from cafleet.system import event_loop


@click.command("FLEET_ID")
@fleet_argument
@click.option("--tick", type=click.IntRange(1, 86400), help="Seconds between ticks. [default: 5]")
@click.option(
    "--interval",
    type=click.IntRange(0, 2**63 - 1),
    help="Seconds between wakes; 0 for none. [default: 600]",
)
@click.option("--supervise", is_flag=True, help="Watch the fleet in plain code, and wake no model.")
def loop(fleet_id: int, tick: int | None, interval: int | None, supervise: bool) -> None:
    """Run a fleet's one monitor loop, until it is stopped."""
    from cafleet.cli import board
    from cafleet.operations.monitoring import LoopOutput, LoopSettings, run_loop
    from cafleet.system import output

    tick = tick or settings.count("CAFLEET_MONITOR_TICK", 5) or 1
    if interval is None:
        interval = settings.count("CAFLEET_MONITOR_WAKE_INTERVAL", 600)
    caller, wanted = calling(), LoopSettings(tick=tick, interval=interval, supervise=supervise)

    async def run() -> None:
        async with board.live(fleet_id, wanted=supervise) as screen:
            streams = LoopOutput(say=output.say, warn=output.warn)
            if screen:
                streams = LoopOutput(say=screen.note, warn=screen.note, show=screen.show)
            await run_loop(caller, fleet_id, wanted, streams)

    event_loop.run(run, service=True)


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
