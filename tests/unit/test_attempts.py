"""What is done about a composer, given an earlier attempt."""

import pytest

from cafleet.agents import AGENTS, reading
from cafleet.members.attempts import Composer, Decision, decide
from cafleet.screen import Screen
from cafleet.store.private.member import Attempt

LINE = "[cafleet msg 1 from 1 now] hello "
PASTED = Attempt(text=LINE, message_ids=(1,), at=0, screen=0, copies=0)


def composer(*rows, cursor=None):
    screen, rules = Screen("\n".join(rows), 60, len(rows), cursor=cursor), AGENTS["claude"].rules
    return Composer(rules=rules, screen=screen, reading=reading.read(rules, screen))


def framed(typed="", above=""):
    return composer(above, "─" * 60, f"❯ {typed}", "─" * 60, "footer")


@pytest.mark.parametrize(
    ("seen", "earlier", "now", "decision"),
    [
        (framed(), None, 0, Decision.PASTE),
        (framed("mine"), None, 0, Decision.WAIT_FOR_DRAFT),
        (framed(LINE), PASTED, 0, Decision.FINISH),
        (framed(LINE), PASTED._replace(submitting=True), 0, Decision.FINISH),
        (framed(f"mine {LINE}"), PASTED, 9, Decision.WAIT_FOR_DRAFT),
        (framed(), PASTED._replace(submitting=True), 0, Decision.PASTE_POINTER),
        (framed(above=LINE), PASTED, 0, Decision.PASTE_POINTER),
        (composer(f"mine {LINE}"), PASTED, 9, Decision.WAIT_FOR_DRAFT),
        (framed(), PASTED, 1, Decision.WAIT_FOR_ECHO),
        (framed(), PASTED._replace(screen=framed().checksum), 9, Decision.WAIT_FOR_ECHO),
        (framed(), PASTED, 9, Decision.PASTE),
    ],
)
def test_the_decision(seen, earlier, now, decision):
    assert decide(seen, earlier, now) is decision
