"""The delivery machine."""

import pytest
import trio

from cafleet.actors.delivery import Delivery
from cafleet.machines.delivery import DELIVERY, State
from cafleet.store import deliveries, doorbell
from tests.support.rig import ERROR, HANG, SIGNAL, trigger_of


@pytest.fixture
async def alice(rig):
    return await rig.create()


async def deliver(rig, seconds, meanwhile=None):
    """Run the machine for so long, and return the triggers of its stored events."""
    events = []

    async def run():
        with doorbell.listen(rig.db.real_path, doorbell.delivery(2)) as bell:
            delivery = Delivery(rig.db, 2, bell, lambda _, step, why: events.append(step.trigger))
            with trio.move_on_after(seconds):
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(meanwhile or trio.lowlevel.checkpoint)
                    await delivery.run()

    await rig.attempt(run)
    return events


def ring_after(rig, seconds, action=lambda: None):
    async def ring():
        await trio.sleep(seconds)
        action()
        doorbell.ring(rig.db.real_path, {doorbell.delivery(2)})

    return ring


async def test_a_ring_delivers_and_a_lost_one_only_delays(rig, alice):
    events = await deliver(rig, 40, ring_after(rig, 1, lambda: rig.send(alice, "hello")))
    assert rig.path(DELIVERY) == (
        "checking -quiet-> waiting -woken-> checking -mail-> delivering -delivered-> checking"
        " -quiet-> waiting -timeout-> checking -quiet-> waiting -terminated-> stopped"
    )
    assert (events, rig.pane(alice).bodies()) == (["delivered"], ["hello"])


async def test_held_mail_is_tried_often_at_first_and_is_one_event(rig, alice):
    rig.pane(alice).behave(dialog="permission")
    rig.send(alice, "hello")
    events = await deliver(rig, 20, ring_after(rig, 7.5, rig.pane(alice).behave))
    tries = rig.path(DELIVERY).split("delivering ")[1:]
    assert set(tries[:49]) == {"-held-> holding -timeout-> checking -mail-> "}
    assert set(tries[49:-2]) == {"-held-> parked -timeout-> checking -mail-> "}
    assert tries[-2] == "-held-> parked -woken-> checking -mail-> "
    assert (events, deliveries.hold(rig.db, 2)) == (["held", "delivered"], None)


async def test_a_ring_cuts_a_hold_short(rig, alice):
    rig.pane(alice).behave(dialog="permission")
    rig.send(alice, "hello")
    await deliver(rig, 1, ring_after(rig, 0.05, rig.pane(alice).behave))
    assert "holding -woken-> checking -mail-> delivering -delivered->" in rig.path(DELIVERY)


async def test_senders_are_told_of_a_pane_that_is_lost(rig, alice):
    rig.send(alice, "hello")
    rig.server.remove("%1")
    assert await deliver(rig, 3.5) == ["refused"]
    assert rig.path(DELIVERY).startswith("checking -mail-> delivering -refused-> parked -timeout->")
    assert deliveries.hold(rig.db, 2).failed


@pytest.mark.parametrize(
    ("state", "fault"),
    [(State.CHECKING, ERROR), (State.DELIVERING, ERROR), (State.DELIVERING, HANG)],
)
async def test_a_fault_parks_it_and_the_mail_still_goes_in(rig, alice, state, fault):
    rig.send(alice, "hello")
    rig.arm(state, fault)
    assert await deliver(rig, 60) == [trigger_of(fault), "delivered"]
    assert rig.path(DELIVERY, state).startswith(f"{state} -{trigger_of(fault)}-> parked")


@pytest.mark.parametrize(
    ("state", "fault"),
    [(state, SIGNAL) for state in ("checking", "waiting", "delivering", "holding", "parked")]
    + [(state, ERROR) for state in ("waiting", "holding", "parked")],
)
async def test_it_stops(rig, alice, state, fault):
    if state != "waiting":
        rig.pane(alice).behave(dialog="permission")
        rig.send(alice, "hello")
    rig.arm(state := State[state.upper()], fault)
    await deliver(rig, 60)
    assert rig.path(DELIVERY, state) == f"{state} -{trigger_of(fault)}-> stopped"
    assert rig.held_locks() == []
