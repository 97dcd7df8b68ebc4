"""A private folder that is damaged or deleted, and a database that is restored or deleted."""

import shutil
import subprocess

import psutil
import pytest

from tests.support.world import REPOSITORY, alive, install_elsewhere, until


def private(world):
    return world.home / ".local/state/cafleet"


def agents_of(world, *ids):
    return [psutil.Process(world.member(i).started()["pid"]) for i in ids]


def records(world, name):
    return [*private(world).rglob(name)]


REBUILT = [
    "launch",
    "attempt",
    "binding",
    "agent-process",
    "conversation",
    "last-ids",
    "installation",
    "*-trail",
]


@pytest.mark.parametrize("content", ["", "[1]", '{"version": 2}'])
def test_a_record_that_can_be_made_again_is(user, content):
    user.up()
    user.member(2).reaches("idle")
    (records(user, "members")[0] / "2/attempt.json").touch()
    for path in (path for name in REBUILT for path in records(user, f"{name}.json")):
        path.write_text(content)
    user.env |= {"TMUX": f"{user.socket},1,0", "TMUX_PANE": "%0"}
    agents = agents_of(user, 1, 2, 3)
    assert (user.up()["fleet_id"], len(user.panes()), all(map(alive, agents))) == (1, 4, True)
    user.send(2, "hello")
    until(user.member(2).lines)
    user.ok("member", "delete", "bob")
    user.ok("down", 1)
    until(lambda: not user.processes())


@pytest.mark.parametrize("name", ["spec.json", "project.json", "worktrees/3.json", "callers/*"])
def test_any_other_is_named_and_the_team_can_still_be_ended(user, name):
    user.up()
    env = user.member(2).started()["env"]
    for path in records(user, name):
        path.write_text("")
    command = {"worktrees/3.json": ("member", "restart", 3), "callers/*": ("whoami",)}.get(
        name, ("up",)
    )
    done = user.run(*command, env=env if name == "callers/*" else None)
    assert (done.returncode, f"the record {private(user)}" in done.stderr) == (1, True)
    user.ok("down", 1)
    until(lambda: not user.processes())


def test_a_file_managers_litter_changes_nothing(user):
    user.up()
    for folder in (private(user), *private(user).rglob("*"), user.database.parent):
        for name in (".DS_Store", "Thumbs.db") if folder.is_dir() else ():
            (folder / name).write_bytes(b"\0\1")
    assert user.run("up", "--detach").stderr == ""
    assert user.send(2, "hello")["notification_sent"]
    user.ok("member", "restart", 3)
    user.ok("down", 1)


def test_down_ends_the_agents_without_the_private_folder(user):
    user.up()
    agents = agents_of(user, 1, 2, 3)
    shutil.rmtree(private(user))
    assert "end them first with: cafleet down 1" in user.run("up").stderr
    user.ok("down", 1)
    assert not any(map(alive, agents))
    until(lambda: not user.processes())


def restore(world, backup):
    for path in world.database.parent.glob("*.db*"):
        if path.is_file():
            path.unlink()
    if backup:
        shutil.copy(backup, world.database)
    world.ok("setup")


def test_no_id_is_used_again_after_a_restore(world, alice):
    world.init_git()
    world.sql("VACUUM INTO ?", str(backup := world.root / "backup.db"))
    old = world.spawn("--worktree", name="old")
    world.send(old, "before")
    restore(world, backup)
    new = world.spawn("--worktree", name="new")
    assert (new.id, new.started()["cwd"] != old.started()["cwd"]) == (old.id + 1, True)
    assert world.send(new, "for the new one")["message"]["message_id"] == 2
    assert world.run("message", "receive", old.id, env=old.started()["env"]).returncode == 1
    assert world.send(alice, "her actor has the new file")["notification_sent"]
    world.ok("down", 1)
    until(lambda: world.panes() == ["%0"])


def test_a_database_that_is_deleted_under_a_team(user):
    user.up()
    old, agents = user.member(2).started()["env"], agents_of(user, 1, 2, 3)
    restore(user, None)
    assert "cafleet down 1" in user.run("up").stderr
    assert all(map(alive, agents))
    user.ok("down", 1)
    until(lambda: not user.processes())
    again = user.up()
    assert (again["fleet_id"], again["director_member_id"]) == (2, 5)
    assert user.run("message", "poll", 6, env=old).returncode == 1


def test_running_members_follow_cafleet_to_another_path(user):
    ours, first = user.command, user.root / "first"
    user.command = install_elsewhere(first, REPOSITORY, {"cafleet": "cafleet.cli.main"})
    user.env["CAFLEET_MONITOR_TICK"] = "1"
    user.up()
    monitor, env = user.member(4), user.member(2).started()["env"]
    shutil.rmtree(first)
    until(lambda: "to attend to" in monitor.screen())
    user.command = ours
    assert user.json("fleet", "status", 1)[3]["state"] == "working"
    for member_id in (1, 2, 3):  # each draws again, since the monitor's new pane has resized it
        assert user.member(member_id).reaches("idle")["detail"] == "at its prompt"
    assert "YOUR MEMBER ID: 2" in subprocess.check_output(["cafleet", "whoami"], env=env, text=True)
    assert not user.run_by(first)
