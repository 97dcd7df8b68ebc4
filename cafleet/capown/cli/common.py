"""What the client's verbs share."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPResponse

import asyncclick as click

from cafleet.capown import config
from cafleet.capown.client import Client
from cafleet.system.console import write, write_bytes
from cafleet.text import compact_json

COUNT = click.IntRange(1, 2**31)
SECONDS = click.IntRange(0, 2**31)
worker_argument = click.argument("worker")


def config_path() -> str:
    """The config that this command line means."""
    return config.path(click.get_current_context().find_root().params["config"])


def connect() -> Client:
    """A client with that config."""
    return Client(config.load(config_path()))


def reach(worker: str) -> tuple[Client, str]:
    """Such a client, and the id of a worker."""
    client = connect()
    return client, client.resolve(worker)


def print_json(value: object) -> None:
    """Print one line of JSON."""
    write(compact_json(value) + "\n")


class Progress:
    """On a terminal, once a transfer has taken long enough for a person to wonder."""

    def __init__(self, total: int | None, wanted: bool) -> None:
        self.total, self.wanted, self.done = total, wanted and os.isatty(2), 0
        self.next_at, self.shown = time.monotonic() + 0.2, False

    def count(self, chunk: bytes) -> bytes:
        self.done += len(chunk)
        if self.wanted and time.monotonic() >= self.next_at:
            self.next_at, self.shown = time.monotonic() + 0.1, True
            share = (
                f" of {self.total / 1e6:.0f} MB ({self.done / self.total:.0%})"
                if self.total
                else " MB"
            )
            write(f"\r\x1b[K{self.done / 1e6:.0f}{share}", 2)
        return chunk


@contextmanager
def progress(total: int | None, wanted: bool = True) -> Iterator[Progress]:
    """A progress line for the length of a transfer."""
    meter = Progress(total, wanted)
    try:
        yield meter
    finally:
        if meter.shown:
            write("\r\x1b[K", 2)


def pass_through(client: Client, response: HTTPResponse) -> None:
    """Copy a response to stdout as it comes."""
    with progress(response.length, wanted=not os.isatty(1)) as meter:
        client.copy(response, lambda chunk: write_bytes(meter.count(chunk)))
