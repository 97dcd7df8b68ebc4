"""Proving where a pasted line is. Pure, like the rest of screen reading.

Agents wrap, indent and frame what they echo, so lines are compared by their ASCII letters and
digits alone. Where no composer is recognised, the cursor and the line's own margin stand in.
"""

import re

from cafleet.agents.base import ScreenRules
from cafleet.agents.reading import Reading
from cafleet.screen import Screen, crop

# What may stand left of empty input: a frame or a prompt, but not a shell's.
BARE_MARGIN = r"[^\w!$#%/]*(\w+ ?[>❯›»][^\w!/]*)?"
# A composer that shows this much of a line's end has scrolled. Only a long prompt makes it.
SCROLLED_LETTERS = 150


def skeleton(text: str) -> str:
    """A text's ASCII letters and digits."""
    return re.sub(r"[^A-Za-z0-9]+", "", text)


def has_draft(found: Reading, screen: Screen) -> bool:
    """Whether somebody has typed something that is not yet submitted."""
    if found.composer is not None:
        return bool(found.composer)
    if not screen.cursor:
        return False
    left = crop(screen.solid_rows[screen.cursor[1]], screen.cursor[0])
    # A hidden cursor may just be parked at the end of a status line.
    at_input = screen.cursor_shown or re.match(r"\W*[>❯›»┃]", left)
    return bool(at_input) and not re.fullmatch(BARE_MARGIN, left)


def copies(screen: Screen, line: str) -> int:
    """How often a line stands on the screen."""
    return skeleton("".join(screen.rows)).count(skeleton(line) or "\0")


def in_composer(rules: ScreenRules, composer: str, line: str) -> bool:
    """Whether the line, and nothing else, is what has been typed."""
    if rules.chip and re.fullmatch(rules.chip, " ".join(composer.split())):
        return True
    typed, whole = skeleton(composer), skeleton(line)
    scrolled = len(typed) > SCROLLED_LETTERS and whole.endswith(typed)
    return scrolled or (composer[:1] == line.lstrip()[:1] and typed == whole)


def spot(screen: Screen, line: str) -> tuple[int, ...] | None:
    """The row where the line's last copy starts, and the cursor. None if text precedes the copy."""
    start = skeleton("".join(screen.rows)).rfind(skeleton(line))
    for index, row in enumerate(screen.solid_rows if start >= 0 else []):
        letters = len(skeleton(screen.rows[index]))
        if start < letters:
            margin = row[: max(0, row.find(line.lstrip()[:4]))]
            alone = len(skeleton(margin)) == start and re.fullmatch(BARE_MARGIN, margin)
            return (index, *(screen.cursor or ())) if alone else None
        start -= letters
    return None


def ends_at_cursor(screen: Screen, line: str) -> bool:
    """Whether a line is the last thing before the cursor."""
    if not screen.cursor:
        return False
    column, row = screen.cursor
    left = crop(screen.rows[row], column)
    return bool(skeleton(left)) and skeleton("".join([*screen.rows[:row], left])).endswith(
        skeleton(line)
    )
