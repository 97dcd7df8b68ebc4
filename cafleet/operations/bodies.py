"""Bodies that a command is given in an argument, a file or stdin."""

import os
import re
import stat
from typing import BinaryIO

from cafleet import limits
from cafleet.errors import CafleetError, UsageError
from cafleet.operations.caller import Caller
from cafleet.store.private.callers import Reach


def body(caller: Caller, text: str | None, file: str | None, flag: str = "--file") -> str:
    """The text, or else the file's. Neither may be blank."""
    if file is None:
        if not text or not text.strip():
            raise UsageError("text may not be empty.")
        return text
    if not (text := read(caller, file, flag)).strip():
        raise CafleetError(f"{flag} {file}: {'stdin' if file == '-' else 'file'} is empty.")
    return text


def read(caller: Caller, file: str, flag: str = "--file") -> str:
    """The text of a file that the caller may read, or of stdin for `-`."""

    def refuse(why: str) -> CafleetError:
        return CafleetError(f"{flag} {file}: {why}.")

    if file != "-" and not os.path.isfile(file):
        raise refuse("file does not exist or is not a regular file")
    try:
        with open(0 if file == "-" else file, "rb", closefd=file != "-") as stream:
            if caller.reach is not None and (why := _forbidden(caller.reach, file, stream)):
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


def _forbidden(reach: Reach, file: str, stream: BinaryIO) -> str | None:
    """Why a member may not send this. It must not read through cafleet what its agent refuses."""
    opened = os.fstat(stream.fileno())
    if file == "-":
        # A here-document is a pipe or a deleted file.
        redirected = stat.S_ISREG(opened.st_mode) and opened.st_nlink
        return "a member gives a file by its path, not by redirection" if redirected else None
    real = os.path.realpath(file)
    if (
        os.path.samestat(opened, os.stat(real))
        and reach.can_read(real)
        and not re.search(r"\.env(\.(?!example$)[^/]*)?$", real)
    ):
        return None
    return "a member may send only files in its working directory, and none that is hidden from it"
