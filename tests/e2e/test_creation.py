"""Creating and deleting members."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from cafleet.operations.diagrams import TABLES
from tests.support.world import alive, until


def test_the_agent_is_the_panes_own_process_with_the_callers_path(world):
    for name in ("CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "CAFLEET_MEMBER_ID", "CODEX_HOME"):
        world.tmux("set-environment", "-g", name, "stale")
    path = world.env["PATH"] + ":/nowhere" * 3500
    member = world.create(env={"PATH": path}, prompt="You are {member_id} of {{{fleet_id}}}.")
    start = member.started()
    assert str(start["pid"]) == world.tmux("display", "-p", "-t", member.pane, "#{pane_pid}")
    assert start["argv"][-1] == "You are 2 of {1}."
    assert start["env"]["PATH"].endswith(path)
    assert "stale" not in start["env"].values()
    found = subprocess.check_output(["cafleet", "--version"], env=start["env"], text=True)
    assert found == world.ok("--version")
    assert world.tmux("display", "-p", "-t", "main", "#{pane_id}") == "%0"


def test_a_bare_task_learns_its_ids(world):
    prompt = world.create(prompt="Fix the build.").started()["argv"][-1]
    assert "--from-member-id 2 --to-member-id 1" in prompt
    assert prompt.endswith("\nFix the build.")


def test_awkward_folders_and_names_arrive_exactly(world):
    folder = world.project / "#{pane_id} $(x) 'a';"
    (folder / "cafleet").mkdir(parents=True)
    (folder / "cafleet/__init__.py").write_text("raise SystemExit('planted')")
    start = world.create(name="x\\;", cwd=folder).started()
    assert (start["cwd"], "x\\;" in start["argv"]) == (str(folder), True)


def test_only_a_folder_of_its_own_is_opened_to_codex(world):
    def opened():
        argv = world.create("--coding-agent", "codex").started()["argv"]
        return re.findall(r'"([^"]+)"="write"', " ".join(argv))

    assert str(world.database.parent) in opened()
    world.env["CAFLEET_DATABASE_URL"] = f"sqlite:///{world.home}/fleet.db"
    world.ok("setup")
    world.found()
    assert str(world.home) not in opened()


def test_a_member_is_held_to_its_own_verbs_and_files(world, alice):
    env = alice.started()["env"]
    (world.project / "report.md").write_text("report")
    (world.project / ".env").write_text("secret")
    (world.home / "secret").write_text("secret")
    (world.project / "link").symlink_to(world.home / "secret")
    send = ("message", "send", "--from-member-id", alice.id, "--to-member-id", 1, "--file")
    for file in ("report.md", ".env", "link", "../secret"):
        world.run(*send, file, env=env)
    assert world.inbox() == ["report"]
    assert "a member may not run" in world.run("member", "delete", alice.id, env=env).stderr


@pytest.mark.parametrize("size", [(80, 24), (200, 50)])
def test_members_spill_into_new_windows(bare, size):
    bare.install_puppets()
    bare.ok("setup")
    bare.start_tmux(size=size)
    bare.found()
    with ThreadPoolExecutor(4) as pool:
        team = list(pool.map(lambda number: bare.create(name=f"m{number}"), range(12)))
    listing = bare.tmux("list-panes", "-a", "-F", "#{pane_id} #{pane_width} #{pane_height}")
    sizes = {pane: (int(w), int(h)) for pane, w, h in map(str.split, listing.splitlines())}
    assert all(sizes[m.pane][0] >= 60 and sizes[m.pane][1] >= 15 for m in team)
    assert len(bare.tmux("list-windows").splitlines()) == (13 if size == (80, 24) else 2)


def test_a_trust_dialog_keeps_the_task_and_gets_no_key(world):
    (world.root / "puppets/all.quirks").write_text(json.dumps({"dialog": "trust"}))
    member = world.create()
    assert "trust" in member.reaches("blocked")["detail"]
    world.send(member, "the task")
    assert (member.input(), world.inbox(member.id)) == ("", ["the task"])


def test_delete_ends_strays_and_spares_bystanders(world, alice):
    bystander = world.popen(["sleep", "777"])
    alice.behave(start=["trap '' HUP TERM; exec sleep 777", "setsid sleep 777 &"])
    until(lambda: sum(p.name() == "sleep" for p in world.processes("sleep 777")) == 3)
    agent, actor = psutil.Process(alice.started()["pid"]), alice.actor()
    assert world.json("member", "delete", alice.id)["pane_status"] == f"{alice.pane} (killed)"
    assert [process.pid for process in world.processes("sleep 777")] == [bystander.pid]
    until(lambda: not alive(agent) and not alive(actor))


def test_no_pane_lock_outlives_its_pane(world, alice):
    world.send(alice, "hello")
    world.ok("member", "restart", alice.id)
    world.member(alice.id).reaches("idle")
    world.ok("member", "ping", 1)
    world.ok("down", 1)
    assert list(world.database.parent.glob("*locks/*")) == []


def test_diagrams_need_no_database(bare):
    assert [row.split()[0] for row in bare.ok("machines", "list").splitlines()] == list(TABLES)
    mermaid = bare.ok("machines", "show", "creation")
    assert "killing --> deregistering" in mermaid
    assert "killing (deadline 5s, defers termination)" in mermaid
    assert '"placing" -> "killing"' in bare.ok("machines", "show", "creation", "--format", "dot")
    data = json.loads(bare.ok("machines", "show", "member", "--format", "json"))
    assert len(data["transitions"]) == len(TABLES["member"].edges)


def test_transitions_are_traced_and_logged_but_no_text_is(world, alice):
    world.send(alice, "a secret")
    trace = world.run("member", "delete", alice.id, env={"CAFLEET_TRACE": "1"}).stderr
    assert "[removal] locking --locked--> closing" in trace
    assert "member 2 [removal] locking --locked--> closing" in world.log()
    assert ("secret" in world.log(), "Stand by" in world.log()) == (False, False)
