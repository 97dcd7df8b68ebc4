"""The one way into an event loop, where a termination signal becomes cancellation."""

import signal
import sys
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")

TERMINATING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run(operation: Callable[[], Awaitable[T]], *, service: bool = False) -> T:
    """Run an operation. After a signal, let its machines finish and then die by that signal.

    For a service the signal is the ordinary way to stop, and its exit code is 0.
    """
    import threading

    import trio  # which costs more than a whole verb that only uses the store

    if threading.current_thread() is not threading.main_thread():
        return trio.run(operation)
    return trio.run(_until_terminated, operation, service)


def run_in_background(operation: Callable[[], Awaitable[object]]) -> None:
    """Run a process that nobody watches, so that what ends it goes to the log."""
    from cafleet.system import log

    try:
        run(operation)
    except Exception as error:
        log.note(f"{' '.join(sys.orig_argv[3:])} ended: {log.explain(error)}")
        sys.exit(1)


async def _until_terminated(operation: Callable[[], Awaitable[T]], service: bool) -> T:
    import trio

    from cafleet.system.concurrency import bare_errors

    received: list[int] = []
    with trio.open_signal_receiver(*TERMINATING) as signals:

        async def cancel_at_a_signal() -> None:
            received.append(await anext(signals))
            nursery.cancel_scope.cancel()

        try:
            with bare_errors():
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(cancel_at_a_signal)
                    result = await operation()
                    nursery.cancel_scope.cancel()
        except Exception as error:
            if not (service and received):
                raise
            from cafleet.system import log

            log.note(f"while stopping: {error!r}")  # as from a connection that was cut off
        finally:
            for number in () if service else received:
                signal.signal(number, signal.SIG_DFL)
                signal.raise_signal(number)
    if received:
        raise SystemExit(0)
    return result
