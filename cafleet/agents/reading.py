"""Reading an agent's screen by its rules. Pure: a screen goes in and a judgement comes out."""

import re
import zlib
from enum import StrEnum, auto
from typing import NamedTuple

from cafleet.activity import Activity
from cafleet.agents.base import ScreenRules
from cafleet.screen import Screen, crop


class Dialog(StrEnum):
    """What kind of answer a dialog waits for."""

    TRUST = auto()
    PERMISSION = auto()
    QUESTION = auto()
    MENU = auto()


# Signs of a dialog that hold for any agent, and so for dialogs that nobody has seen yet.
DIALOG_KEYS = (
    r"(?i)\besc (to )?(cancel|close|dismiss|back|skip)\b"
    r"|\benter (to )?(confirm|select|continue|submit answer|submit  )|\bpress enter\b"
    r"|[\[(]y(es)?/no?[\])]|Browsing transcript"
)
DIALOG_MENU = r"(?m)^[\s┃│]*[❯›>] ?(\d+\.|Yes\b|No\b)"
DIALOG_KINDS = (
    (Dialog.TRUST, r"(?i)trust (this folder|the files|and continue)|Hooks need review"),
    (Dialog.PERMISSION, r"Do you want to|Would you like to|Yes, proceed|Permission required"),
    (Dialog.QUESTION, r"(?i)enter (to )?(select|submit)"),
)
RESTLESS = r"\b[\d.]+ ?(ms|[smh])\b|[\W_]+"
DIALOG_LETTERS = 300  # enough to tell one dialog from the next, however it is wrapped
STATUS_ROWS = 6  # a spinner further above the composer is old output


class Reading(NamedTuple):
    """What a screen says of its agent."""

    activity: Activity
    detail: str
    composer: str | None = None  # what has been typed; None where no composer was recognised
    dialog: Dialog | None = None
    progress: int = 0  # a checksum of the conversation above the composer
    focused: bool = True  # False when the composer is drawn but an overlay would take the input


class _Box(NamedTuple):
    top: int
    floor: int
    right: int


def read(rules: ScreenRules, screen: Screen) -> Reading:
    """Apply an agent's rules to a screen."""
    if not any(screen.rows):
        return Reading(Activity.STARTING, "the screen is still blank")
    box = _composer_box(rules, screen.rows)
    footer = _filled(screen.rows[box.floor + 1 :]) if box else _filled(screen.rows)[-4:]
    if cue := _dialog_cue(rules, screen, box, footer):
        recent = "\n".join(_filled(screen.rows)[-16:])
        kind = next((kind for kind, sign in DIALOG_KINDS if re.search(sign, recent)), Dialog.MENU)
        detail = "a menu is open" if kind is Dialog.MENU else f"a {kind} dialog is open"
        which = zlib.crc32(re.sub(RESTLESS, "", recent)[-DIALOG_LETTERS:].encode())
        return Reading(
            Activity.BLOCKED, f'{detail} ("{" ".join(cue.split())}")', dialog=kind, progress=which
        )
    working = _search(rules.working_footer, "\n".join(footer))
    working = working or (_search(rules.working_title, screen.title) and "spinner in the title")
    if not box:
        progress = _progress(rules, _filled(screen.rows))
        if working:
            return Reading(Activity.WORKING, f'the screen shows "{working}"', progress=progress)
        return Reading(Activity.UNKNOWN, "no rule recognises the screen", progress=progress)
    above = [crop(row, box.right).rstrip() for row in screen.rows[: box.top]]
    working = working or _search(rules.working_status, "\n".join(above[-STATUS_ROWS:]))
    conversation = "\n".join(_filled(above))
    if working:
        state, detail = Activity.WORKING, f'the screen shows "{working}"'
    elif failure := rules.failure and re.search(rules.failure, conversation, re.M):
        state, detail = Activity.FAILED, " ".join(re.split(r"\s{8}", failure[1])[0].split())[:200]
    else:
        state, detail = Activity.IDLE, "at its prompt"
    typed, progress = _typed(rules, screen, box), _progress(rules, _filled(above))
    return Reading(
        state, detail, composer=typed, progress=progress, focused=_has_focus(rules, screen, box)
    )


def _progress(rules: ScreenRules, rows: list[str]) -> int:
    """A checksum of the conversation, less spinners and timers, which move in a hang too."""
    recent = range(max(0, len(rows) - STATUS_ROWS), len(rows))
    end = next((i for i in recent if _search(rules.working_status, rows[i])), len(rows))
    return zlib.crc32(re.sub(RESTLESS, "", "\n".join(rows[:end])).encode())


def _has_focus(rules: ScreenRules, screen: Screen, box: _Box | None) -> bool:
    if not (rules.cursor_marks_focus and box and screen.cursor):
        return True
    return bool(screen.cursor_shown) and (
        rules.ceiling is not None or box.top <= screen.cursor[1] < box.floor
    )


def _search(pattern: str | None, text: str) -> str | None:
    match = re.search(pattern, text, re.M) if pattern else None
    return match[0].strip() if match else None


def _filled(rows: list[str]) -> list[str]:
    return [row for row in rows if row.strip(" ┃")]


def _dialog_cue(
    rules: ScreenRules, screen: Screen, box: _Box | None, footer: list[str]
) -> str | None:
    # With a composer on screen, whatever stands above it is only conversation.
    menu = footer if box else _filled(screen.rows)[-10:]
    overlay = None if _has_focus(rules, screen, box) else rules.overlay
    return (
        _search(DIALOG_KEYS, "\n".join(footer))
        or _search(DIALOG_MENU, "\n".join(menu))
        or _search(rules.dialog_title, screen.title)
        or _search(overlay, "\n".join(screen.rows))
    )


def _composer_box(rules: ScreenRules, rows: list[str]) -> _Box | None:
    """The lowest frame that looks like the composer, whatever footer stands below it."""
    for floor in reversed(range(len(rows))):
        if not (edge := re.match(rules.floor, rows[floor])):
            continue
        top = floor
        while top and re.match(rules.gutter, rows[top - 1]):
            top -= 1
        if top == floor or not re.match(rules.first_row, rows[top]):
            continue
        if rules.ceiling is None:
            return _Box(top, floor, edge.end())
        if top and re.match(rules.ceiling, rows[top - 1]):
            return _Box(top - 1, floor, len(rows[floor]))
    return None


def _typed(rules: ScreenRules, screen: Screen, box: _Box) -> str:
    first = box.top + (rules.ceiling is not None)
    rows = [
        re.sub(f"^(?:{rules.gutter})", "", crop(row, box.right), count=1)
        for row in screen.solid_rows[first : box.floor]
    ]
    last = len(rows) - rules.label_rows
    text = "\n".join(row.strip() for row in rows[:last]).strip()
    if _search(rules.shell_label, "\n".join(rows[last:])):
        return f"! {text}".strip()
    return "" if rules.placeholder and re.match(rules.placeholder, text) else text
