"""`cafleet server`."""

from functools import partial

import asyncclick as click

from cafleet.operations.caller import Caller
from cafleet.system import event_loop
from cafleet.system.network import is_loopback


@click.command()
@click.option("--host", envvar="CAFLEET_BROKER_HOST", default="127.0.0.1", show_default=True)
@click.option(
    "--port",
    envvar="CAFLEET_BROKER_PORT",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
)
def server(host: str, port: int) -> None:
    """Serve the dashboard, and print its URL."""
    from cafleet.system import output
    from cafleet.web.server import serve

    async def ready(url: str) -> None:
        await output.say(url)
        if not is_loopback(host):
            await output.warn(
                "This is plain HTTP, so the network can read the token. Prefer: ssh -L"
            )

    event_loop.run(partial(serve, Caller.of_this_process(), host, port, ready), service=True)
