"""The screen rules, on screens saved from the real agents."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cafleet.agents import AGENTS, echo, reading
from cafleet.screen import Screen

SCREENS = Path(__file__).parents[1] / "screens"
STATES = {
    "working|queued": "working",
    "permission|question|trust|hooks|double-escape": "blocked",
    "idle|draft|interrupted|starting-2": "idle",
    "error-final": "failed",
    "starting-1": "starting",
    "exited": "unknown",
}
# An agent that retries is still working; one that has given up has failed.
GAVE_UP = {"codex/error-429", "opencode/error-401"}


def load(name):
    agent, stem = name.split("/")
    rows = (row.split("\t") for row in (SCREENS / agent / "meta.tsv").read_text().splitlines())
    meta = dict(field.split("=", 1) for field in next(r for r in rows if r[0] == stem)[1:])
    size = map(int, stem.rpartition("-")[2].split("x"))
    cursor = tuple(map(int, meta["cursor"].split(",")))
    ansi = (SCREENS / f"{name}.ansi").read_text()
    return AGENTS[agent].rules, Screen(ansi, *size, meta["title"], cursor, meta["cursor_on"] == "1")


@pytest.mark.parametrize(
    "name", sorted(f"{path.parent.name}/{path.stem}" for path in SCREENS.glob("*/*.ansi"))
)
def test_saved_screen(name):
    rules, screen = load(name)
    stem = name.partition("/")[2]
    expected = next((state for start, state in STATES.items() if re.match(start, stem)), None)
    expected = expected or ("failed" if name.rpartition("-")[0] in GAVE_UP else "working")
    if name.startswith("claude/working-draft"):
        expected = "idle"  # the draft hides the only cue; its session file tells the truth
    found = reading.read(rules, screen)
    assert found.activity == expected, found
    if expected in ("working", "idle", "failed"):
        drafts = {"draft": "half typed draft", "working-draft": "a draft typed while it works"}
        assert found.composer == drafts.get(stem.rpartition("-")[0], "")
        assert reading.read(rules, screen).focused
    if stem.startswith(("permission", "question", "trust")):
        assert found.dialog == stem.partition("-")[0]


def claude_screen(*above, typed="", footer="? for shortcuts"):
    rows = [*above, "─" * 40, f"❯ {typed}", "─" * 40, footer]
    return reading.read(AGENTS["claude"].rules, Screen("\n".join(rows), 40, len(rows)))


@pytest.mark.parametrize(
    "old",
    [
        ["✻ Pondering… (3s)", *[""] * 8],
        ["Do you want to proceed?", "❯ 1. Yes", "esc to cancel", "● ok"],
        ["● API Error: 429", "❯ go on", "● ok"],
    ],
)
def test_old_output_changes_nothing(old):
    assert claude_screen(*old).activity == "idle"


def test_a_frame_without_its_spinner_and_a_background_task_are_work():
    assert claude_screen("● text", footer="esc to interrupt").activity == "working"
    assert claude_screen("● text", footer="1 background task · ↓ to view").activity == "working"


@pytest.mark.parametrize(
    ("style", "typed"), [("2", ""), ("0", "approve it"), ("38;2;2;2;2", "approve it")]
)
def test_only_dim_text_is_a_suggestion(style, typed):
    assert claude_screen(typed=f"\x1b[{style}mapprove it\x1b[0m").composer == typed


PIECES = [
    "─" * 12,
    "╹" + "▀" * 12,
    "❯ ",
    "› ",
    "┃",
    "\n",
    " ",
    "\x1b[2m",
    "\x1b[7m",
    "\x1b[",
    "日",
    "a",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=40), st.integers(0, 50))
def test_any_screen_can_be_read(pieces, column):
    ansi = "".join(pieces)
    screen = Screen(ansi, 40, 10, "", (column, 0), True)
    assert len(screen.rows) == len(screen.solid_rows)
    for agent in AGENTS.values():
        found = reading.read(agent.rules, screen)
        assert found.composer is None or found.activity != "blocked"
        assert found.composer is None or echo.has_draft(found, screen) is bool(found.composer)
    assert echo.spot(screen, "[cafleet msg 1] unseen") is None
