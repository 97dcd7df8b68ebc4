"""Who may do what, and members by name."""

import json
import shlex

import asyncclick as click
import pytest

from cafleet.cli.main import cafleet
from cafleet.roles import UNASKED_VERBS, Role
from tests.support.world import Member, until
from tools.reference import walk

ARGUMENTS = {
    "fleet create": "--name n --coding-agent claude",
    "member create": "--fleet-id 1 --name n --description d Go.",
    "member prompt": "3 go",
    "member exec": "3 true",
    "member grant": "3 --allow make",
    "message broadcast": "--from-member-id 2 hello",
    "host approve": "far",
    "host forget": "far",
    "server": "--port 0",
}
PUBLIC = ("machines", "completion")


def verbs():
    for context in walk(cafleet, "cafleet"):
        verb = " ".join(word for word in context.command_path.split()[1:] if word.islower())
        if not isinstance(context.command, click.Group) and not verb.startswith(PUBLIC):
            needs_id = any(
                isinstance(p, click.Argument) and p.required for p in context.command.params
            )
            yield verb, ARGUMENTS.get(verb, "1" if needs_id else "")


def refused(world, line, env):
    done = world.run(*shlex.split(line), env=env)
    assert (done.returncode, done.stdout) == (1, ""), line
    return done.stderr


def test_a_member_may_run_only_its_own_verbs(world, alice):
    env, before = alice.started()["env"], world.sql("SELECT * FROM members")
    forbidden = [
        row for row in (*verbs(), ("link", "")) if row[0] not in UNASKED_VERBS[Role.MEMBER]
    ]
    assert {"message history", "fleet list", "setup", "up"} < {verb for verb, _ in forbidden}
    for verb, arguments in forbidden:
        assert "a member may not run" in refused(world, f"{verb} {arguments}", env)
    assert world.sql("SELECT * FROM members") == before


def test_a_member_acts_only_as_itself(world, alice):
    env, bob = alice.started()["env"], world.spawn(name="bob")
    world.send(1, "for the Director", sender=bob.id)
    for line in (
        *(
            f"message {verb} {who}"
            for verb in ("receive", "poll", "wait", "listen")
            for who in (1, "director")
        ),
        "message send --from-member-id 1 --to-member-id 3 forged",
        "message send --from-member-id BOB --to-member-id director forged",
    ):
        assert "you are member 2, and can act only as yourself" in refused(world, line, env)
    for line in ("message ack 1", "message show 1", "message send --reply-to 1 forged"):
        assert "message 1 is not for you" in refused(world, line, env)
    assert (world.inbox(), world.inbox(bob.id)) == (["for the Director"], [])


def test_a_reply_to_ones_own_message_is_refused(world, alice):
    env = alice.started()["env"]
    world.send(alice, "the task")
    world.ok("message", "send", "--reply-to", 1, "blocked: which one?", env=env)
    assert "message 2 is your own" in refused(world, "message send --reply-to 2 'or both?'", env)
    assert (world.inbox(), alice.bodies()) == (["blocked: which one?"], ["the task"])
    assert "which one" in world.ok("message", "show", 2, env=env)


def run_by(agent, line):
    """A command as a puppet's child, with an environment that gives nothing away."""
    world, result = agent.world, agent.world.root / f"result-{len(agent.log('child'))}"
    command = f"env -u CAFLEET_LAUNCH -u TMUX_PANE {world.command} {line}"
    agent.behave(start=[f"{command} > {result}.new 2>&1; mv {result}.new {result}"])
    until(result.exists)
    return result.read_text()


def test_a_caller_is_known_by_its_descent(world, alice):
    assert "can act only as yourself" in run_by(alice, "message receive 1")
    assert "YOUR MEMBER ID: 2" in run_by(alice, "whoami")


def test_a_director_may_act_as_anyone_but_only_in_its_own_fleet(world, alice):
    director = Member(world, 1, "%0")
    world.env["TMUX_PANE"] = world.tmux(
        "new-window", "-d", "-P", "-F", "#{pane_id}", "sleep", "999"
    )
    stranger = world.spawn(fleet=world.found()["fleet_id"])
    world.send(stranger, "another project's", sender=3)
    assert "Sent 2." in run_by(
        director, "message send -q --from-member-id alice --to-member-id director hi"
    )
    assert "is your own" in run_by(
        director,
        "message send -q --from-member-id 1 --to-member-id 2 hi; "
        + f"{world.command} message send --reply-to 3 x",
    )
    for line, text in [
        ("message send --reply-to 1 mistyped", "message 1 is not for you"),
        ("message receive 4", "member 4 is in another fleet"),
        ("member delete 4", "member 4 is in another fleet"),
        ("message history 2", "fleet 2 is not yours"),
        ("down 2", "fleet 2 is not yours"),
    ]:
        assert text in run_by(director, line)
    assert world.inbox(stranger.id) == ["another project's"]


def test_a_director_keeps_the_teams_that_it_brings_up(world):
    director = Member(world, 1, "%0")
    assert "Fleet 2 is up" in run_by(
        director, f"--version; TMUX_PANE=%0 {world.command} up --detach"
    )
    assert "Fleet 2 is down" in run_by(director, "down 2")


def test_the_agent_of_a_deleted_member_is_nobody(world, alice):
    env = alice.started()["env"]
    world.ok("member", "delete", "alice")
    assert "no record of the agent" in refused(world, "message poll 1", env)


def test_a_name_does_wherever_an_id_does(world, alice):
    world.ok("message", "send", "--from-member-id", "DIRECTOR", "--to-member-id", "Alice", "hi")
    for verb in ("member show", "message poll", "message wait", "member ping"):
        assert world.ok(*verb.split(), "ALICE", "--json") == world.ok(*verb.split(), 2, "--json")
    assert json.loads(world.ok("member", "restart", "alice", "--json"))["member_id"] == 2
    assert world.json("member", "delete", "alice")["member_id"] == 2
    assert world.json("member", "events", "alice")
    assert len(world.json("message", "history", 1, "--member-id", "alice")) == 1
    assert refused(world, "member show alice", None) == "Error: Member alice not found\n"


@pytest.mark.parametrize("second", ["the same fleet", "another project"])
def test_an_ambiguous_name_is_refused_with_the_ids(world, alice, second):
    (elsewhere := world.home / "elsewhere").mkdir()
    fleet = 1
    if second == "another project":
        fleet = world.json(
            "fleet", "create", "--name", "b", "--coding-agent", "claude", cwd=elsewhere
        )["fleet_id"]
    other = world.create(name="ALICE", fleet=fleet)
    done = world.run("member", "delete", "alice", cwd=world.root)
    assert (done.returncode, f"2 (fleet 1), {other.id} (fleet {fleet})" in done.stderr) == (2, True)
    if fleet != 1:
        for folder, member in ((world.project, alice), (elsewhere, other)):
            assert world.json("member", "show", "alice", cwd=folder)["member_id"] == member.id
