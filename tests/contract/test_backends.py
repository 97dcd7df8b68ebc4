"""One suite for every multiplexer: tmux, a fake herdr, and the fake that machines run on."""

import errno
import os
import sys
from collections import Counter

import psutil
import pytest
import trio

from cafleet.errors import MultiplexerError
from cafleet.panes import herdr
from cafleet.panes.base import MIN_HEIGHT, MIN_WIDTH
from tests.support.backends import WORLDS
from tests.support.world import alive, until

with_commands = pytest.mark.parametrize("bare", ["tmux", "herdr"], indirect=True)
only_herdr = pytest.mark.parametrize("bare", ["herdr"], indirect=True)
SLEEPER = [sys.executable, "-c", "import time; time.sleep(3600)"]


@pytest.fixture(params=WORLDS)
def bare(request, monkeypatch):
    world = WORLDS[request.param]()
    monkeypatch.setenv("PATH", world.env["PATH"])
    world.install_puppets()
    yield world
    world.close()


@pytest.fixture
def server(bare):
    bare.start_server("claude", "")
    return bare


@pytest.fixture
def world(server):
    server.ok("setup")
    server.found()
    return server


def look(world, *panes, history=0):
    return trio.run(world.multiplexer.look, panes, history)


def view(world, pane, history=0):
    return look(world, pane, history=history).views[pane]


def start(world, argv=SLEEPER):
    near = view(world, world.first_pane).location
    location = trio.run(world.multiplexer.open, near, "fleet-1", argv)
    trio.run(world.multiplexer.launch, location.pane, argv)
    return location


def puppet(world):
    member = world.add_pane("claude", "")
    until(lambda: "❯" in member.screen())
    return member


def held(result):
    assert not result["notification_sent"]
    return result["remark"]


# The interface


def test_a_look_has_the_screen_and_omits_missing_panes(server):
    member = puppet(server)
    member.behave(suggestion="2")
    until(lambda: "approve" in member.screen())
    survey = look(server, server.first_pane, member.pane, member.pane + "9")
    assert set(survey.views) == {server.first_pane, member.pane}
    seen = survey.views[member.pane]
    assert "❯ approve it" in seen.screen.rows
    assert "❯" in seen.screen.solid_rows
    assert seen.location.pane.pid == member.started()["pid"]
    assert seen.foreground.lower().startswith("python")
    assert not (seen.dead or seen.obstacle)
    assert seen.tty or not os.path.exists(server.socket)  # the fake has no terminals


def test_history_is_read_only_on_request(server):
    member = server.add_output(200)
    until(lambda: "200" in member.screen())
    assert "100" not in view(server, member.pane).screen.rows
    assert "100" in view(server, member.pane, history=150).screen.rows


def test_a_pane_runs_exactly_its_argv(server):
    argv = [*SLEEPER, "a b", "it's", '"$HOME" `id` !!', "tab\tline\nend;", "日本語", "x" * 5000]
    process = psutil.Process(start(server, argv).pane.pid)
    until(lambda: process.cmdline()[1:] == argv[1:])
    assert herdr.ARGV_VARIABLE not in process.environ()


def test_a_paste_and_each_key_arrive_exactly(server):
    member = puppet(server)
    trio.run(server.multiplexer.paste, view(server, member.pane).location.pane, "--session")
    until(lambda: "--session" in member.screen())
    for key in ("Enter", "!", "C-c", "Escape"):
        assert trio.run(server.multiplexer.press, view(server, member.pane), key)
    until(lambda: member.input() == "\x1b[200~--session\x1b[201~\r!\x03\x1b")


def test_enter_is_withheld_from_a_dialog_that_opened_since_the_view(server):
    member = puppet(server)
    before = view(server, member.pane)
    member.behave(dialog="unfamiliar")
    until(lambda: "Upgrade" in member.screen())
    assert not trio.run(server.multiplexer.press, before, "Enter")


def test_a_reused_id_is_neither_typed_into_nor_closed(server):
    old = view(server, puppet(server).pane)
    server.stop_server()
    assert look(server, old.location.pane.id).server is None
    trio.run(server.multiplexer.close, old.location.pane)
    server.start_server("claude", "")
    stranger = puppet(server)
    assert stranger.pane == old.location.pane.id
    trio.run(server.multiplexer.paste, old.location.pane, "hello")
    assert not trio.run(server.multiplexer.press, old, "Escape")
    trio.run(server.multiplexer.close, old.location.pane)
    stranger.types("mine")
    assert stranger.input() == "mine"


def test_panes_spill_before_they_get_too_small(server):
    opened = [start(server) for _ in range(14)]
    windows = Counter(location.window for location in opened)
    assert opened[0].window == view(server, server.first_pane).location.window
    assert 2 <= len(windows) <= 3
    for seen in look(server, *server.panes()).views.values():
        assert seen.screen.width >= MIN_WIDTH and seen.screen.height >= MIN_HEIGHT
    for location in opened:
        trio.run(server.multiplexer.close, location.pane)
        trio.run(server.multiplexer.tidy, location)
    assert server.panes() == [server.first_pane]


def test_a_zoomed_window_is_left_alone(server):
    first = start(server)
    server.zoom(server.first_pane)
    assert start(server).window != first.window


def test_closing_twice_is_no_error_and_tidying_evens_out(server):
    closed, *rest = [start(server) for _ in range(3)]
    for _ in range(2):
        trio.run(server.multiplexer.close, closed.pane)
    trio.run(server.multiplexer.tidy, closed)
    upper, lower = (view(server, location.pane.id).screen.height for location in rest)
    assert abs(upper - lower) <= 1


def test_a_pane_that_opens_over_another_takes_its_place(server):
    old = [start(server) for _ in range(3)][1]
    before = view(server, old.pane.id).screen
    new = trio.run(server.multiplexer.open_over, old, SLEEPER)
    trio.run(server.multiplexer.close, old.pane)
    trio.run(server.multiplexer.tidy, old)
    after = view(server, new.pane.id).screen
    assert (new.window, after.width) == (old.window, before.width)
    assert abs(after.height - before.height) <= 1


# Through the command line


@with_commands
def test_a_member_gets_its_prompt_and_one_bracketed_line(world, agent):
    member = world.spawn("--coding-agent", agent, prompt="Line one.\nIt's $two.")
    assert member.started()["argv"][-1].endswith("Line one.\nIt's $two.")
    result = world.send(member, "hello")
    assert result["notification_sent"]
    prefix = f"[cafleet msg 1 from 1 {result['message']['created_at']}]"
    assert member.input() == f"\x1b[200~{prefix} hello \x1b[201~\r"


@with_commands
def test_a_dialog_a_draft_and_scrolling_each_hold_mail(world, alice):
    alice.behave(dialog="permission")
    assert "dialog" in held(world.send(alice, "one"))
    assert alice.input() == ""
    alice.behave()
    until(lambda: alice.bodies() == ["one"] and not alice.status()["held"])

    alice.types("refactor the")
    assert "draft" in held(world.send(alice, "two"))
    alice.keys("C-c" if world.multiplexer.name == "tmux" else "ctrl+c")
    until(lambda: alice.bodies() == ["one", "two"] and not alice.status()["held"])

    world.scroll(alice.pane, back=True)
    assert "the pane is" in held(world.send(alice, "three"))
    assert "three" not in alice.input()
    world.scroll(alice.pane, back=False)
    until(lambda: alice.bodies() == ["one", "two", "three"])


@with_commands
def test_a_dialog_that_opens_after_the_paste_gets_no_enter(world, alice):
    alice.behave(dialog_after_paste=True)
    assert "dialog" in held(world.send(alice, "hello"))
    assert "\r" not in alice.input()
    alice.behave()
    assert until(alice.bodies) == ["hello"]


@with_commands
def test_an_unrecognised_screen_gets_enter_only_after_an_echo(world, alice):
    alice.behave(restyled=True)
    alice.reaches("unknown")
    assert world.send(alice, "hello")["notification_sent"]
    alice.behave(dialog="unfamiliar")
    held(world.send(alice, "again"))
    assert (alice.bodies(), alice.input().count("\r")) == (["hello"], 1)


@with_commands
def test_a_draft_on_an_unrecognised_screen_is_never_submitted(world, alice):
    alice.behave(restyled=True)
    alice.types("refactor the")
    held(world.send(alice, "hello"))
    assert "\r" not in alice.input()


@with_commands
def test_an_agent_that_ends_has_exited(world, alice):
    psutil.Process(alice.started()["pid"]).terminate()
    until(lambda: alice.pane not in world.panes())
    assert alice.status()["state"] == "exited"
    assert not world.send(alice, "hello")["notification_sent"]
    assert world.inbox(alice.id) == ["hello"]


@with_commands
def test_a_restarted_server_s_pane_is_a_stranger_s(world, alice):
    world.stop_server()
    assert "no longer running" in alice.reaches("gone")["detail"]
    world.start_server("claude", "")
    stranger = puppet(world)
    assert stranger.pane == alice.pane
    assert "restarted" in alice.reaches("gone")["detail"]
    assert not world.send(alice, "hello")["notification_sent"]
    world.ok("member", "delete", alice.id)
    assert stranger.pane in world.panes()
    assert stranger.input() == ""


@with_commands
def test_a_member_that_spilled_gets_mail_and_can_be_deleted(world):
    for _ in range(4):
        start(world)
    member = world.spawn()
    home, spilled = (view(world, p).location.window for p in (world.first_pane, member.pane))
    assert home != spilled
    assert world.send(member, "hello")["notification_sent"]
    process = psutil.Process(member.started()["pid"])
    assert world.run("member", "delete", member.id).stderr == ""
    assert member.pane not in world.panes()
    until(lambda: not alive(process) and not member.actor())


@with_commands
def test_a_slow_rc_file_that_reads_a_key_changes_nothing(world):
    (world.home / ".bashrc").write_text("sleep 2; read -r -n 1 -p 'Update? [y/N] '\n")
    member = world.spawn(prompt="Exactly this.")
    assert member.started()["argv"][-1].endswith("Exactly this.")
    assert member.input() == ""


# Where herdr differs


@only_herdr
def test_an_rc_file_that_swallows_the_launch_line_is_reported(server, monkeypatch):
    monkeypatch.setattr(herdr, "LAUNCH_SECONDS", 1)
    (server.home / ".bashrc").write_text("read -r\n")
    with pytest.raises(MultiplexerError, match="did not run the launch line"):
        start(server)


@only_herdr
def test_a_shell_that_quits_leaves_no_member(world):
    (world.home / ".bashrc").write_text("exit\n")
    with pytest.raises(AssertionError, match="pane_not_found"):
        world.create()
    assert world.panes() == [world.first_pane]
    assert len(world.json("fleet", "status", 1)) == 1


@only_herdr
def test_monitoring_never_scrolls_a_display(world, alice):
    world.send(alice, "hello")
    reads = [r["params"] for r in world.herdr.requests if r["method"] == "pane.read"]
    assert {read["source"] for read in reads} == {"visible"}


@only_herdr
def test_a_denied_socket_proves_nobody_gone(server, monkeypatch):
    pane = view(server, server.first_pane).location.pane

    async def denied(path):  # file modes would not stop root
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(trio, "open_unix_socket", denied)
    with pytest.raises(MultiplexerError, match="not permitted"):
        look(server, pane.id, "w1:p9")
    with pytest.raises(MultiplexerError, match="not permitted"):
        trio.run(server.multiplexer.close, pane)
