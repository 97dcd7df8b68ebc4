"""The verbs for files."""

import json
import os
from collections.abc import Iterator
from typing import BinaryIO

import asyncclick as click

from cafleet.capown.cli.common import (
    COUNT,
    pass_through,
    print_json,
    progress,
    reach,
    worker_argument,
)
from cafleet.capown.protocol import CHUNK_BYTES, CapownError, field
from cafleet.system.console import say

EDIT_TEXT_BYTES = 2 << 20


def _open(file: str | None) -> BinaryIO:
    """A local file, or stdin."""
    try:
        return open(0 if file is None else file, "rb", buffering=0)
    except OSError as error:
        raise click.UsageError(f"cannot read {file}: {error.strerror}") from error


def _chunks(source: BinaryIO) -> Iterator[bytes]:
    try:
        yield from iter(lambda: source.read(CHUNK_BYTES), b"")
    except OSError as error:  # and not to be taken for the network's
        raise CapownError("execution_failed", f"cannot read the content: {error}") from error


def _text(file: str | None) -> str:
    data = bytearray()
    for chunk in _chunks(_open(file)):
        data += chunk
        if len(data) > EDIT_TEXT_BYTES:
            raise click.UsageError(
                f"an edit's text is limited to {EDIT_TEXT_BYTES >> 20} MiB; use write"
            )
    return data.decode(errors="surrogateescape")


@click.command()
@worker_argument
@click.argument("path")
def read(worker: str, path: str) -> None:
    """[raw] Print a file, byte for byte."""
    client, worker_id = reach(worker)
    pass_through(client, client.fetch(worker_id, "file", path=path))


@click.command()
@worker_argument
@click.argument("path")
@click.option("--stdin", is_flag=True, help="Take the content from stdin.")
@click.option("--file", metavar="LOCAL", help="Take it from a local file.")
def write(worker: str, path: str, stdin: bool, file: str | None) -> None:
    """[text] Create or replace a file in one step, keeping its mode."""
    if stdin == (file is not None):
        raise click.UsageError("provide content via --stdin or --file")
    source = _open(file)
    client, worker_id = reach(worker)
    with progress(os.fstat(source.fileno()).st_size) as meter:
        written = client.upload(worker_id, path, map(meter.count, _chunks(source)))
    say(f"ok: written {written['size']} bytes to {path}")


@click.command()
@worker_argument
@click.argument("path")
@click.option("--old-file", metavar="LOCAL", help="The text to replace.")
@click.option("--new-file", metavar="LOCAL", help="What replaces it.")
@click.option("--json-stdin", is_flag=True, help='Read {"old": ..., "new": ...} from stdin.')
@click.option("--expected-hash", default="", help="Refuse unless the file has this SHA-256.")
@click.option("--dry-run", is_flag=True, help="Change nothing, and print the file's hash.")
def edit(
    worker: str,
    path: str,
    old_file: str | None,
    new_file: str | None,
    json_stdin: bool,
    expected_hash: str,
    dry_run: bool,
) -> None:
    """[text] Replace the one occurrence of a text in a file."""
    if (old_file is None, new_file is None) != (json_stdin, json_stdin):
        raise click.UsageError("provide either --old-file with --new-file, or --json-stdin")
    if json_stdin:
        try:
            given = json.loads(_text(None).removeprefix("\ufeff"))
        except (ValueError, RecursionError) as error:
            raise click.UsageError(f"stdin is not valid JSON: {error}") from error
    else:
        given = {"old": _text(old_file), "new": _text(new_file)}
    params = {
        "old": field(given, "old", str),
        "new": field(given, "new", str),
        "expected_hash": field(given, "expected_hash", str, expected_hash),
        "dry_run": field(given, "dry_run", bool, dry_run),
    }
    if unknown := given.keys() - params.keys():
        raise click.UsageError(f"unknown key '{min(unknown)}'; the keys are {', '.join(params)}")
    client, worker_id = reach(worker)
    result = client.dispatch(worker_id, "file_edit", path=path, **params)
    if params["dry_run"]:
        say(f"ok: would replace 1 occurrence in {path} (sha256 {result['sha256']})")
    else:
        say(f"ok: replaced 1 occurrence in {path}")


@click.command()
@worker_argument
@click.argument("path", default=".")
@click.option("--limit", type=COUNT, default=500, show_default=True, help="Entries at most.")
def ls(worker: str, path: str, limit: int) -> None:
    """[json] List a folder. A last entry {"truncated":true} says that it holds more."""
    client, worker_id = reach(worker)
    print_json(client.ask(worker_id, "list_dir", path=path, limit=limit))
