"""Input past its limit, and input that is no text."""

import re
import sys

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
