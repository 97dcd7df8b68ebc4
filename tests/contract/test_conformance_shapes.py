"""What each command prints when it succeeds, to the byte and with JSON keys in order."""

import hashlib
import json
import re
import shlex
from datetime import UTC, datetime, timedelta
from importlib.metadata import version

import pytest

from tests.support.seeded import EARLY, LATE, LONG, seeded
from tests.support.world import until

NOW = "<now>"
FRESH = re.compile(r"(?!2020)\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}\+00:00")
SEND = "message send --from-member-id {} --to-member-id {} hello"
CREATE = "member create --fleet-id 1 --name bob --description Builds"


@pytest.fixture(scope="module")
def shared():
    with seeded() as world:
        yield world


@pytest.fixture
def own():
    with seeded() as world:
        yield world


def output(world, command, **options):
    done = world.run(*shlex.split(command), **options)
    assert (done.returncode, done.stderr) == (0, "")
    return FRESH.sub(NOW, done.stdout)


def line(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False) + "\n"


def check(world, *cases):
    for command, expected in cases:
        wanted = expected + "\n" if isinstance(expected, str) else line(expected)
        assert output(world, command) == wanted, command


def placement(pane, agent="claude", at=NOW):
    where = {"backend": "tmux", "mux_session": "main", "mux_window_id": "@0"}
    return where | {"mux_pane_id": pane, "coding_agent": agent, "created_at": at}


def message(number, text, ids=(4, 1), created=NOW, state="input_required", changed=None):
    return {
        "message_id": number,
        "from_member_id": ids[0],
        "to_member_id": ids[1],
        "created_at": created,
        "status_state": state,
        "status_timestamp": changed or created,
        "text": text,
    }


def detail(number, name, description, at, kind, place):
    who = {"member_id": number, "name": name, "description": description}
    return who | {"status": "active", "registered_at": at, "kind": kind, "placement": place}


def fleet(number, name, at, **rest):
    return {"fleet_id": number, "name": name, "created_at": at} | rest


def waited(member, outcome, messages):
    result = {"member_id": member, "outcome": outcome, "messages": messages}
    return result | {"notification_errors": []}


def digest(content):
    return hashlib.sha256(content.encode()).hexdigest()


FIRST, SECOND = message(1, "first\nsecond", created=EARLY), message(2, LONG, created=LATE)
INBOX = f"[2 | from:4 | {LATE}]\n{LONG[:200]}…\n\n[1 | from:4 | {EARLY}]\nfirst\nsecond"
LISTED = [
    (1, "test", NOW, 1, 4),
    (6, "borrowing", EARLY, 1, 0),
    (5, "unplaced", EARLY, 8, 1),
    (4, "orphaned", EARLY, 7, 0),
    (3, None, EARLY, None, 0),
]
COLUMNS = "{:<40}{:<40}{:<20}{:<8}{}".format
ROSTER_HEAD = (
    "  member_id  name           kind      backend   pane_id  idle\n"
    "  ---------  -------------  --------  --------  -------  ----\n"
)
READS = {
    "--version": f"cafleet {version('cafleet')}",
    "fleet list": "\n".join(
        [COLUMNS("FLEET_ID", "DIRECTOR", "NAME", "MEMBERS", "CREATED_AT")]
        + [COLUMNS(n, head or "", name or "", size, at) for n, name, at, head, size in LISTED]
    ),
    "fleet list --json": [
        fleet(n, name, at, director_member_id=head, member_count=size)
        for n, name, at, head, size in LISTED
    ],
    "fleet show 1": f"fleet_id:   1\nname:       test\ncreated_at: {NOW}",
    "fleet show 2": f"fleet_id:   2\nname:       deleted\ncreated_at: {EARLY}\ndeleted_at: {LATE}",
    "fleet show 1 --json": fleet(1, "test", NOW, deleted_at=None, director_member_id=1),
    "fleet show 2 --json": fleet(2, "deleted", EARLY, deleted_at=LATE, director_member_id=6),
    "fleet delete 2": "Deleted fleet 2. Deregistered 0 members.",
    "member show 2": "2 alice active",
    "member show 1 --json": detail(
        1, "Director", "Root Director for this fleet", NOW, "director", placement("%0")
    ),
    "member show 2 --json": detail(2, "alice", "A test member", NOW, "member", placement("%2")),
    "member show 3 --json": detail(
        3, "pending", "Seeded", EARLY, "member", placement(None, "codex", EARLY)
    ),
    "member show 4 --json": detail(4, "longer-than-its-column", "Seeded", EARLY, "member", None),
    "member list 2": "0 members.",
    "member list 2 --json": [],
    "member list 5": f"1 member:\n{ROSTER_HEAD}"
    "  8          Director       director  -         -        -",
    "message poll 1": INBOX,
    "message poll 1 --json": [SECOND, FIRST],
    "message poll 2": "No messages found.",
    "message poll 2 --json": [],
    "message show 3": f"[3 | from:4 | {LATE}]\ndone",
    "message show 2 --json": {"message": SECOND},
    "message show 3 --json": {"message": message(3, "done", (4, 1), EARLY, "completed", LATE)},
    "message wait 1": f"Messages available for member 1.\n{INBOX}",
    "message wait 1 --timeout 1800 --json": waited(1, "messages", [SECOND, FIRST]),
    "message wait 4 --timeout 1": "Timed out waiting for member 4.",
    "message wait 4 --timeout 1 --json": waited(4, "timeout", []),
}


@pytest.mark.parametrize("command", READS)
def test_reading(shared, command):
    check(shared, (command, READS[command]))


@pytest.mark.parametrize("command", ["member show 2", "message poll 1", "fleet show 1"])
def test_reading_needs_no_multiplexer(shared, command):
    assert output(shared, command, env={"TMUX": None}) == READS[command] + "\n"


@pytest.mark.parametrize(("limit", "body"), [(0, "…"), (3, "ééé…"), (201, LONG)], ids=range(3))
def test_text_bodies_are_cut_at_the_limit(shared, limit, body):
    env = {"CAFLEET_MAX_TEXT_LEN": limit}
    assert output(shared, "message show 2", env=env) == f"[2 | from:4 | {LATE}]\n{body}\n"
    assert output(shared, "message show 2 --json", env=env) == line({"message": SECOND})


def test_roster_text(shared):
    assert re.sub(r"\d+h$", "Nh", output(shared, "member list 1"), flags=re.M) == (
        f"4 members:\n{ROSTER_HEAD}"
        "  1          Director       director  claude    %0       Nh\n"
        "  2          alice          member    claude    %2       -\n"
        "  3          pending        member    codex     (pending)  -\n"
        "  4          longer-than-its-column  member    -         -        Nh\n"
    )


def test_roster_json(shared):
    keys = ("member_id", "name", "kind", "placement", "last_sent", "last_recv", "last_ack", "idle")
    rows = [
        (1, "Director", "director", placement("%0"), None, LATE, LATE, 0),
        (2, "alice", "member", placement("%2"), None, None, None, None),
        (3, "pending", "member", placement(None, "codex", EARLY), None, None, None, None),
        (4, "longer-than-its-column", "member", None, LATE, None, None, 0),
    ]
    printed = re.sub(r'"idle":\d+', '"idle":0', output(shared, "member list 1 --json"))
    assert printed == line([dict(zip(keys, row, strict=True)) for row in rows])


def test_idle_units(own):
    for minutes, shown in [(-60, "0s"), (5, r"\d+m"), (150, "2h")]:
        at = (datetime.now(UTC) - timedelta(minutes=minutes)).isoformat(timespec="microseconds")
        own.sql("UPDATE messages SET created_at = ?", at)
        assert re.fullmatch(shown, output(own, "member list 1").split()[-1])


def test_listen(shared):
    records = [
        {"event": "ready", "member_id": 1, "fleet_id": 1},
        {"event": "message", "message": FIRST},
        {"event": "message", "message": SECOND},
        {"event": "closed", "member_id": 1, "reason": "timeout"},
    ]
    printed = output(shared, "message listen 1 --timeout 2", env={"TMUX": None})
    assert printed == "".join(map(line, records))


@pytest.mark.parametrize(
    ("command", "reason"),
    [("member delete 4", "member_inactive"), ("fleet delete 1", "fleet_deleted")],
)
def test_listen_says_why_it_closed(own, command, reason):
    with own.start("message", "listen", 4, "--timeout", 60) as listener:
        assert listener.stdout.readline() == line({"event": "ready", "member_id": 4, "fleet_id": 1})
        output(own, command)
        assert listener.stdout.read() == line({"event": "closed", "member_id": 4, "reason": reason})
        assert listener.wait() == 0


@pytest.mark.parametrize(("options", "lines"), [("", 20), ("--lines 2", 2), ("--ansi", 20)])
def test_member_capture(shared, options, lines):
    content = output(shared, f"member capture 2 {options}")
    assert 0 < len(content.split("\n")) <= lines
    assert content.strip() and not content.endswith("\n")
    taken = {"member_id": 2, "pane_id": "%2", "lines": lines, "content": content}
    taken |= {"captured_at": NOW, "content_sha256": digest(content)}
    check(shared, (f"member capture 2 {options} --json", taken))


def test_capture_keeps_styles_only_on_request(own):
    own.alice.behave(suggestion="2")
    until(lambda: "approve it" in own.alice.screen())
    for command in ("member capture 2", "fleet capture 1"):
        assert "\x1b[" not in output(own, command)
        assert "\x1b[2mapprove it" in output(own, f"{command} --ansi")


def test_fleet_capture(shared):
    sections, entries = [], []
    absent = "pane not available (pending placement)"
    for number, name, kind, agent, pane in [
        (1, "Director", "director", "claude", "%0"),
        (2, "alice", "member", "claude", "%2"),
        (3, "pending", "member", "codex", None),
    ]:
        content = pane and output(shared, f"member capture {number}")
        where = f"pane={pane}; captured_at={NOW}" if pane else "pane=—"
        head = f"=== {number} ({name}; kind={kind}; coding_agent={agent}; {where}) ==="
        sections.append(f"{head}\n{content if pane else absent}")
        entry = {"member_id": number, "name": name, "kind": kind, "coding_agent": agent}
        entry |= {"pane_id": pane, "lines": 20, "content": content, "captured_at": pane and NOW}
        entry |= {"content_sha256": pane and digest(content), "error": None if pane else absent}
        entries.append(entry)
    check(shared, ("fleet capture 1", "\n\n".join(sections)), ("fleet capture 1 --json", entries))


def test_doctor(shared):
    lines = output(shared, "doctor").splitlines()
    assert (lines[0], lines[-1]) == (READS["--version"], "no issues found")
    sections = ["multiplexer", "database", "coding agents", "member permissions"]
    assert [text[2:] for text in lines if text.startswith("✓")] == [*sections, "member readiness"]
    printed = output(shared, "doctor --json")
    assert printed == line(report := json.loads(printed))
    assert list(report) == [name.replace(" ", "_") for name in sections] + [
        "issues",
        "member_readiness",
    ]


def test_setup(bare):
    created = f"Created {bare.database} and applied migrations to head (3).\n"
    assert output(bare, "setup").startswith(created)
    assert output(bare, "setup").startswith("Already at head (3); nothing to do.\n")
    check(bare, ("fleet list", "No fleets found."), ("fleet list --json", []))


def test_founding_and_deleting_fleets(bare):
    bare.install_puppets()
    bare.ok("setup")
    bare.start_tmux("claude", "")
    director = {"member_id": 2, "name": "Director", "description": "Root Director for this fleet"}
    director |= {"registered_at": NOW, "placement": placement("%0")}
    create = "fleet create --name 船団 --coding-agent claude"
    check(
        bare,
        (create, "1 director=1"),
        ("fleet delete 1", "Deleted fleet 1. Deregistered 1 members."),
        (f"{create} --json", fleet(2, "船団", NOW, director=director)),
        ("fleet delete 2 --json", {"fleet_id": 2, "deregistered_count": 1}),
    )


def test_creating_and_deleting_members(own):
    made = {"member_id": 10, "name": "bob", "registered_at": NOW, "placement": placement("%4")}
    check(
        own,
        (f"{CREATE} --coding-agent codex Wait.", "9 bob backend=codex pane=%3"),
        ("member delete 9", "Member deleted.\n  member_id: 9\n  pane_id:   %3 (killed)"),
        (f"{CREATE} Wait. --json", made),
        ("member delete 10 --json", {"member_id": 10, "pane_status": "%4 (killed)"}),
        ("member delete 3 --json", {"member_id": 3, "pane_status": "(pending — no pane)"}),
        ("member delete 4 --json", {"member_id": 4, "pane_status": "(no placement)"}),
    )


def test_placeholders(own):
    bob = own.create(prompt="{fleet_id} {member_id} {director_member_id} {coding_agent} {{x}}")
    assert bob.started()["argv"][-1] == "1 9 1 claude {x}"


def test_sending_and_acknowledging(own):
    def sent(number, ids, notified):
        result = {"message": message(number, "hello", ids), "notification_sent": notified}
        return SEND.format(*ids) + " --json", result

    check(
        own,
        (SEND.format(2, 1), f"Message sent.\n[4 | from:2 | {NOW}]\nhello"),
        sent(5, (2, 1), False),
        sent(6, (2, 2), False),
        sent(7, (1, 2), True),
        ("message ack 1", f"Message acknowledged.\n[1 | from:4 | {NOW}]\nfirst\nsecond"),
        ("message ack 2 --json", {"message": message(2, LONG, (4, 1), LATE, "completed", NOW)}),
    )
    (typed,) = until(own.alice.lines)
    assert FRESH.sub(NOW, typed).rstrip() == f"[cafleet msg 7 from 1 {NOW}] hello"


def test_bodies_are_kept_whole(own):
    body = "  {x} é\r\n\n"
    (own.project / "body").write_bytes(body.encode())
    ids = ("--from-member-id", 2, "--to-member-id", 1)
    for source in [(body,), ("--file", "body"), ("--file", "-")]:
        result = own.json("message", "send", *ids, *source, input=body, env={"TMUX": None})
        assert result["message"]["text"] == body


def test_member_prompt(own):
    check(
        own,
        (
            "member prompt 2 'say \"a\\b\"'",
            r'Sent prompt "say \"a\\b\"" to member alice (%2).',
        ),
        ("member prompt 2 again --json", {"member_id": 2, "pane_id": "%2", "text": "again"}),
    )


def test_member_exec(own):
    (own.project / "command").write_bytes(b"echo two\r\n")
    result = {"member_id": 2, "pane_id": "%2", "coding_agent": "claude", "command": "echo two"}
    check(
        own,
        (
            "member exec 2 'echo one'",
            "Dispatched native command to member 2 (%2). Inspect the pane for its result.",
        ),
        ("member exec 2 --file command --json", result | {"dispatched": True}),
    )
