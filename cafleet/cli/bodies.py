"""Text that a command is given: names, and bodies from an argument, a file or stdin."""

import os
import re
import stat
from collections.abc import Callable
from typing import Any, BinaryIO, TypeVar

import asyncclick as click

from cafleet import limits, settings
from cafleet.errors import CafleetError, UsageError

F = TypeVar("F", bound=Callable[..., Any])


class _Checked(click.ParamType):  # type: ignore[type-arg]
    name = "text"

    def __init__(self, check: Callable[[str], str]) -> None:
        self.check = check

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        try:
            return self.check(value)
        except UsageError as error:
            self.fail(str(error), param, ctx)


TEXT = _Checked(limits.utf8)
NAME = _Checked(limits.name)
DESCRIPTION = _Checked(limits.description)


def options(metavar: str) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        about = f"Read {metavar} from a UTF-8 file, or from stdin with -."
        command = click.option("--file", metavar="PATH", help=about)(command)
        return click.argument("text", metavar=f"[{metavar}]", type=TEXT, required=False)(command)

    return decorate


def check_one_source(text: str | None, file: str | None, metavar: str = "TEXT") -> None:
    if (text is None) == (file is None):
        raise click.UsageError(f"give exactly one of {metavar} and --file.")


def body(text: str | None, file: str | None, flag: str = "--file") -> str:
    if file is None:
        if not text or not text.strip():
            raise UsageError("text may not be empty.")
        return text
    if not (text := read(file, flag)).strip():
        raise CafleetError(f"{flag} {file}: {'stdin' if file == '-' else 'file'} is empty.")
    return text


def read(file: str, flag: str = "--file") -> str:
    def refuse(why: str) -> CafleetError:
        return CafleetError(f"{flag} {file}: {why}.")

    if file != "-" and not os.path.isfile(file):
        raise refuse("file does not exist or is not a regular file")
    try:
        with open(0 if file == "-" else file, "rb", closefd=file != "-") as stream:
            if why := _beyond_reach(file, stream):
                raise refuse(why)
            data = stream.read(limits.BODY_BYTES + 1)
    except OSError as error:
        raise refuse("file is not readable") from error
    if len(data) > limits.BODY_BYTES:
        raise refuse(f"it is larger than the limit of {limits.BODY_BYTES >> 20} MiB")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise refuse("file is not valid UTF-8") from error


def _beyond_reach(file: str, stream: BinaryIO) -> str | None:
    """A member must not read through cafleet what its own agent would refuse to."""
    if (reach := settings.member_reach()) is None:
        return None
    opened = os.fstat(stream.fileno())
    if file == "-":
        # A here-document is a pipe or a deleted file.
        redirected = stat.S_ISREG(opened.st_mode) and opened.st_nlink
        return "a member gives a file by its path, not by redirection" if redirected else None
    real = os.path.realpath(file)
    if (
        os.path.samestat(opened, os.stat(real))
        and any(settings.inside(real, folder) for folder in reach)
        and not re.search(r"\.env(\.(?!example$)[^/]*)?$", real)
    ):
        return None
    return "a member may send only files in its working directory, and no .env file"
