"""What input may be. The limits lie well above what anyone brings."""

import re

from cafleet.errors import UsageError
from cafleet.text import CONTROL

BODY_BYTES = 8 << 20  # a message or a spawn prompt
TEAM_FILE_BYTES = 1 << 20
TEAM_MEMBERS = 200
NAME_CHARACTERS = 200
DESCRIPTION_CHARACTERS = 4000
LINE_CHARACTERS = 100_000
CAPTURE_LINES = 100_000
# What every agent's shell tool shows the model uncut, with room for an envelope.
PART_BYTES = 9_000
OUTPUT_LINES = 1_900


def utf8(text: str) -> str:
    """The text, or an error if it came from bytes that are no text."""
    # Python hands over bytes that are not UTF-8 as lone surrogates.
    if re.search("[\ud800-\udfff]", text):
        raise UsageError("it is not valid UTF-8")
    return text


def _at_most(text: str, characters: int) -> str:
    if len(text) > characters:
        raise UsageError(f"it is longer than the limit of {characters} characters")
    return utf8(text)


def name(text: str) -> str:
    """The text, or an error if it cannot be a name."""
    if not text.strip() or re.search(f"[{CONTROL}]", text):
        raise UsageError("it must be one non-empty line without control characters")
    return _at_most(text, NAME_CHARACTERS)


def body(text: str) -> str:
    """The text, or an error if it cannot be a message."""
    if len(utf8(text).encode()) > BODY_BYTES:
        raise UsageError(f"text is larger than the limit of {BODY_BYTES >> 20} MiB")
    return text


def description(text: str) -> str:
    """The text, or an error if it cannot be a description or a search."""
    return _at_most(text, DESCRIPTION_CHARACTERS)


def parts(text: str) -> list[str]:
    """A body in pieces that any agent can read whole."""
    data, start, pieces = text.encode(), 0, []
    while start < len(data):
        # A character that the cut would split goes to the next piece.
        piece = data[start : start + PART_BYTES].decode(errors="ignore")
        pieces.append("\n".join(piece.split("\n")[:OUTPUT_LINES]))
        start += len(pieces[-1].encode())
    return pieces


def input_line(text: str, noun: str) -> str:
    """What `member prompt` and `member exec` may type."""
    if not text.strip() or re.search(f"[{CONTROL}]", text):
        raise UsageError(f"{noun} must be one non-empty line without control characters.")
    if len(text) > LINE_CHARACTERS:
        raise UsageError(f"{noun} is longer than the limit of {LINE_CHARACTERS} characters.")
    return text
