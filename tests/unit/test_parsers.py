"""Fuzzing the parsers that are ours."""

import re
import struct
from contextlib import suppress

import trio
from hypothesis import given
from hypothesis import strategies as st
from wsproto.frame_protocol import XorMaskerSimple

from cafleet.agents import checks
from cafleet.agents.claude import checks as claude_checks
from cafleet.agents.codex import checks as codex_checks
from cafleet.agents.opencode import checks as opencode_checks
from cafleet.agents.resets import reset_time
from cafleet.capown.calls import WINDOW, Call, Frame, Kind
from cafleet.capown.masking import Masker
from cafleet.capown.protocol import CapownError
from cafleet.errors import CafleetError, UsageError
from cafleet.members import prompts, teamfile
from cafleet.members.projects import TeamPlace
from cafleet.text import wildcard_matches


def pieces(*known):
    return st.lists(st.sampled_from(known) | st.text(max_size=3)).map("".join)


@given(pieces("{", "}", "{{", "}}", "{a}", "{a.b}", "{a!r}", "{0}", "{a:>9}"))
def test_placeholders_are_refused_or_mean_what_they_mean_to_python(template):
    with suppress(UsageError):
        assert prompts.substitute(template, {"a": "{x}"}) == template.format(a="{x}")
    literal = template.replace("{", "{{").replace("}", "}}")
    assert prompts.substitute(literal, {}) == template


@given(
    pieces(
        "resets ",
        "try again",
        " in ",
        "at ",
        "Feb 31",
        "99",
        "3",
        ":61",
        "pm",
        "(",
        "../",
        "UTC",
        ")",
        " days",
    )
)
def test_any_limit_banner_can_be_read(banner):
    """A reset lies ahead, but for a date of this month that has just passed."""
    now = 1.8e9
    assert (at := reset_time(banner, now)) is None or at >= now - ("Feb" in banner) * 31 * 86400
    assert at is None or re.search(r"(?i)reset|try again", banner)


VALUES = st.recursive(
    st.booleans() | st.integers() | pieces("claude", "{", "~", "/", "\0", "-"),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from([*teamfile.MEMBER_KEYS]), inner)
    ),
    max_leaves=6,
)


@given(st.dictionaries(st.sampled_from([*teamfile.MEMBER_KEYS]), VALUES, max_size=3))
def test_any_team_is_read_or_refused(member):
    document = {"director": {"coding_agent": "claude"}, "member": [{"name": "a"} | member]}
    with suppress(CafleetError):
        assert (
            len(
                teamfile._Reader(TeamPlace("/", "/team.toml", None))
                .team(document, "", True)
                .members
            )
            == 1
        )


FRAMES = st.tuples(
    st.integers(0, 9), st.booleans(), st.sampled_from([b"", b"{}", b"[]", b"\xff", b"[" * 10**5])
)


@given(st.lists(FRAMES), st.binary(max_size=40))
def test_any_frames_end_a_call_or_are_read_and_none_piles_up(frames, noise):
    with suppress(CapownError):
        assert Frame.decode(noise).encode() == noise

    async def read():
        call, received = Call(bytes(16), "", lambda frame: None), []
        for serial, (kind, in_order, payload) in enumerate(frames, 1):
            call.take(Frame.decode(struct.pack("!B16sQ", kind, b"", serial * in_order) + payload))
        call.abandon()
        with suppress(CapownError):
            await call.hear(Kind.REPLY)
            async for chunk in call.data():
                received.append(chunk)
        return received

    assert len(trio.run(read)) <= WINDOW + 1


RULES = pieces(
    "Bash(",
    ")",
    "*",
    ":*",
    " ",
    "cafleet",
    "prefix_rule(",
    "pattern=",
    "[",
    "]",
    '"',
    "//",
    "/*",
    "\n",
    "---",
    ": ",
)


@given(RULES)
def test_any_permission_rule_can_be_read(text):
    command = "cafleet message poll 1"
    if "*" not in text and not text.endswith(":"):
        covers = command.startswith(text) or text == f"{command} "
        assert claude_checks.matches(f"Bash({text}*)", command) is covers
        assert wildcard_matches(text, command) is (text == command)
    for parse in (codex_checks.rules_in, opencode_checks.jsonc, opencode_checks._front_matter):
        with suppress(*checks.UNREADABLE):
            parse(text)


@given(st.binary(min_size=4, max_size=4), st.lists(st.binary()))
def test_our_masking_is_wsprotos_however_a_frame_is_cut(key, parts):
    ours, theirs = Masker(key), XorMaskerSimple(key)
    for part in map(bytearray, parts):
        assert ours.process(part) == theirs.process(part)
