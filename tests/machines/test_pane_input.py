"""The pane-input machine: no echo, no Enter, and no body twice."""

import pytest

from cafleet.actors.pane_input import Manner, PaneInput, Result
from cafleet.machines.pane_input import PANE_INPUT, State
from cafleet.store import deliveries, members
from cafleet.store.private.member import folder_of
from tests.support.rig import ERROR, HANG, SIGNAL, trigger_of

TYPED = "pasting proving submitting confirming stamping releasing released"
DONE = "releasing released"


@pytest.fixture
async def alice(rig):
    member = await rig.create()
    rig.send(member, "hello")
    return member


async def typed(rig, member, *request):
    await rig.attempt(PaneInput(rig.db, member, *request).type)
    return rig.states(PANE_INPUT).removeprefix("locking ")


async def test_a_line_is_pasted_proved_and_submitted(rig, alice):
    assert await typed(rig, alice) == f"looking {TYPED}"
    assert (rig.pane(alice).bodies(), deliveries.waiting(rig.db, 2)) == (["hello"], [])
    assert await typed(rig, alice) == f"looking {DONE}"
    assert (rig.result.result, rig.held_locks()) == (Result.NOTHING, [])


@pytest.mark.parametrize(
    ("prepare", "result", "reason"),
    [
        (lambda rig, pane: pane.behave(dialog="permission"), Result.HELD, "permission dialog"),
        (lambda rig, pane: pane.types("mine"), Result.HELD, "a draft"),
        (lambda rig, pane: rig.server.remove("%1"), Result.LOST, "has ended"),
        (lambda rig, pane: members.deregister(rig.db, 2), Result.MOVED, "placement changed"),
    ],
)
async def test_a_pane_that_is_not_free_gets_nothing(rig, alice, prepare, result, reason):
    prepare(rig, pane := rig.pane(alice))
    before = pane.input()
    assert await typed(rig, alice) == f"looking {DONE}"
    assert (rig.result.result, reason in rig.result.reason, pane.input()) == (result, True, before)


async def test_an_unfamiliar_dialog_is_stopped_by_the_proof_alone(rig, alice):
    rig.pane(alice).behave(dialog="unfamiliar")
    await typed(rig, alice)
    assert rig.path(PANE_INPUT, State.PASTING).startswith(
        "pasting -pasted-> proving -timeout-> rel"
    )
    assert ("did not echo" in rig.result.reason, rig.pane(alice).logged("answer")) == (True, [])


async def test_a_line_under_a_dialog_is_finished_later_and_before_any_other(rig, alice):
    (pane := rig.pane(alice)).behave(dialog_after_paste=True)
    assert await typed(rig, alice) == f"looking pasting proving {DONE}"
    pane.behave()
    finished = "looking proving submitting confirming stamping"
    assert await typed(rig, alice, "ours") == f"{finished} looking {TYPED}"
    assert [line[-5:] for line in pane.lines()] == ["hello", "ours"]


async def test_a_dialog_that_opens_at_enter_holds_the_line(rig, alice):
    (pane := rig.pane(alice)).behave(drop_enters=1)
    rig.on_entry(State.CONFIRMING, lambda: pane.behave(dialog="permission"))
    await typed(rig, alice)
    assert rig.path(PANE_INPUT, State.CONFIRMING).startswith("confirming -held-> releasing")


@pytest.mark.parametrize(
    ("dropped", "end"),
    [(1, "confirming stamping"), (9, "confirming proving submitting confirming")],
)
async def test_a_swallowed_enter_is_pressed_again_at_most_four_times(rig, alice, dropped, end):
    rig.pane(alice).behave(drop_enters=dropped)
    assert (await typed(rig, alice)).endswith(f"proving submitting {end} {DONE}")
    assert rig.pane(alice).input().count("\r") == min(dropped + 1, 4)


async def test_a_line_that_was_taken_slowly_gets_no_second_enter(rig, alice):
    rig.arm(State.CONFIRMING, HANG)
    await typed(rig, alice)
    assert rig.states(PANE_INPUT, State.CONFIRMING) == f"confirming proving stamping {DONE}"
    assert rig.pane(alice).input().count("\r") == 1


@pytest.mark.parametrize("times", [1, 4])
async def test_enter_is_withheld_from_a_pane_that_changed(rig, alice, times):
    pane, changes = rig.pane(alice), iter(range(times))

    async def flicker(request):
        pane.obstacle = "copy mode" if request == "press" and next(changes, -1) >= 0 else None

    rig.server.before = flicker
    end = f"proving submitting confirming stamping {DONE}" if times == 1 else DONE
    assert await typed(rig, alice) == f"looking pasting {'proving submitting ' * times}{end}"
    assert pane.input().count("\r") == (times == 1)


@pytest.mark.parametrize("put_back", [False, True])
async def test_a_prompt_interrupts_first(rig, alice, put_back):
    rig.pane(alice).behave(working=True, put_back=put_back)
    interrupt = f"looking interrupting settling {'clearing ' if put_back else ''}"
    assert await typed(rig, alice, "stop", Manner.PROMPT) == f"{interrupt}looking {TYPED}"
    assert rig.pane(alice).lines() == ["stop"]


async def test_an_interrupt_that_does_not_settle_is_not_repeated(rig, alice):
    rig.pane(alice).behave(working=True)
    rig.arm(State.SETTLING, HANG)
    assert await typed(rig, alice, "stop", Manner.PROMPT) == (
        f"looking interrupting settling looking {TYPED}"
    )


FAULTS = [
    (state, fault)
    for state in State
    if state not in (State.RELEASING, State.RELEASED)
    for fault in (ERROR, HANG)
    if (state, fault) not in ((State.SETTLING, HANG), (State.CONFIRMING, HANG))
]


@pytest.mark.parametrize(("state", "fault"), [*FAULTS, (State.LOCKING, SIGNAL)], ids=str)
async def test_after_a_fault_the_mail_goes_in_once(rig, alice, state, fault):
    pane = rig.pane(alice)
    interrupts = state in (State.INTERRUPTING, State.SETTLING, State.CLEARING)
    pane.behave(working=interrupts, put_back=state is State.CLEARING)
    rig.arm(state, fault)
    await typed(rig, alice, *(("stop", Manner.PROMPT) if interrupts else ()))
    assert (
        rig.path(PANE_INPUT, state) == f"{state} -{trigger_of(fault)}-> releasing -done-> released"
    )
    assert rig.held_locks() == []
    pane.composer = "" if interrupts else pane.composer
    if attempt := folder_of(rig.db.real_path, 2).attempt.read():  # the wall clock is not mocked
        folder_of(rig.db.real_path, 2).attempt.write(attempt._replace(at=0, screen=0))
    await typed(rig, alice)
    assert (deliveries.waiting(rig.db, 2), pane.bodies().count("hello")) == ([], 1)


@pytest.mark.parametrize("state", ["looking", "pasting", "proving", "submitting", "stamping"])
async def test_a_signal_leaves_no_line_half_typed(rig, alice, state):
    rig.arm(State[state.upper()], SIGNAL)
    assert await typed(rig, alice) == f"looking {TYPED}"
    assert rig.scope.cancelled_caught


async def test_a_fault_while_releasing_undoes_no_delivery(rig, alice):
    rig.arm(State.RELEASING, ERROR)
    await typed(rig, alice)
    assert rig.path(PANE_INPUT, State.RELEASING) == "releasing -failed-> released"
    assert rig.result.result is Result.SENT


@pytest.mark.parametrize("record", ["attempt", "maybe-delivered"])
async def test_after_damage_to_what_was_typed_mail_goes_by_pointer(rig, alice, record):
    folder_of(rig.db.real_path, 2).write(f"{record}.json", "")
    await typed(rig, alice)
    rig.send(alice, "later")
    await typed(rig, alice)
    assert rig.pane(alice).bodies() == ["Run cafleet message receive 2 to read it.", "later"]
