"""The monitor machine, and supervision on the mock clock."""

import pytest
import trio

from cafleet.actors.monitor import LoopOutput, LoopSettings, Monitor
from cafleet.machines.monitor import MONITOR, State
from cafleet.roles import Role
from cafleet.store import doorbell, fleets, messages, monitors
from tests.support.rig import ERROR, HANG, SIGNAL, cases, trigger_of

STOP = "sleeping -terminated-> clearing -cleared-> stopped"


async def loop(rig, seconds=2, *, supervise=False, tick=5):
    async def run():
        with doorbell.listen(rig.db.real_path, doorbell.monitor(1)) as bell:
            settings = LoopSettings(tick=tick, interval=0, supervise=supervise)
            with trio.move_on_after(seconds):
                await Monitor(rig.db, 1, bell, settings, LoopOutput(rig.say, rig.say)).watch()

    return await rig.attempt(run)


def request_wake(rig):
    rig.on_entry(
        State.BEATING,
        lambda: rig.db.run("UPDATE side_monitor_runtime SET wake_requested_at = 'now'"),
    )


def slot(rig):
    return (monitors.runtime(rig.db, 1) or monitors.Runtime()).pid


async def test_it_beats_at_each_tick_and_gives_its_slot_back(rig):
    assert await loop(rig, 7) is None
    start = "claiming -claimed-> announcing -announced-> beating -beaten-> sleeping"
    assert rig.path(MONITOR) == f"{start} -tick-> beating -beaten-> {STOP}"
    assert slot(rig) is None


@pytest.mark.parametrize("outcome", ["woken", "skipped"])
async def test_a_wake_goes_only_into_a_free_pane(rig, outcome):
    pane = rig.pane(await rig.create(role=Role.MONITOR))
    pane.behave(dialog="trust" if outcome == "skipped" else None)
    request_wake(rig)
    await loop(rig)
    assert rig.path(MONITOR, State.BEATING) == f"beating -beaten-> waking -{outcome}-> {STOP}"
    assert len(pane.lines()) == (outcome == "woken")


@pytest.mark.parametrize(
    ("trigger", "change"), [("displaced", monitors.displace), ("deleted", fleets.delete)]
)
async def test_it_stops_by_itself(rig, trigger, change):
    rig.on_entry(State.BEATING, lambda: change(rig.db, 1))
    assert await loop(rig) is None
    assert rig.path(MONITOR, State.BEATING) == f"beating -{trigger}-> clearing -cleared-> stopped"


@pytest.mark.parametrize(
    ("state", "fault", "then"),
    cases(
        {
            "claiming error hang signal": "stopped",
            "announcing error hang signal": "clearing",
            "beating error hang": "sleeping",
            "waking error hang": "sleeping",
            "supervising error hang": "sleeping",
            "beating signal": "clearing",
            "waking signal": "clearing",
            "supervising signal": "clearing",
            "sleeping error signal": "clearing",
            "clearing error hang": "stopped",
        }
    ),
)
async def test_a_fault_is_tried_again_or_clears_the_slot(rig, state, fault, then):
    await rig.create(role=Role.MONITOR)
    request_wake(rig)
    state = State[state.upper()]
    if (state, fault) == (State.WAKING, HANG):  # the line goes in, and then stdout is full
        rig.say = say_but_not(rig, "tick ->")
    else:
        rig.arm(state, fault)
    error = await loop(rig, 41, supervise=state is State.SUPERVISING)
    assert rig.path(MONITOR, state).startswith(f"{state} -{trigger_of(fault)}-> {then}")
    assert (error is not None) is (fault != SIGNAL and then != "sleeping")
    assert (slot(rig) is None) is (state is not State.CLEARING)
    if then == "sleeping":
        assert sum(f"{state} failed, and is tried again" in line for line in rig.said) == 1


def say_but_not(rig, marker):
    async def say(text):
        await (trio.sleep_forever() if marker in text else trio.lowlevel.checkpoint())
        rig.said.append(text)

    return say


@pytest.mark.parametrize("fault", [ERROR, HANG])
async def test_three_missed_beats_end_it(rig, monkeypatch, fault):
    def beat(*_):
        raise OSError("the disk is full")

    if fault == ERROR:
        monkeypatch.setattr(monitors, "beat", beat)
    else:
        rig.on_entry(State.BEATING, lambda: rig.rival.run("BEGIN IMMEDIATE"))
        rig.on_entry(State.CLEARING, lambda: rig.rival.run("ROLLBACK"))
    assert await loop(rig, 600)
    missed = f"beating -{trigger_of(fault)}->"
    retries = f"{missed} sleeping -tick-> " * 2
    assert rig.path(MONITOR, State.BEATING) == f"{retries}{missed} clearing -cleared-> stopped"


async def test_twelve_idle_hours_cost_nothing(rig):
    alice = await rig.create()
    messages.ack(rig.db, rig.send(alice, "a task").message_id)
    messages.ack(rig.db, messages.send(rig.db, 2, 1, "complete: done").message_id)
    await loop(rig, 12 * 3600 - 1, supervise=True, tick=120)
    assert rig.path(MONITOR).count("beating -beaten-> supervising -supervised-> sleeping") == 360
    assert [pane.input() for pane in rig.server.panes.values()] == ["", ""]
    assert rig.db.value("SELECT count(*) FROM messages") == 2


async def test_the_director_is_told_even_while_nobody_reads_the_output(rig):
    rig.pane(await rig.create()).behave(dialog="permission")
    rig.say = say_but_not(rig, "is blocked")
    await loop(rig, 100, supervise=True)
    assert rig.path(MONITOR, State.SUPERVISING).startswith("supervising -timeout-> sleeping")
    assert [alert.text[:27] for alert in messages.poll(rig.db, 1)] == [
        "Member 2 (alice) is blocked"
    ]


async def test_two_agents_that_answer_each_other_for_ever_are_reported_once(rig):
    for name in ("alice", "bob"):
        await rig.create(name=name)
    for _ in range(2):  # a second loop knows what the first has told
        for turn in range(50):
            messages.ack(
                rig.db, messages.send(rig.db, *((2, 3), (3, 2))[turn % 2], "thanks").message_id
            )
        await loop(rig, 4, supervise=True)
        assert "supervising -supervised->" in rig.path(MONITOR)
    (alert,) = messages.poll(rig.db, 1)
    assert "it and member 2 keep answering each other" in alert.text
