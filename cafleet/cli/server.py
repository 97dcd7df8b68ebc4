"""`cafleet server`."""

import asyncclick as click

from cafleet import settings
from cafleet.cli.common import serves
from cafleet.cli.program import say, warn
from cafleet.store import format


@click.command()
@click.option("--host", envvar="CAFLEET_BROKER_HOST", default="127.0.0.1", show_default=True)
@click.option(
    "--port",
    envvar="CAFLEET_BROKER_PORT",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
)
@serves
async def server(host: str, port: int) -> None:
    """Serve the dashboard, and print its URL."""
    from cafleet.remote.addresses import is_loopback
    from cafleet.web.server import serve

    def ready(url: str) -> None:
        say(url)
        if not is_loopback(host):
            warn("This is plain HTTP, so the network can read the token. Prefer: ssh -L")

    await serve(format.connect(settings.database_path()), host, port, ready)
