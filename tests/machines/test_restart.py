"""The restart machine: whatever goes wrong, the member is left with one agent and no lock."""

import pytest

from cafleet.actors.restart import Restart
from cafleet.machines.restart import RESTART, State
from cafleet.members import specs
from cafleet.store.private.member import Grants, StartMode, folder_of
from tests.support.rig import ERROR, HANG, SIGNAL, cases, trigger_of

GRANTS = Grants(allow=("make *",))


async def restart(rig, member, awaited=False):
    spec = specs.load(rig.db, 1, member.member_id)
    actor = Restart(rig.db, member, spec, StartMode.RESUME, grants=GRANTS, awaited=awaited)
    return await rig.attempt(actor.restart)


def grants(rig, member):
    return folder_of(rig.db.real_path, member.member_id).grants.read()


@pytest.mark.parametrize("worktree", [False, True])
async def test_the_new_pane_takes_the_old_ones_place(rig, worktree):
    rig.init_git()
    alice = await rig.create(worktree=worktree)
    assert await restart(rig, alice) is None
    steps = "rendering splitting launching stopping placing tidying restarted"
    assert rig.states(RESTART) == f"locking {'restoring ' if worktree else ''}{steps}"
    assert (list(rig.server.panes), rig.pane(alice).window) == (["%0", "%2"], "@0")
    assert (rig.will_start(alice), grants(rig, alice), rig.lock_files()) == (True, GRANTS, [])


@pytest.mark.parametrize(
    ("state", "fault", "then"),
    cases(
        {
            "locking error hang signal": "releasing abandoned",
            "restoring error hang signal": "releasing abandoned",
            "rendering error signal": "releasing abandoned",
            "splitting error hang": "releasing abandoned",
            "launching error hang": "killing releasing abandoned",
            "stopping error hang": "killing releasing abandoned",
            "placing error hang": "killing releasing abandoned",
        }
    ),
)
async def test_a_restart_that_fails_grants_nothing(rig, state, fault, then):
    rig.init_git()
    alice = await rig.create(worktree=state == "restoring")
    if state == "restoring":
        (tree,) = rig.home.glob(".local/share/cafleet-worktrees/*/*")
        tree.rename(rig.home / "moved")
    rig.arm(state := State[state.upper()], fault)
    error = await restart(rig, alice)
    assert rig.path(RESTART, state).startswith(f"{state} -{trigger_of(fault)}->")
    assert rig.states(RESTART, state) == f"{state} {then}"
    assert (error is None) is (fault == SIGNAL)
    # Only the last step comes after the old agent has been stopped.
    assert list(rig.server.panes) == (["%0"] if state is State.PLACING else ["%0", "%1"])
    assert (grants(rig, alice), rig.held_locks()) == (None, [])
    assert not list(rig.home.rglob("restart.lock"))


@pytest.mark.parametrize("state", ["splitting", "launching", "stopping", "placing", "tidying"])
async def test_a_signal_never_leaves_the_member_without_an_agent(rig, state):
    alice = await rig.create()
    rig.arm(State[state.upper()], SIGNAL)
    await restart(rig, alice)
    assert rig.states(RESTART).endswith("restarted")
    assert (list(rig.server.panes), rig.will_start(alice)) == (["%0", "%2"], True)


@pytest.mark.parametrize("fault", [ERROR, HANG])
@pytest.mark.parametrize(("awaited", "then"), [(False, "restarted"), (True, "confirming")])
async def test_an_untidy_layout_fails_no_restart(rig, fault, awaited, then):
    alice = await rig.create()
    rig.arm(State.TIDYING, fault)
    assert await restart(rig, alice, awaited) is None
    assert rig.path(RESTART, State.TIDYING).startswith(f"tidying -{trigger_of(fault)}-> {then}")


@pytest.mark.parametrize("fault", [None, HANG, SIGNAL])
async def test_an_agent_that_is_not_seen_to_end_counts_as_restarted(rig, fault):
    alice = await rig.create()
    rig.arm(State.CONFIRMING, fault)
    assert await restart(rig, alice, awaited=True) is None
    trigger = trigger_of(fault) if fault else "confirmed"
    assert rig.path(RESTART, State.TIDYING).endswith(f"confirming -{trigger}-> restarted")
    assert grants(rig, alice) == GRANTS


@pytest.mark.parametrize("fault", [None, ERROR])
async def test_the_grant_goes_with_an_agent_that_does_not_stay_up(rig, fault):
    alice = await rig.create()
    rig.arm(State.CONFIRMING, ERROR)
    rig.arm(State.REVOKING, fault)
    assert await restart(rig, alice, awaited=True)
    assert rig.states(RESTART, State.CONFIRMING) == "confirming revoking abandoned"
    assert grants(rig, alice) == (GRANTS if fault else Grants())


@pytest.mark.parametrize(
    ("state", "fault"), [(State.KILLING, ERROR), (State.KILLING, HANG), (State.RELEASING, ERROR)]
)
async def test_a_rollback_goes_on_past_its_own_fault(rig, state, fault):
    alice = await rig.create()
    rig.refused.add("launch")
    rig.arm(state, fault)
    assert await restart(rig, alice) == "launch was refused"
    assert rig.states(RESTART, State.KILLING) == "killing releasing abandoned"
    assert rig.path(RESTART, state).startswith(f"{state} -{trigger_of(fault)}->")
    assert rig.pane(alice).pane == "%1"


async def test_a_member_that_was_restarted_meanwhile_is_left_alone(rig):
    alice = await rig.create()
    await restart(rig, alice)
    assert "was just restarted by another command" in await restart(rig, alice)
    assert (list(rig.server.panes), rig.will_start(alice)) == (["%0", "%2"], True)
