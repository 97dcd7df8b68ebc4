"""Input past its limit, input that is no text, and fuzzing of the parsers that are ours."""

import re
import struct
import sys
from contextlib import suppress

import trio
from hypothesis import given
from hypothesis import strategies as st
from wsproto.frame_protocol import XorMaskerSimple

from cafleet.actors import prompts, teamfile
from cafleet.agents.usage import reset_time
from cafleet.errors import CafleetError, UsageError
from cafleet.install import checks, claude_rules, codex_checks, opencode_checks
from cafleet.remote.calls import WINDOW, Call, Frame, Kind
from cafleet.remote.masking import Masker
from cafleet.remote.protocol import CapownError

SEND = ("message", "send", "--from-member-id", 1, "--to-member-id", 1)
CREATE = ("member", "create", "--fleet-id", 1, "--description", "d", "--name")


def test_what_is_past_a_limit_is_refused_in_little_memory(world):
    with open(world.project / "huge", "wb") as file:
        file.truncate(20 << 30)
    if sys.platform == "linux":
        world.prefix = ["prlimit", f"--as={500 << 20}"]
    for command, text in [
        ((*SEND, "--file", "huge"), "limit of 8 MiB"),
        ((*SEND, "--file", "/dev/zero"), "not a regular file"),
        ((*CREATE, "n", "--file", "huge"), "limit of 8 MiB"),
        ((*CREATE, "n" * 201, "Go."), "limit of 200 characters"),
        ((*CREATE, "a\x1b[2J", "Go."), "control characters"),
        ((*CREATE, b"\xff", "Go."), "not valid UTF-8"),
        ((*CREATE, "n", "--model", b"\xff", "Go."), "not valid UTF-8"),
        ((*CREATE, "n", "--cwd", b"\xff", "Go."), "not a folder"),
        ((*CREATE, "n", "--host", b"\xff", "Go."), "not approved"),
        ((*SEND, b"\xff"), "not valid UTF-8"),
        (("message", "history", 1, "--search", b"\xff"), "not valid UTF-8"),
        (("message", "show", 2**63), "not in the range"),
        (("message", "show", "9" * 5000), "not a valid integer"),
        (("member", "capture", 1, "--lines", 100_001), "not in the range"),
        (("up", "huge"), "limit of 1 MiB"),
        (("up", b"\xff"), "no such file"),
        (("server", "--host", b"\xff"), "cannot listen"),
    ]:
        done = world.run(*command)
        assert (done.returncode in (1, 2), text in done.stderr) == (True, True), done.stderr
    assert (world.inbox(), world.panes()) == ([], ["%0"])


def test_nothing_stored_drives_the_readers_terminal(world, alice):
    hostile = "\x1b]0;title\x07\x9b2J\rover"
    world.send(1, hostile)
    world.sql("UPDATE members SET name = ?1, description = ?1", hostile)
    world.sql("UPDATE fleets SET name = ?", hostile)
    for command in (
        *(f"message {verb} 1" for verb in ("poll", "show", "wait", "history", "receive")),
        *(f"fleet {verb} 1" for verb in ("show", "status", "capture")),
        *("fleet list", "member list 1", "member show 2", "whoami"),
    ):
        for form in ((), ("--json",)):
            assert not re.search("[\x1b\x07\x9b\r]", world.ok(*command.split(), *form)), command


def test_a_prompt_file_as_people_save_it(world):
    member = world.create(prompt="\ufeffÉcris {member_id}.\r\n\r\nMerci")
    assert member.started()["argv"][-1].split() == ["Écris", "2.", "Merci"]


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
    assert (reset_time(banner, 1.8e9) or 1e9) >= 1e9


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
        assert len(teamfile._Reader("cafleet.toml").team(document, "").members) == 1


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
    assert claude_rules.matches(f"Bash({text}*)", command) in (True, False)
    if "*" not in text:
        assert checks.wildcard_matches(text, command) is (text == command)
    for parse in (codex_checks._rules, opencode_checks._jsonc, opencode_checks._front_matter):
        with suppress(*checks.UNREADABLE):
            parse(text)


@given(st.binary(min_size=4, max_size=4), st.lists(st.binary()))
def test_our_masking_is_wsprotos_however_a_frame_is_cut(key, parts):
    ours, theirs = Masker(key), XorMaskerSimple(key)
    for part in map(bytearray, parts):
        assert ours.process(part) == theirs.process(part)
