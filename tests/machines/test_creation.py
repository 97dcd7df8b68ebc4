"""The creation machine: every fault in every state, and the sweep after a crash."""

from pathlib import Path

import pytest

from cafleet.actors.creation import sweep
from cafleet.machines.creation import CREATION, State
from cafleet.members import registration
from cafleet.roles import Role
from cafleet.store import fleets
from cafleet.store.private import callers, project
from tests.support.rig import ERROR, HANG, SIGNAL, cases, trigger_of

UNDO = "deregistering forgetting abandoned"


def assert_nothing_is_left(rig):
    assert [member.name for member in rig.roster()] == ["Director"]
    assert [fleet.fleet_id for fleet in fleets.listing(rig.db)] == [1]
    assert (list(rig.server.panes), rig.folder.members.names()) == (["%0"], ["1"])
    assert (rig.lock_files(), len([*callers.entries()])) == ([], 1)
    assert (project.worktrees(rig.db.real_path), rig.folder.teams.names()) == ({}, ["fleet-1"])


def founding(rig):
    register = registration.as_monitor_of_new_fleet("new", rig.site.near)
    return rig.creation(register, role=Role.MONITOR, built_in=True)


@pytest.mark.parametrize("worktree", [False, True])
async def test_a_member_is_created(rig, worktree):
    rig.init_git()
    assert await rig.attempt(rig.creation(worktree=worktree).create) is None
    branching = "branching equipping " if worktree else ""
    steps = f"registering {branching}rendering splitting launching placing created"
    assert rig.states(CREATION) == steps
    assert (rig.will_start(rig.result), rig.lock_files()) == (True, [])


@pytest.mark.parametrize(
    ("state", "fault", "then"),
    cases(
        {
            "registering error hang signal": "forgetting abandoned",
            "branching error hang": UNDO,
            "equipping error hang signal": UNDO.replace("deregistering", "deregistering pruning"),
            "rendering error signal": UNDO,
            "splitting error hang": UNDO,
            "launching error hang": f"killing {UNDO}",
            "placing error hang": f"killing {UNDO}",
        }
    ),
)
async def test_a_fault_is_rolled_back(rig, state, fault, then):
    rig.init_git()
    rig.arm(state := State[state.upper()], fault)
    spec = {"worktree": state in (State.BRANCHING, State.EQUIPPING), "setup": "sleep 600"}
    error = await rig.attempt(rig.creation(**spec).create)
    assert rig.path(CREATION, state).startswith(f"{state} -{trigger_of(fault)}->")
    assert rig.states(CREATION, state) == f"{state} {then}"
    assert (
        error is None if fault == SIGNAL else {ERROR: "injected", HANG: "deadline"}[fault] in error
    )
    assert_nothing_is_left(rig)


@pytest.mark.parametrize("state", [State.SPLITTING, State.LAUNCHING, State.PLACING], ids=str)
async def test_a_signal_after_the_split_waits_for_a_whole_member(rig, state):
    rig.arm(state, SIGNAL)
    await rig.attempt(rig.creation().create)
    assert rig.states(CREATION).endswith("placing created")
    assert (rig.scope.cancelled_caught, rig.will_start(rig.roster()[1])) == (True, True)


@pytest.mark.parametrize("fault", [None, ERROR, HANG])
@pytest.mark.parametrize(
    ("kind", "state", "steps"),
    [
        ("plain", State.KILLING, "killing deregistering"),
        ("plain", State.DEREGISTERING, "killing deregistering"),
        ("worktree", State.DEREGISTERING, "killing deregistering pruning"),
        ("worktree", State.PRUNING, "killing deregistering pruning"),
        ("founding", State.DEREGISTERING, "killing deregistering dissolving"),
        ("founding", State.DISSOLVING, "killing deregistering dissolving"),
    ],
)
async def test_a_rollback_goes_on_past_its_own_fault(rig, kind, state, steps, fault):
    rig.init_git()
    rig.arm(State.PLACING, ERROR)
    rig.arm(state, fault)
    creation = founding(rig) if kind == "founding" else rig.creation(worktree=kind == "worktree")
    first, *cleanup = (await rig.attempt(creation.create)).splitlines()
    assert rig.states(CREATION, State.KILLING) == f"{steps} forgetting abandoned"
    assert first.startswith("placement update failed: ")
    assert [line.split()[:3] for line in cleanup] == [["cleanup", "failed", "for"]] * bool(fault)
    await sweep(rig.db)  # as the next command does
    if fault and state is State.KILLING:  # with no launch record, its launcher ends by itself
        assert not list(rig.home.rglob("launch.json"))
        rig.server.remove("%1")
    if fault and state is State.PRUNING:  # it is left for `down`
        project.worktree_file(rig.db.real_path, 2).forget()
    assert_nothing_is_left(rig)


async def test_a_fault_while_forgetting_leaves_the_member_off_the_roster(rig):
    rig.arm(State.RENDERING, ERROR)
    rig.arm(State.FORGETTING, ERROR)
    creation = rig.creation()
    await rig.attempt(creation.create)
    assert rig.path(CREATION, State.FORGETTING) == "forgetting -failed-> abandoned"
    creation.lock.release()
    await sweep(rig.db)
    assert_nothing_is_left(rig)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("kind", ["worktree", "founding"])
async def test_the_sweep_runs_this_machines_rollback(rig, kind):
    """The creator dies at the last moment, with the pane bound and the launch written."""
    rig.init_git()
    creation = founding(rig) if kind == "founding" else rig.creation(worktree=True)

    def die():
        creation.lock.release()
        raise Killed

    rig.on_entry(State.PLACING, lambda: setattr(creation.lock, "discard", die))
    with pytest.raises(Killed):
        await creation.create()
    del creation.lock.discard
    (Path(rig.folder.creation_locks.path) / ".DS_Store").touch()
    await rig.attempt(lambda: sweep(rig.db))
    (Path(rig.folder.creation_locks.path) / ".DS_Store").unlink()
    undone = "dissolving" if kind == "founding" else "pruning"
    assert rig.states(CREATION) == f"killing deregistering {undone} forgetting abandoned"
    assert_nothing_is_left(rig)
