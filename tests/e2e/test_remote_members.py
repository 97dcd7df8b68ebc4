"""Members on other machines, through a real sshd."""

import json
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from tests.support import network as networks
from tests.support.real import ScriptedModel
from tests.support.world import Member, until

pytestmark = pytest.mark.multihost


@pytest.fixture
def network(bare):
    with closing(networks.home(bare)) as made:
        yield made


@pytest.fixture
def far(bare, network):
    host = network.ssh_host("far")
    bare.ok("host", "approve", "far")
    host.member = bare.spawn("--host", "far")
    host.agent = Member(host.world, host.member.id, "%0")
    return host


def start_as(puppet, *arguments):
    """A command as the member's agent would run it."""
    started = puppet.started()
    argv, streams = (
        ["cafleet", *map(str, arguments)],
        {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE},
    )
    return puppet.world.popen(argv, env=started["env"], cwd=started["cwd"], text=True, **streams)


def run_as(puppet, *arguments):
    process = start_as(puppet, *arguments)
    return *process.communicate(), process.returncode


def reply(sender, text, recipient=1):
    return "message", "send", "--from-member-id", sender, "--to-member-id", recipient, text


@pytest.mark.agents
def test_a_round_trip_with_a_local_and_two_remote_members(bare, network, far, agent):
    model = ScriptedModel(distant := network.other_world())
    network.ssh_host("real", distant)
    bare.ok("host", "approve", "real")
    local = bare.spawn()
    real = bare.create("--host", "real", "--cwd", "project", "--coding-agent", agent)
    model.heard("Stand by.")
    real.reaches("idle")
    for puppet in (far.agent, local):
        assert bare.send(puppet.id, "ping")["notification_sent"]
        assert puppet.bodies() == ["ping"]
        assert run_as(puppet, *reply(puppet.id, "pong"))[2] == 0
    # With a redirection Codex runs the command inside its sandbox.
    command = " ".join(map(str, reply(real.id, "real-pong"))) + (
        " 2>&1" if agent == "codex" else ""
    )
    assert "Message sent." in model.result_of(real, run=f"cafleet {command}")
    assert bare.inbox() == ["pong", "pong", "real-pong"]
    assert f"YOUR MEMBER ID: {real.id}" in model.result_of(real, run="cafleet whoami")
    until(lambda: "ok" in bare.ok("member", "capture", real.id, "--lines", 100).split())
    bare.ok("down", 1)
    until(lambda: not distant.processes("--") and not far.world.processes("puppet"))


def test_its_verbs_answer_as_they_do_at_home(bare, far):
    local = bare.spawn(name="local")
    bare.send(far.member, "long " * 500)
    for verb in (
        ("message", "poll", 2),
        ("message", "show", 1, "--json"),
        ("message", "wait", 2),
        reply(2, "x", 99),
        ("message", "ack", 99),
    ):
        done = bare.run(*verb)
        assert run_as(far.agent, *verb) == (done.stdout, done.stderr, done.returncode)
    assert "long " * 500 in run_as(far.agent, "message", "receive", 2)[0]
    until(lambda: bare.inbox(2) == [])
    sent = json.loads(run_as(far.agent, *reply(2, "sideways", local.id), "--json")[0])
    assert (sent["notification_sent"], local.bodies()) == (True, ["sideways"])
    assert sent["message"] == bare.json("message", "show", 2)["message"]

    far.agent.behave(dialog="permission")
    assert "is held: a permission dialog" in bare.send(far.member, "held")["remark"]
    far.member.reaches("blocked")
    bare.ok("member", "prompt", 2, "go on")
    until(lambda: "held" in far.agent.bodies())
    bare.ok("member", "ping", 2)
    assert far.agent.lines()[-1].startswith("cafleet message poll 2")
    until(lambda: "go on" in far.member.screen())
    far.member.types("typed at home")


def test_ten_seconds_without_the_link_lose_and_double_nothing(bare, far):
    pid = far.agent.started()["pid"]
    far.plugged(False)
    senders, cut_at = [], time.monotonic()
    while time.monotonic() - cut_at < 10:
        remark = bare.send(far.member, f"down {len(senders)}")["remark"]
        senders.append(start_as(far.agent, *reply(2, f"up {len(senders)}")))
        bare.ok("message", "wait", 1, "--timeout", 2)
    assert "is held: the link to far is down" in remark
    assert "the link to far is down" in far.member.status()["held"]
    far.plugged(True)
    assert [sender.wait() for sender in senders] == [0] * len(senders)
    until(lambda: len(far.agent.lines()) == len(senders) == len(bare.inbox()), 40)
    assert far.agent.bodies() == [f"down {number}" for number in range(len(senders))]
    assert bare.inbox() == [f"up {number}" for number in range(len(senders))]
    assert (far.member.reaches("idle")["held"], far.agent.started()["pid"]) == (None, pid)
    until(lambda: "down 0" in far.member.screen())


def tamper(host, statement):
    (path,) = host.world.home.glob(".local/share/cafleet-remote/*/*.db")
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement).fetchall()


def test_a_retried_send_is_stored_once(bare, far):
    for _ in range(2):
        tamper(far, "INSERT INTO side_outbox VALUES (NULL, 'same', 1, 'once', 0, NULL)")
        until(lambda: not tamper(far, "SELECT * FROM side_outbox"))
    assert bare.inbox() == ["once"]


def test_it_can_act_only_as_itself(bare, far):
    bare.send(1, "for the Director alone", sender=bare.spawn().id)
    for verb in (
        reply(1, "forged", 3),
        *(("message", v, 1) for v in ("poll", "wait", "listen", "receive")),
    ):
        assert run_as(far.agent, *verb)[1:] == (
            "Error: you are member 2, and can act only as yourself\n",
            1,
        )
    assert "not found" in run_as(far.agent, "message", "show", 1)[1]
    assert tamper(far, "SELECT * FROM messages") == []
    tamper(far, "UPDATE side_replica SET member_id = 1")
    tamper(far, "INSERT INTO messages VALUES (1, 3, 2, '', 'completed', '', '', '')")
    tamper(far, "INSERT INTO side_outbox VALUES (NULL, 'forged', 3, 'forged', 0, NULL)")
    assert until(lambda: bare.json("message", "poll", 3))[0]["from_member_id"] == 2
    assert bare.inbox() == ["for the Director alone"]


def test_up_rejoins_an_agent_that_outlived_its_home(bare, network):
    far = network.ssh_host("far")
    (bare.project / "cafleet.toml").write_text("[[member]]\nname = 'bob'\nhost = 'far'\n")
    assert "bob runs on far" in bare.run("up").stderr
    agent = Member(far.world, bare.json("up", "--yes")["members"][0]["member_id"], "%0")
    pid = agent.started()["pid"]
    bare.kill_tmux()
    bare.start_tmux()
    bare.send(agent.id, "meanwhile", sender=2)
    bare.ok("up")
    until(lambda: agent.bodies() == ["meanwhile"])
    assert agent.started()["pid"] == pid
    bare.ok("member", "restart", agent.id)
    agent.pane = "%1"
    assert agent.started()["pid"] != pid
    bare.member(agent.id, 2).reaches("idle")
    agent.behave(exit=True)
    assert "(bob) has exited: its agent on far has ended" in bare.ok("message", "wait", 2)


def test_deleting_says_when_it_could_not_end_the_agent(bare, far):
    far.plugged(False)
    done = bare.run("member", "delete", 2)
    assert (done.returncode, "Could not end the agent of member 2" in done.stderr) == (0, True)
    far.plugged(True)
    remedy = done.stderr.partition("later with: ")[2].replace(".local", f"{far.world.home}/.local")
    subprocess.run([*bare.prefix, *remedy.split()], env=bare.env, check=True)
    until(lambda: not far.world.processes("puppet"))


def test_doctor_and_create_name_the_remedy(bare, network):
    far = network.ssh_host("far")
    create = ("member", "create", "--fleet-id", 1, "--name", "n", "--description", "d", "Go on.")
    assert "cafleet host approve far" in bare.run(*create, "--host", "far").stderr
    assert "not an ssh destination" in bare.run("host", "approve", "--", "-oProxyCommand=x").stderr
    bare.ok("host", "approve", "far")
    assert bare.json("doctor", "--host", "far")["issues"] == 0
    assert (
        "on far: 'nowhere' is not a folder"
        in bare.run(*create, "--host", "far", "--cwd", "nowhere").stderr
    )
    (far.world.bin / "cafleet").unlink()
    assert (
        "✗ cafleet: far cannot run 'cafleet link'; install"
        in bare.run("doctor", "--host", "far").stdout
    )
    far.plugged(False)
    assert "✗ ssh: cannot reach far" in bare.run("doctor", "--host", "far").stdout
    assert len(bare.json("member", "list", 1)) == 1


def test_a_closed_link_is_rejoined_and_what_was_queued_survives_a_deletion(bare, far):
    pid = far.agent.started()["pid"]
    bare.tmux("kill-pane", "-t", far.member.pane)
    assert "may still be running" in far.member.status()["detail"]
    bare.ok("member", "restart", 2)
    bare.member(2).reaches("idle")
    assert far.agent.started()["pid"] == pid
    bare.tmux("kill-pane", "-t", bare.member(2).pane)
    until(lambda: not bare.processes("actors.link"))
    start_as(far.agent, *reply(2, "queued"))
    until(lambda: tamper(far, "SELECT * FROM side_outbox"))
    assert (bare.run("member", "delete", 2).stderr, bare.inbox()) == ("", ["queued"])


def test_mail_is_shown_though_a_restored_database_uses_its_id_again(bare, far):
    bare.sql("VACUUM INTO ?", str(backup := bare.root / "backup.db"))
    bare.send(far.member, "before")
    run_as(far.agent, "message", "ack", 1)
    until(lambda: bare.inbox(2) == [])
    for path in (*bare.database.parent.glob("*.db"), *bare.database.parent.glob("*.db-*")):
        path.unlink()
    shutil.copy(backup, bare.database)
    for path in bare.home.rglob("last-ids.json"):  # as if the whole home had been restored
        path.unlink()
    assert bare.send(far.member, "after")["message"]["message_id"] == 1
    until(lambda: far.agent.bodies() == ["before", "after"])
    assert bare.inbox(2) == ["after"]
