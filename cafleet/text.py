"""Keeping users' text inert wherever it is shown or typed."""

import json
import re
from typing import Any

CONTROL = "\x00-\x1f\x7f-\x9f"


def _hex(match: re.Match[str]) -> str:
    return f"\\x{ord(match[0]):02x}"


def one_line(text: str) -> str:
    """Fold line breaks, tabs and other controls into visible characters."""
    text = re.sub("\r\n|[\r\n\u2028\u2029]", "⏎", text).replace("\t", "␉")
    return re.sub(f"[{CONTROL}]", _hex, text)


def inert(text: str) -> str:
    """Keep lines and tabs, and spell out whatever else would drive a terminal."""
    # The set comes first, which lets the engine skip to its next member.
    return re.sub(f"[{CONTROL}](?<![\n\t])(?<!\r(?=\n))", _hex, text)


def compact_json(value: Any) -> str:
    """JSON on one line that cannot drive a terminal."""
    encoded = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    # JSON leaves DEL and the C1 controls raw, and some terminals obey them.
    return re.sub("[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", encoded)


def plural(number: int, noun: str) -> str:
    """`1 member`, `2 members`."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    """A time in its largest whole unit, up to hours."""
    whole = int(seconds)
    if whole < 60:
        return f"{whole}s"
    return f"{whole // 60}m" if whole < 3600 else f"{whole // 3600}h"


def wildcard_matches(pattern: str, command: str) -> bool:
    """Whether a command matches: `*` is any text, and a final ` *` may also be nothing."""
    return _spans(pattern, command) or (pattern.endswith(" *") and _spans(pattern[:-2], command))


def _spans(pattern: str, text: str) -> bool:
    if "*" not in pattern:
        return pattern == text
    first, *middle, last = pattern.split("*")
    position = len(first)
    # The leftmost place for each piece leaves most room for the rest, so none is tried twice.
    for piece in middle:
        if (position := text.find(piece, position)) < 0:
            return False
        position += len(piece)
    return text.startswith(first) and text[position:].endswith(last)
