"""What the command groups share: the caller, printing a result, and the way into an event loop."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, ParamSpec, TypeVar

import asyncclick as click

from cafleet.operations.caller import Caller
from cafleet.system import event_loop
from cafleet.system.console import write
from cafleet.text import compact_json, inert

P = ParamSpec("P")
T = TypeVar("T")


def calling() -> Caller:
    """The caller, with the database open: its guards come before anything else that can fail."""
    caller = Caller.of_this_process()
    click.get_current_context().call_on_close(caller.db.close)
    return caller


def wait_for(operation: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run an operation that waits or touches a pane. The others never import trio."""
    return event_loop.run(partial(operation, *args, **kwargs))


def rendered(as_json: bool, record: Any, text: Callable[[], str]) -> str:
    """A result as it is printed."""
    return (compact_json(record) if as_json else inert(text())) + "\n"


def emit(as_json: bool, record: Any, text: Callable[[], str]) -> None:
    """Print a result as JSON or as text."""
    write(rendered(as_json, record, text))


def aligned(rows: list[tuple[Any, ...]]) -> list[list[str]]:
    """Cells padded to the widths of their columns, as a terminal counts them."""
    from cafleet.screen import columns

    cells = [["-" if cell is None else str(cell) for cell in row] for row in rows]
    widths = [max(map(columns, column)) for column in zip(*cells, strict=True)]
    return [
        [cell + " " * (width - columns(cell)) for cell, width in zip(row, widths, strict=True)]
        for row in cells
    ]


def table(header: tuple[str, ...], rows: list[tuple[Any, ...]]) -> str:
    """Rows under a header, in columns."""
    return "\n".join("  ".join(row).rstrip() for row in aligned([header, *rows]))
