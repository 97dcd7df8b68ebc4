"""What input may be. The limits lie well above what anyone brings."""

import re

from cafleet.errors import UsageError
from cafleet.text import CONTROL

BODY_BYTES = 8 << 20  # a message or a spawn prompt
NAME_CHARACTERS = 200
DESCRIPTION_CHARACTERS = 4000
CAPTURE_LINES = 100_000


def utf8(text: str) -> str:
    # Python hands over bytes that are not UTF-8 as lone surrogates.
    if re.search("[\ud800-\udfff]", text):
        raise UsageError("it is not valid UTF-8")
    return text


def _at_most(text: str, characters: int) -> str:
    if len(text) > characters:
        raise UsageError(f"it is longer than the limit of {characters} characters")
    return utf8(text)


def name(text: str) -> str:
    if not text.strip() or re.search(f"[{CONTROL}]", text):
        raise UsageError("it must be one non-empty line without control characters")
    return _at_most(text, NAME_CHARACTERS)


def description(text: str) -> str:
    return _at_most(text, DESCRIPTION_CHARACTERS)
