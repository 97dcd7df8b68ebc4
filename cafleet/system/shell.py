"""The shell of an agent that has no sandbox of its own.

It runs every command in cafleet's sandbox. The exception is one plain command that the member is
allowed to run outside: that is split here and executed, so no shell redirects or expands anything.
"""

import json
import os
import re
import shlex
import sys
from collections.abc import Sequence

from cafleet import settings
from cafleet.text import wildcard_matches

WORD = r"""(?:[^\s'"\\$`;&|<>()]|\\.|'[^']*'|"(?:[^"\\$`]|\\["\\])*")++"""
PLAIN = re.compile(
    rf"\s*(?P<words>{WORD}(?:[ \t]+(?!2>){WORD})*+)(?P<merged>[ \t]+2>&1)?"
    r"""(?:[ \t]*<<[ \t]*(?P<quote>['"])(?P<end>\w+)(?P=quote)[ \t]*\n"""
    r"(?P<input>(?:(?!(?P=end)$).*\n)*+)(?P=end))?\s*",
    re.M,
)
REFUSAL = (
    "cafleet: this machine has no sandbox, so you can only edit files and run these commands, one"
    " at a time and with no pipe, redirection or expansion: {}"
)


def script(outside: Sequence[str], exports: str, confined: str | None) -> str:
    """The shell itself. `confined` is the path of a script that runs a command in the sandbox."""
    from shutil import which

    inside = [confined, which("bash") or "/bin/sh"] if confined else []
    gate = [*settings.python_module(__name__), json.dumps(outside), json.dumps(inside)]
    head = f"#!/bin/sh\n{exports}"
    if not confined:
        return f'{head}exec {shlex.join(gate)} "$@"\n'
    # Python takes longer to start than the sandbox does, so only likely commands pay for it.
    starts = "|".join(shlex.quote(re.split(r"[* ]", pattern)[0]) + "*" for pattern in outside)
    check = f'case $2 in {starts}) exec {shlex.join(gate)} "$@";; esac\n' if outside else ""
    return f'{head}{check}exec {shlex.join(inside)} "$@"\n'


def main(outside: list[str], inside: list[str], arguments: list[str]) -> None:
    """Become the command, in the sandbox or outside it, or refuse it."""
    plain = PLAIN.fullmatch(arguments[-1]) if arguments else None
    words = shlex.split(plain["words"]) if plain else []
    if not (plain and any(wildcard_matches(pattern, " ".join(words)) for pattern in outside)):
        if not inside:
            sys.exit(REFUSAL.format(", ".join(outside)))
        os.execv(inside[0], [*inside, *arguments])
    if plain["merged"]:
        os.dup2(1, 2)
    if plain["end"]:
        from tempfile import TemporaryFile

        with TemporaryFile() as document:
            document.write(os.fsencode(plain["input"]))
            document.seek(0)
            os.dup2(document.fileno(), 0)
    try:
        os.execvp(words[0], words)
    except OSError as error:
        sys.exit(f"{words[0]}: {error.strerror}")


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), json.loads(sys.argv[2]), sys.argv[3:])
