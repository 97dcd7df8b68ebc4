"""`up`, `down`, team files and restarts."""

import os
import pty
import shutil
import signal
import subprocess

import psutil
import pytest

from cafleet.store import locks
from cafleet.store.records import Placement
from tests.support.world import REPOSITORY, TEAM, alive, until


def roster(world):
    return [(m["member_id"], m["name"], m["kind"]) for m in world.json("member", "list", 1)]


def edit(world, more):
    with open(world.project / "cafleet.toml", "a") as file:
        file.write(more)


def test_up_reconciles_and_down_leaves_nothing(user):
    team = [{"member_id": 2, "name": "alice"}, {"member_id": 3, "name": "bob"}]
    assert user.up() == {"fleet_id": 1, "director_member_id": 1, "members": team}
    assert roster(user)[-1] == (4, "monitor", "monitor")
    director = user.member(1).started()
    assert "your member id is 1" in director["argv"][-1]
    assert "alice: Écrit {le} code" in director["argv"][-1]
    assert "dontAsk" not in director["argv"]
    panes = user.panes()
    again = user.run("up", "--detach")
    assert (again.returncode, again.stderr, user.panes()) == (0, "", panes)
    edit(user, '[[member]]\nname = "carol"\n')
    assert user.up()["members"] == [*team, {"member_id": 5, "name": "carol"}]
    assert user.inbox() == ["Member 5 (carol) has joined: carol"]
    user.create(name="dave", env={"TMUX": f"{user.socket},1,0", "TMUX_PANE": "%0"})
    edit(user, '[[member]]\nname = "dave"\n')
    (user.project / "src").mkdir()
    assert len(user.json("up", "../cafleet.toml", cwd=user.project / "src")["members"]) == 4

    user.member(2).behave(start=["exec setsid sleep 300"])
    assert user.ok("down", 1).startswith("Stopped monitor (member 4).")
    until(lambda: not user.processes())
    assert user.json("fleet", "list") == []
    assert (user.git("branch").split(), user.git("worktree", "list").count("\n")) == (
        ["*", "main"],
        1,
    )


def test_with_no_file_a_director_starts_alone_in_a_window_beside_the_caller(world):
    assert world.up() == {"fleet_id": 2, "director_member_id": 2, "members": []}
    assert world.tmux("list-windows", "-F", "#{window_panes}").split() == ["1", "2"]
    world.ok("init")
    assert "already exists" in world.run("init").stderr
    assert [member["name"] for member in world.up()["members"]] == ["builder", "reviewer"]


@pytest.mark.parametrize(
    "example", sorted(REPOSITORY.glob("examples/*.toml")), ids=lambda p: p.stem
)
def test_an_example_starts(user, example):
    assert len(user.up(example, "--yes")["members"]) >= 2


def test_the_team_comes_back_after_its_server_is_killed(user):
    first = user.up()
    alice, tree = user.member(2), user.member(3).started()["cwd"]
    alice.reaches("idle")
    user.send(alice, "told before")
    user.kill_tmux()
    until(lambda: not user.processes())
    for log in user.root.glob("puppets/*"):
        log.unlink()
    user.send(alice, "sent meanwhile")
    assert user.up() == first
    alice = user.member(2)
    assert "could not be resumed" in alice.started()["argv"][-1]
    until(lambda: len(alice.lines()) == 2)
    assert alice.bodies() == ["Run cafleet message receive 2 to read it.", "sent meanwhile"]
    assert (user.member(3).started()["cwd"], user.inbox()) == (tree, [])


def test_up_killed_at_any_point_gives_one_team(user):
    user.ok("setup")
    for step in range(1, 100, 3):
        process = user.start("up", "--detach", env={"CAFLEET_TRACE": 1})
        trace = [process.stderr.readline() for _ in range(step)]
        process.kill()
        if process.wait() == 0 or not trace[-1]:
            break
    assert step > 7
    fleet = user.up()["fleet_id"]
    listed = user.json("member", "list", fleet)
    assert sorted(m["name"] for m in listed) == ["Director", "alice", "bob", "monitor"]
    until(lambda: sorted(user.panes()) == sorted(m["placement"]["mux_pane_id"] for m in listed))
    checkouts = list(user.home.glob(".local/share/cafleet-worktrees/*/*"))
    assert (len(user.json("fleet", "list")), len(checkouts), len(user.git("branch").split())) == (
        1,
        1,
        3,
    )


def test_two_ups_at_once_give_one_team(user):
    user.ok("setup")
    rivals = [user.start("up", "--detach", "--json") for _ in range(2)]
    assert len({rival.stdout.read() for rival in rivals}) == 1
    assert len(user.panes()) == 4


def test_a_file_as_people_save_it_is_the_same_team(user):
    user.up()
    saved = "\ufeff\n\n" + TEAM.replace('"codex"', '"Codex"').rstrip()
    (user.project / "cafleet.toml").write_bytes(saved.replace("\n", "\r\n").encode())
    assert user.run("up", "--detach").stderr == ""
    user.ok("member", "restart", 2)
    assert "Line one,\nline two." in user.member(2).started()["argv"][-1]


@pytest.mark.parametrize(
    ("more", "text"),
    [
        ("worktre = true", "[[member]] 2: unknown key 'worktre'; did you mean 'worktree'?"),
        ("Model = 'x'", "did you mean 'model'?"),
        ("allow = 'pytest'", "'allow' must be a list"),
        ("effort = 'huge'", "must be one of minimal"),
        ("prompt = '{oops}'", "prompt: Unknown placeholder 'oops'"),
        ("prompt_file = 'none.md'", "prompt_file 'none.md': there is no such file"),
        ("cwd = 'nowhere'", "cwd: 'nowhere' is not a folder"),
        ("[[member]]\nname = 'bob'", "[[member]] 3: name: 'bob' is taken"),
        ("[[member]]\nname = 'c'\ncoding_agent = 'claud'", "did you mean 'claude'?"),
        ("[[member]]", "it has no name"),
        ("[[members]]", "did you mean 'member'?"),
        ("= 1", "not valid TOML: Invalid statement (at line 15"),
        ("# \udce9", "it is not UTF-8"),
        pytest.param("#" * 2**20, "larger than the limit", id="huge"),
    ],
)
def test_a_mistake_is_named_before_anything_starts(user, more, text):
    (user.project / "cafleet.toml").write_bytes((TEAM + more).encode(errors="surrogateescape"))
    done = user.run("up")
    assert (done.returncode, done.stderr[:20]) == (2, "Error: cafleet.toml:")
    assert text in done.stderr
    assert not user.database.exists()


def test_widening_is_asked_about_once_for_each_content(user):
    edit(user, "[[member]]\nname = 'carol'\nallow = ['pytest *']\ncwd = '..'\n")
    refused = user.run("up")
    assert "carol may run: pytest *" in refused.stderr
    assert f"carol may edit: {user.home}" in refused.stderr
    assert (refused.returncode, user.json("fleet", "list")) == (1, [])
    for answer, code in ((b"n\n", 1), (b"y\n", 0)):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        command = [user.command, "up", "--detach"]
        assert subprocess.call(command, stdin=terminal, env=user.env, cwd=user.project) == code
    assert "Bash(pytest *)" in " ".join(user.member(4).started()["argv"])
    user.up()
    edit(user, "# changed\n")
    assert user.run("up").returncode == 1


def test_cwd_stays_inside_the_project_and_grant_widens(world):
    for folder in ("sub", ".claude"):
        (world.project / folder).mkdir()
    (world.project / "link").symlink_to(world.home)
    create = ("member", "create", "--fleet-id", 1, "--name", "n", "--description", "d", "Go on.")
    for outside in ("..", "link", ".claude"):
        assert "outside the project" in world.run(*create, "--cwd", outside).stderr
    member = world.spawn("--cwd", "sub")
    assert member.started()["cwd"] == str(world.project / "sub")
    old = psutil.Process(member.started()["pid"])
    world.ok("member", "grant", 2, "--allow", "make *", "--dir", world.root)
    settings = " ".join(world.member(2).started()["argv"])
    assert ("Bash(make *)" in settings, f"Edit(/{world.root}/**)" in settings) == (True, True)
    assert not alive(old)
    assert world.send(2, "still reachable")["message"]
    until(lambda: world.member(2).bodies() == ["still reachable"])

    (world.project / "sub").rmdir()
    (world.project / "sub").symlink_to(world.home)
    assert "has become a link" in world.run("member", "grant", 2, "--allow", "rm *").stderr
    assert world.member(2).status()["state"] == "idle"
    (world.project / "sub").unlink()
    (world.project / "sub").mkdir()
    world.ok("member", "restart", 2)
    assert "Bash(rm *)" not in " ".join(world.member(2).started()["argv"])


def test_the_database_has_no_say_in_what_down_kills(user):
    user.up()
    (user.project / "other.toml").write_text("[[member]]\nname = 'bystander'")
    bystander = user.member(user.up("other.toml")["members"][0]["member_id"], 2)
    agents = [psutil.Process(one.started()["pid"]) for one in (user.member(2), bystander)]
    user.sql("UPDATE members SET fleet_id = 1 WHERE member_id = ?", bystander.id)
    user.sql("UPDATE members SET status = 'deregistered' WHERE member_id = 2")
    assert "not started by cafleet" in user.run("member", "restart", bystander.id).stderr
    assert "still runs in pane" in user.run("up").stderr
    assert list(map(alive, agents)) == [True, True]
    user.ok("down", 1)
    assert list(map(alive, agents)) == [False, True]


def test_a_restart_of_a_watched_member_is_no_news(user):
    user.env["CAFLEET_MONITOR_TICK"] = "1"
    user.up()
    for member_id in (2, 4, 1):
        user.member(member_id).reaches("idle", "working")
        user.ok("member", "restart", member_id)
    until(lambda: "all is well" in user.member(4).screen())
    assert (len(user.panes()), user.inbox()) == (4, [])


def rename(world, old, new):
    (world.project / old).rename(world.project / new)
    return world.project


def rename_project(world):
    world.project = world.project.rename(world.home / "renamed")
    return world.project


def submodule(world):
    world.git("clone", "-q", world.project, library := world.home / "library")
    world.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", library, "lib")
    return world.project / "lib"


WAYS = {
    "a subfolder": lambda w: (w.project / "src").mkdir() or w.project / "src",
    "a worktree": lambda w: w.member(3).started()["cwd"],
    "a submodule": submodule,
    "a renamed project": rename_project,
    "a renamed file": lambda w: rename(w, "cafleet.toml", "team.toml"),
}


@pytest.mark.parametrize("way", WAYS)
def test_up_finds_its_team_from(user, way):
    first, panes = user.up(), user.panes()
    folder = WAYS[way](user)
    for given in ([], ["team.toml"], []) if way == "a renamed file" else [[]]:
        assert user.up(*given, cwd=folder) == first
    assert user.panes() == panes
    user.kill_tmux()
    assert user.up(cwd=folder) == first
    until(lambda: user.member(2).started()["cwd"] == str(user.project))
    assert user.member(3).status()["worktree"]["ahead"] == 0


def test_up_under_a_projects_old_name_or_in_its_worktree_points_to_the_new_one(user):
    first, old, tree = user.up(), user.project, user.member(3).started()["cwd"]
    rename_project(user)
    assert f"no longer at {old}" in user.run("up", cwd=tree).stderr
    old.mkdir()
    assert f"'cafleet up' in {user.project}" in user.run("up", cwd=old).stderr
    assert (user.up(), user.up(cwd=old)["fleet_id"]) == (first, 2)


def test_up_says_that_its_file_is_missing(user):
    user.up()
    rename(user, "cafleet.toml", "team.toml")
    assert "cafleet.toml is missing" in user.run("up", "--detach").stderr


def test_the_person_does_not_reply_into_another_projects_fleet(user):
    user.up()
    (other := user.home / "other").mkdir()
    user.up(cwd=other)
    user.send(1, "a question", sender=2)
    done = user.run("message", "send", "--reply-to", 1, "meant for the other", cwd=other)
    assert (done.returncode, user.inbox(), user.inbox(2)) == (1, ["a question"], [])


def test_a_grant_whose_agent_exits_at_once_fails_and_grants_nothing(user):
    user.up()
    (user.bin / "codex").write_text("#!/bin/sh\nexit 1\n")
    done = user.run("member", "grant", "bob", "--dir", "/usr/share")
    assert (done.returncode, "did not stay up" in done.stderr) == (1, True)
    user.install_puppets()
    user.ok("member", "restart", "bob")
    assert "/usr/share" not in " ".join(user.member(3).started()["argv"])


def test_git_init_in_a_parent_folder_starts_no_second_team(user):
    shutil.rmtree(user.project / ".git")
    (user.project / "cafleet.toml").write_text(TEAM.replace("worktree = true", ""))
    first = user.up()
    user.git("init", "-q", cwd=user.home)
    assert user.up() == first


def test_another_project_gets_a_team_of_its_own(user):
    user.up()
    user.git("init", "-q", "nested")
    shutil.copytree(user.project, user.home / "copy")
    assert [user.up(cwd=user.home / p)["fleet_id"] for p in ("project/nested", "copy")] == [2, 3]


def test_up_does_not_say_up_of_an_agent_that_exits_at_once(user):
    (user.bin / "codex").write_text("#!/bin/sh\necho 'unknown model' >&2; sleep 0.3; exit 1\n")
    done = user.run("up", "--detach")
    assert (done.returncode, done.stdout) == (1, "")
    assert "bob (member 3) did not stay up" in done.stderr


def test_down_finishes_though_it_races_a_deletion(user):
    user.up()
    lock = locks.pane_lock(
        str(user.database), Placement(**user.json("member", "show", 3)["placement"])
    )
    lock.take()
    rivals = [
        user.start(*line.split(), env={"CAFLEET_TRACE": 1})
        for line in ("member delete 3", "down 1")
    ]
    until(lambda: len(user.json("member", "list", 1)) == 2)  # `down` waits for bob alone
    rivals[1].send_signal(signal.SIGSTOP)
    lock.release()
    assert rivals[0].wait() == 0
    rivals[1].send_signal(signal.SIGCONT)
    assert (rivals[1].wait(), user.json("fleet", "list")) == (0, [])
    until(lambda: not user.processes())
