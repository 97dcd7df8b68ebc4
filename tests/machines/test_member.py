"""The member machine: a member's life, and the events that it stores."""

from functools import partial

import pytest
import trio

from cafleet.actors.member import accompany
from cafleet.machines.member import ANY, MEMBER, State
from cafleet.members import bindings
from cafleet.roles import Role
from cafleet.store import events, members, messages
from tests.support.rig import ERROR, SIGNAL

TRIGGERS = {
    "starting": "launched",
    "idle": "rested",
    "working": "worked",
    "blocked": "prompted",
    "failed": "erred",
    "exited": "ended",
    "gone": "lost",
    "unknown": "obscured",
}


def make(rig, pane, state):
    """Have a pane look as a state does. Its process lives on, so the actor goes on watching."""
    pane.transcript = ["API Error: 400"] if state == "failed" else ["ok"]
    pane.behave(
        blank=state == "starting",
        working=state == "working",
        dialog="permission" if state == "blocked" else None,
        restyled=state == "unknown",
    )
    pane.dead = state == "exited"
    rig.server.instance = "another" if state == "gone" else bindings.load(rig.db, 2).pane.server


def stored(rig):
    return [
        (e.source, e.trigger, e.state) for e in events.recent(rig.db, 2) if e.machine == "member"
    ]


async def watch(rig, start=None, seconds=1):
    """Run a new actor, after one that stored a state."""
    if start:
        events.record(rig.db, 2, events.Event("", "member", "", "", str(start), None))
    with trio.move_on_after(seconds):
        await rig.attempt(partial(accompany, rig.db, bindings.load(rig.db, 2)))


@pytest.mark.parametrize("source", ANY, ids=str)
async def test_any_state_can_follow_any_other(rig, source):
    pane = rig.pane(await rig.create())
    for target, trigger in TRIGGERS.items():
        make(rig, pane, target)
        await watch(rig, source)
        assert rig.path(MEMBER) == f"{source} -{trigger}-> {target} -terminated-> unwatched"
        is_change = target != str(source)
        assert stored(rig)[-1] == (
            (str(source), trigger, target) if is_change else ("", "", target)
        )


@pytest.mark.parametrize("source", ANY, ids=str)
async def test_a_fault_is_unknown_and_a_deletion_is_the_end(rig, source):
    await rig.create()
    rig.arm(source, ERROR)
    await watch(rig, source)
    assert rig.path(MEMBER).startswith(f"{source} -failed-> unknown -rested-> idle")
    rig.arm(source, SIGNAL)
    await watch(rig, source)
    assert rig.path(MEMBER) == f"{source} -terminated-> unwatched"
    members.deregister(rig.db, 2)
    await watch(rig, source)
    assert rig.path(MEMBER) == f"{source} -released-> unwatched"


async def test_a_life_is_stored_with_nobody_asking(rig):
    pane = rig.pane(await rig.create())

    async def live():
        for state in ("working", "blocked", "working", "failed"):
            await trio.sleep(60)
            make(rig, pane, state)
        await trio.sleep(60)
        rig.server.remove(pane.pane)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(live)
        await watch(rig, seconds=3600)
    assert (
        " ".join(state for *_, state in stored(rig)) == "idle working blocked working failed exited"
    )
    assert rig.path(MEMBER).endswith("exited -released-> unwatched")
    assert "permission dialog" in events.recent(rig.db, 2)[2].reason


async def test_a_multiplexer_that_cannot_be_asked_proves_nobody_dead(rig):
    await rig.create()
    rig.is_stalled = True
    await watch(rig, State.IDLE, seconds=40)
    assert stored(rig)[-1] == ("idle", "obscured", "unknown")


async def test_the_director_hears_once_that_its_monitor_has_ended(rig):
    await rig.create(role=Role.MONITOR)
    rig.server.remove("%1")
    for _ in range(2):
        await watch(rig)
    (alert,) = messages.poll(rig.db, 1)
    assert alert.text.startswith("The monitor has exited: its pane has closed.")
