"""The removal machine."""

import psutil
import pytest

from cafleet.actors.removal import Removal, Scope
from cafleet.errors import UnreachableError
from cafleet.machines.removal import REMOVAL, State
from cafleet.members import remote, tokens
from cafleet.store import fleets, members, messages
from cafleet.store.replica import Outgoing
from tests.support.rig import ERROR, HANG, SIGNAL, cases, trigger_of

REST = "deregistering forgetting tidying pruning removed"


async def remove(rig, scope=Scope.MEMBER, target=2):
    return await rig.attempt(Removal(rig.db, scope, target).remove)


async def test_a_member_goes_with_its_pane_its_records_and_its_lock(rig):
    await rig.create()
    assert await remove(rig) is None
    assert rig.states(REMOVAL) == f"locking closing {REST}"
    assert (rig.result.pane_status, list(rig.server.panes)) == ("%1 (killed)", ["%0"])
    assert (len(rig.roster()), rig.folder.members.names(), rig.lock_files()) == (1, ["1"], [])
    assert await remove(rig) == "Member 2 not found"
    assert await remove(rig, Scope.REMAINS) is None


@pytest.mark.parametrize("fault", [None, ERROR])
async def test_a_fleet_goes_and_its_panes_stay(rig, fault):
    await rig.create()
    rig.arm(State.FORGETTING, fault)
    assert await remove(rig, Scope.FLEET, 1) is None
    assert rig.states(REMOVAL) == "locking deregistering forgetting removed"
    assert (fleets.listing(rig.db), list(rig.server.panes)) == ([], ["%0", "%1"])
    assert rig.folder.members.names() == (["1", "2"] if fault else ["2"])


@pytest.mark.parametrize(
    ("state", "fault", "error"),
    [
        ("locking", ERROR, "injected"),
        ("locking", HANG, "member 2's pane input remained busy for 5 seconds"),
        ("locking", SIGNAL, ""),
        ("closing", ERROR, "kill_pane failed for pane %1"),
        ("closing", HANG, "kill_pane failed for pane %1"),
        ("deregistering", ERROR, "pane %1 was closed, but deregister failed"),
        ("deregistering", HANG, "pane %1 was closed, but deregister failed"),
    ],
)
async def test_a_member_that_cannot_be_removed_stays_on_the_roster(rig, state, fault, error):
    await rig.create()
    rig.arm(state := State[state.upper()], fault)
    assert error in (await remove(rig) or "")
    assert rig.path(REMOVAL, state) == f"{state} -{trigger_of(fault)}-> releasing -released-> kept"
    assert (len(rig.roster()), rig.held_locks()) == (2, [])
    assert await remove(rig) is None


async def test_a_fault_while_releasing_changes_no_verdict(rig):
    await rig.create()
    rig.refused.add("close")
    rig.arm(State.RELEASING, ERROR)
    assert "close was refused" in await remove(rig)
    assert rig.path(REMOVAL, State.RELEASING) == "releasing -failed-> kept"


@pytest.mark.parametrize(
    ("state", "fault", "remark"),
    cases(
        {
            "forgetting error": "Could not clear up after member 2",
            "tidying error hang": "optional layout restoration failed",
            "pruning error hang": "Could not clear up after member 2",
        }
    ),
)
async def test_a_fault_after_the_commit_is_only_a_remark(rig, state, fault, remark):
    rig.init_git()
    await rig.create(worktree=True)
    rig.arm(state := State[state.upper()], fault)
    assert await remove(rig) is None
    assert rig.path(REMOVAL, state).startswith(f"{state} -{trigger_of(fault)}->")
    assert rig.states(REMOVAL, State.DEREGISTERING) == REST
    assert [remark in text for text in rig.result.remarks] == [True]


@pytest.mark.parametrize("state", ["closing", "deregistering", "forgetting", "tidying"])
async def test_a_signal_waits_for_the_end(rig, state):
    await rig.create()
    rig.arm(State[state.upper()], SIGNAL)
    await remove(rig)
    assert (rig.states(REMOVAL), rig.lock_files()) == (f"locking closing {REST}", [])


async def test_a_fleet_that_grew_meanwhile_is_locked_again(rig):
    pending = rig.director.placement._replace(mux_pane_id=None)
    rig.on_entry(State.DEREGISTERING, lambda: members.register(rig.db, 1, "late", "", pending))
    assert await remove(rig, Scope.FLEET, 1) is None
    assert rig.states(REMOVAL) == "locking deregistering locking deregistering forgetting removed"
    assert len(rig.result.members) == 2


@pytest.mark.parametrize("answer", ["recalled", "failed", "timeout"])
async def test_an_agent_on_another_machine_is_recalled(rig, monkeypatch, answer):
    async def ask(host, request):
        await rig.unless_stalled()
        if answer == "failed":
            raise UnreachableError("cannot reach far")
        return remote.Reply(unsent=(Outgoing("token", 1, "queued"),))

    monkeypatch.setattr(remote, "ask", ask)
    await rig.create(host="far")
    rig.arm(State.RECALLING, HANG if answer == "timeout" else None)
    assert await remove(rig) is None
    assert rig.states(REMOVAL) == f"locking closing recalling {REST}"
    assert rig.path(REMOVAL, State.RECALLING).startswith(f"recalling -{answer}->")
    assert len(messages.poll(rig.db, 1)) == (answer == "recalled")
    assert ("ssh far tmux" in " ".join(rig.result.remarks)) is (answer != "recalled")


async def test_a_process_that_cannot_be_ended_is_not_called_killed(rig, monkeypatch):
    def denied(process):
        raise psutil.AccessDenied

    await rig.create()
    survivor = psutil.Process(rig.server.panes["%0"].process.pid)
    monkeypatch.setattr(tokens, "carriers", lambda _: [survivor])
    monkeypatch.setattr(psutil.Process, "terminate", denied)
    monkeypatch.setattr(psutil.Process, "kill", denied)
    await remove(rig)
    assert rig.result.pane_status == "%1 (closed)"
    assert f"could not be ended: {survivor.pid}" in rig.result.remarks[0]
