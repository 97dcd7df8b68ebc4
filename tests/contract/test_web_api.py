"""The dashboard's routes, its guard and its WebSocket."""

import json
import socket

import psutil
import pytest
import trio

from cafleet.store import messages
from cafleet.web.api import ANSWERS
from tests.support.web import UPGRADE
from tests.support.world import until

ROW = """message_id from_member_id from_member_name to_member_id to_member_name type status
    created_at status_timestamp origin_message_id body"""
SEND = "POST /api/messages/send"
INTERVAL = "wake_interval_seconds must be a non-negative integer"
LIMIT = "limit must be an integer between 1 and 1000"


def bodies(answer):
    return [row["body"] for row in answer["messages"]]


def test_members_and_messages(world, alice, dashboard):
    bob, silent = world.spawn(name="bob"), world.create(name="silent")
    world.ok("member", "delete", silent.id)
    sent = dashboard.ok(SEND, {"from_member_id": 1, "to_member_id": 2, "text": "first"})
    assert sent == {"message_id": 1, "status": "input_required"}
    dashboard.ok(SEND, {"from_member_id": 1, "to_member_id": "*", "text": "to all"})
    assert (alice.bodies(), bob.bodies()) == (["first", "to all"], ["to all"])
    world.ok("message", "ack", 1)
    world.ok("member", "delete", bob.id)

    assert dashboard.ok("GET /api/fleets") == world.json("fleet", "list")
    listed = dashboard.ok("GET /api/members")["members"]
    assert (listed[1], listed[-1]["name"]) == (world.json("member", "show", 2), "bob")
    rows = dashboard.ok("GET /api/timeline")["messages"]
    assert list(rows[0]) == ROW.split()
    assert [(r["message_id"], r["origin_message_id"]) for r in rows] == [(1, None), (3, 2), (2, 2)]
    assert bodies(dashboard.ok("GET /api/timeline?limit=1&before=1")) == ["to all"]
    assert bodies(dashboard.ok("GET /api/timeline?search=fir")) == ["first"]
    assert bodies(dashboard.ok("GET /api/members/2/inbox")) == ["first", "to all"]
    assert dashboard.ok("GET /api/members/ALICE/inbox") == dashboard.ok("GET /api/members/2/inbox")
    assert bodies(dashboard.ok("GET /api/members/2/sent")) == []
    assert dashboard.ok("GET /api/messages/1") == rows[0]
    monitor = dashboard.ok("GET /api/monitor")
    assert (monitor["running"], monitor["tick_seconds"]) == (False, None)
    assert [(one["name"], one["pending_count"]) for one in monitor["members"]] == [("alice", 1)]


def test_errors(world, dashboard):
    world.found()
    note = {"from_member_id": 1, "to_member_id": 1, "text": "hello"}
    for line, body, fleet, status, detail in [
        ("GET /api/members", None, None, 400, "X-Fleet-Id header required"),
        ("GET /api/members", None, "9" * 30, 400, "X-Fleet-Id must be an integer"),
        ("GET /api/members/9/sent?limit=0", None, "9", 404, "Fleet not found"),
        ("GET /api/members/2/sent?limit=0", None, "1", 404, "Member not found"),
        *(
            (f"GET /api/members/1/sent?limit={n}", None, "1", 422, LIMIT)
            for n in ("0", "1001", "1&limit=1", "+1")
        ),
        ("GET /api/timeline?before=7", None, "1", 422, "before must be"),
        ("PATCH /api/monitor", "{", "9", 422, "invalid JSON body: "),
        *(
            ("PATCH /api/monitor", {"wake_interval_seconds": n}, "9", 422, INTERVAL)
            for n in (-1, 1.0, "1", True, 2**63)
        ),
        ("PATCH /api/monitor", {"wake_interval_seconds": 1}, "1", 404, "monitor has never run"),
        ("POST /api/monitor/wake", None, "1", 404, "monitor is not running for this fleet"),
        (SEND, note | {"from_member_id": 2}, "1", 400, "from_member not in fleet"),
        (SEND, note | {"to_member_id": 2}, "1", 404, "Member not found"),
        (SEND, note | {"text": "\ud800"}, "1", 422, "it is not valid UTF-8"),
        (SEND, "[]", "1", 422, "from_member_id must be"),
        (SEND, " " * (17 << 20), "1", 413, "the request is larger"),
        ("GET /api/nothing", None, "1", 404, "Not Found"),
        ("GET /ui/../guard.py", None, "1", 404, "Not Found"),
    ]:
        found, answer = dashboard.ask(line, body, X_Fleet_Id=fleet)
        assert (found, answer["detail"][: len(detail)]) == (status, detail), line
    assert b"<title>cafleet" in dashboard.request("GET /any/page").read()


def test_the_guard(world, dashboard):
    note = {"from_member_id": 1, "to_member_id": 1, "text": "hello"}
    for line in (*(line.format(id=1) for line in ANSWERS), "GET /", "GET /ui/main.js"):
        for status, headers in [
            (401, {"Authorization": None}),
            (401, {"Authorization": "Bearer wrong"}),
            (403, {"Host": "evil.example", "Origin": "http://evil.example"}),
            (403, {"Origin": "http://127.0.0.1:1"}),
            (403, {"Origin": "null"}),
        ]:
            assert dashboard.request(line, json.dumps(note), **headers).status == status
    assert world.inbox() == []
    traded = dashboard.request(f"GET /?token={dashboard.token}", Authorization=None)
    cookie = traded.headers["set-cookie"]
    assert "HttpOnly; Path=/; SameSite=lax" in cookie
    page = dashboard.request("GET /", Authorization=None, Cookie=cookie.partition(";")[0])
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert page.status == 200


@pytest.mark.parametrize(
    ("status", "headers"),
    [(401, {"Authorization": "no"}), (403, {"Origin": "http://evil.example"})],
)
def test_the_guard_covers_the_websocket(dashboard, status, headers):
    headers = {"Host": "localhost", "Authorization": f"Bearer {dashboard.token}"} | headers
    lines = "\r\n".join(f"{name}: {value}" for name, value in headers.items())
    request = UPGRADE.replace(b"link", b"ws?fleet_id=1").replace(b"Host: x", lines.encode())
    with socket.create_connection(("127.0.0.1", dashboard.port)) as client:
        client.sendall(request + b"\r\n")
        assert client.recv(12) == f"HTTP/1.1 {status}".encode()


async def test_a_tab_that_stops_reading_slows_nobody_and_grows_nothing(world, dashboard, inside):
    stalled = world.closing.enter_context(socket.socket())
    stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    stalled.connect(("127.0.0.1", dashboard.port))
    request = UPGRADE.replace(b"link", f"ws?fleet_id=1&token={dashboard.token}".encode())
    stalled.sendall(request.replace(b"Host: x", b"Host: localhost") + b"\r\n")
    assert stalled.recv(12) == b"HTTP/1.1 101"
    memory = []
    async with dashboard.socket() as tab:
        await tab.get_message()
        for _ in range(80):
            with inside.transaction():
                last = [messages.send(inside, 1, 1, "é" * 2000) for _ in range(40)][-1]
            while f'"message_id": {last.message_id},' not in await tab.get_message():
                pass
            memory.append(psutil.Process(dashboard.process.pid).memory_info().rss)
    assert memory[-1] - memory[20] < 8 << 20  # the frames since come to 29 MB


async def test_panes_are_read_only_while_somebody_watches(world, alice, dashboard):
    calls = world.root / "calls"
    world.tmux("set-hook", "-g", "after-capture-pane", f"run-shell 'echo >> {calls}'")
    for route in ("fleets", "members", "monitor", "timeline"):
        dashboard.ok(f"GET /api/{route}")
    assert not calls.exists()
    async with dashboard.socket("fleet_id=1&member_id=2") as tab:
        with trio.fail_after(30):
            while "stand-in" not in json.loads(await tab.get_message()).get("pane", ""):
                pass
    until(lambda: not psutil.Process(dashboard.process.pid).children())
    before = calls.read_text()
    world.ok("message", "wait", 1, "--timeout", 2)
    assert calls.read_text() == before


def test_the_demo_opens_on_its_team(bare):
    demo = bare.start("demo", "--web")
    assert demo.stdout.readline().startswith("http://127.0.0.1:")
    children = psutil.Process(demo.pid).children()
    demo.terminate()
    demo.wait()
    assert psutil.wait_procs(children, 10)[1] == []
