"""Supervision's policy, replayed tick by tick."""

from datetime import UTC, datetime

import pytest

from cafleet.activity import Activity
from cafleet.agents.resets import reset_time
from cafleet.members.policy import Facts, Memory, Thresholds, after_failed_ping, decide

TICK = 5
LIMITS = Thresholds(quiet=4.5, held=120, stalled=1800)
IDLE = Facts(2, Activity.IDLE, "at its prompt")
WORKING = IDLE._replace(activity=Activity.WORKING)
DIALOG = IDLE._replace(activity=Activity.BLOCKED, detail="a permission dialog is open")


def replay(*stretches):
    """Each stretch is an observation and how many ticks it lasts. Returns what was done when."""
    memory, now, done = Memory(), 0, []
    for seen, ticks in stretches:
        for _ in range(ticks):
            memory, alert, ping = decide(seen, memory, now, LIMITS)
            done += [(now, alert.incident)] if alert else []
            done += [(now, "ping")] if ping else []
            now += TICK
    return done


@pytest.mark.parametrize(
    ("seen", "done"),
    [
        (IDLE, []),
        (IDLE._replace(activity=Activity.UNKNOWN), []),
        (DIALOG, [(0, "blocked")]),
        (DIALOG._replace(held="a dialog", newest_unread=3), [(0, "blocked")]),
        (IDLE._replace(activity=Activity.EXITED, progress=None), [(0, "ended")]),
        (IDLE._replace(activity=Activity.GONE, progress=None), [(0, "ended")]),
        (IDLE._replace(activity=Activity.FAILED, owed=3), [(0, "failed")]),
        (IDLE._replace(activity=Activity.STARTING), [(120, "never_started")]),
        (IDLE._replace(activity=Activity.UNKNOWN, progress=None), [(5, "unseen")]),
        (IDLE._replace(held="a draft", newest_unread=3), [(120, "held")]),
        (IDLE._replace(newest_unread=3), [(5, "ping"), (10, "unanswered")]),
        (IDLE._replace(owed=3), [(5, "ping"), (10, "unanswered")]),
        (IDLE._replace(activity=Activity.UNKNOWN, owed=3), [(5, "ping"), (10, "unanswered")]),
        (WORKING._replace(newest_unread=4), [(1800, "stalled")]),
        (WORKING._replace(listening=True), []),
        (WORKING._replace(reply_loop_with=3), [(0, "reply_loop")]),
        (IDLE._replace(activity=Activity.FAILED, resets_at=600), [(0, "failed"), (600, "ping")]),
    ],
)
def test_one_report_for_each_incident(seen, done):
    assert replay((seen, 1000)) == done


def test_a_second_dialog_is_a_second_incident_but_a_failed_look_starts_none():
    blind = IDLE._replace(activity=Activity.UNKNOWN, progress=None)
    assert replay((DIALOG, 2), (blind, 1), (DIALOG, 2), (WORKING, 1), (DIALOG, 1)) == [
        (0, "blocked"),
        (30, "blocked"),
    ]


def test_one_dialog_straight_after_another_is_reported():
    assert replay((DIALOG, 2), (DIALOG._replace(progress=1), 9)) == [
        (0, "blocked"),
        (15, "blocked"),
    ]


def test_a_limit_that_is_met_again_at_once_is_a_new_incident():
    limited = IDLE._replace(activity=Activity.FAILED, resets_at=10)
    again = limited._replace(progress=1, resets_at=100)
    assert replay((limited, 4), (again, 99)) == [
        (0, "failed"),
        (10, "ping"),
        (20, "failed"),
        (100, "ping"),
    ]


def test_the_turn_that_a_ping_starts_earns_no_second_ping():
    owing = IDLE._replace(owed=3, newest_unread=3)
    answered = IDLE._replace(owed=3, progress=1)
    stretches = (owing, 2), (WORKING._replace(owed=3), 3), (answered, 50)
    assert replay(*stretches) == [(5, "ping"), (30, "unanswered")]
    assert replay(*stretches, (answered._replace(owed=9), 2))[2:] == [(280, "ping")]


def test_new_mail_for_a_long_idle_member_gets_a_tick_to_arrive():
    assert replay((IDLE, 100), (IDLE._replace(newest_unread=3), 1), (WORKING, 1)) == []


def test_a_gap_in_the_spinner_is_not_idleness():
    busy = WORKING._replace(owed=3)
    assert replay((busy, 3), (IDLE._replace(owed=3), 1), (busy, 3)) == []


def test_progress_puts_off_the_stall():
    assert replay(*((WORKING._replace(progress=step), 300) for step in range(5))) == []


def test_a_ping_that_never_goes_in_is_reported_once():
    memory, alerts = Memory(), []
    for now in range(0, 1000, TICK):
        after, alert, ping = decide(IDLE._replace(owed=3), memory, now, LIMITS)
        memory = after_failed_ping(memory, after) if ping else after
        alerts += [alert.incident] if alert else []
    assert alerts == ["unreachable"]


NOON = datetime(2027, 1, 4, 12, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("banner", "hours"),
    [
        ("You've hit your limit · resets 3pm (UTC)", 3),
        ("5-hour limit reached ∙ resets 11:30am (UTC)", 23.5),
        ("Your limit will reset at 10pm (Asia/Tokyo).", 1),
        ("Weekly limit reached · resets Jan 6, 12am (UTC)", 36),
        ("You've hit your usage limit. Try again in 1 day 2 hours 30 minutes.", 26.5),
        ("API Error: 400", None),
        ("resets 3pm (No/Where)", None),
        ("try again later", None),
    ],
)
def test_when_a_limit_resets(banner, hours):
    assert reset_time(banner, NOON) == (hours and NOON + hours * 3600)
