"""The operations that the CLI and the dashboard call, and the actors that run the machines."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")


def run(operation: Callable[[], Awaitable[T]], *, service: bool = False) -> T:
    """The one way into an event loop. Importing trio costs more than a whole store-only verb."""
    import trio

    from cafleet.actors.runner import until_terminated

    return trio.run(until_terminated, operation, service)
