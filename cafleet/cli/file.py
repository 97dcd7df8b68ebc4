"""`cafleet file`."""

import asyncclick as click

from cafleet.cli.common import calling
from cafleet.operations import files
from cafleet.system import console


@click.group()
def file() -> None:
    """Read and write files, as a Codex member on a machine with no sandbox."""


@file.command()
@click.argument("path")
def read(path: str) -> None:
    """Print a file, or list a folder."""
    console.write(files.read(calling(), path))


@file.command(context_settings={"ignore_unknown_options": True})
@click.argument("path")
@click.argument("text")
def write(path: str, text: str) -> None:
    """Replace a file with TEXT."""
    files.write(calling(), path, text)
