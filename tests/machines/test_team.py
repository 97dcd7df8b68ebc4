"""The team machine: `up` and `down`."""

import pytest

from cafleet.actors.team import Team
from cafleet.machines.team import TEAM, State
from cafleet.members import projects, teamfile
from cafleet.store import doorbell, fleets, locks
from tests.support.rig import ERROR, HANG, SIGNAL, trigger_of

UP = "surveying starting confirming releasing finished"
FLEET = 2  # the rig has one already


@pytest.fixture(autouse=True)
def team_file(rig):
    (rig.project / "cafleet.toml").write_text(
        "[[member]]\nname = 'alice'\n[[member]]\nname = 'bob'"
    )
    # As the built-in monitor would, which the fake multiplexer does not run.
    with doorbell.listen(rig.db.real_path, *map(doorbell.monitor, (FLEET, FLEET + 1))):
        yield


async def up(rig):
    file = teamfile.read(projects.locate(rig.db.real_path, None), None)
    return await rig.attempt(Team(rig.db, file.place.records, rig.say, file=file).reconcile)


async def down(rig):
    records = projects.records_of(rig.db.real_path, FLEET)
    return await rig.attempt(Team(rig.db, records, rig.say, fleet_id=FLEET).reconcile)


def assert_one_team(rig):
    (fleet, _) = fleets.listing(rig.db)
    roster = rig.roster(fleet.fleet_id)
    assert sorted(member.name for member in roster) == ["Director", "alice", "bob", "monitor"]
    assert (len(rig.server.panes), all(map(rig.will_start, roster))) == (5, True)


def assert_nothing_is_left(rig):
    assert (len(fleets.listing(rig.db)), list(rig.server.panes)) == (1, ["%0"])
    assert (rig.folder.members.names(), rig.folder.teams.names()) == (["1"], ["fleet-1"])
    assert rig.lock_files() == []


async def test_up_then_up_again_then_down(rig):
    assert await up(rig) is None
    assert rig.states(TEAM) == f"locking finding founding {UP}"
    rig.server.remove(rig.roster(FLEET)[1].pane_id)
    assert await up(rig) is None
    assert rig.states(TEAM) == f"locking finding {UP}"
    assert rig.said[-1] == "Restarted alice (member 3) in pane %5."
    assert_one_team(rig)
    assert await down(rig) is None
    assert rig.states(TEAM) == "locking stopping dissolving clearing releasing finished"
    assert_nothing_is_left(rig)


FAULTS = [
    (state, fault)
    for state in State
    if state not in (State.RELEASING, State.FINISHED)
    for fault in (ERROR, SIGNAL, *([HANG] if state.value.deadline else []))
]


@pytest.mark.parametrize(("state", "fault"), FAULTS, ids=str)
async def test_after_a_fault_the_command_can_be_run_again(rig, state, fault):
    goes_down = state in (State.STOPPING, State.DISSOLVING, State.CLEARING)
    if goes_down or state in (State.FINDING, State.SURVEYING):
        await up(rig)
        rig.db.run(
            "UPDATE members SET status = 'deregistered' WHERE name = 'monitor' AND ?",
            state is State.FINDING,
        )
        for pane_id in (
            ["%4"] if state is State.FINDING else []
        ):  # so that there is something to wait for
            rig.server.remove(pane_id)
    command = down if goes_down else up
    rig.arm(state, fault)
    error = await command(rig)
    ending = "releasing -released-> finished"
    assert rig.path(TEAM, state) == f"{state} -{trigger_of(fault)}-> {ending}"
    assert (error is None, rig.held_locks()) == (fault == SIGNAL, [])
    assert await command(rig) is None
    (assert_nothing_is_left if goes_down else assert_one_team)(rig)


async def test_a_fault_while_releasing_is_reported(rig):
    rig.arm(State.RELEASING, ERROR)
    assert "injected" in await up(rig)
    assert rig.path(TEAM, State.RELEASING) == "releasing -failed-> finished"


async def test_up_does_not_call_an_agent_up_that_has_ended(rig):
    rig.on_entry(State.CONFIRMING, lambda: rig.server.remove(rig.roster(FLEET)[1].pane_id))
    assert (await up(rig)).startswith("alice (member 3) did not stay up: its agent has ended")


async def test_an_agent_that_is_only_slow_to_draw_is_up(rig):
    rig.on_entry(State.CONFIRMING, lambda: rig.pane(rig.roster(FLEET)[1]).behave(blank=True))
    assert await up(rig) is None
    assert rig.path(TEAM, State.CONFIRMING).startswith("confirming -timeout->")


async def test_down_stops_the_others_when_one_member_cannot_be(rig):
    await up(rig)
    lock = locks.pane_lock(rig.db.real_path, rig.roster(FLEET)[1].placement)
    lock.take()
    assert "member 3's pane input remained busy" in await down(rig)
    assert [member.name for member in rig.roster(FLEET)] == ["Director", "alice"]
    lock.release()
    assert await down(rig) is None
    assert_nothing_is_left(rig)
