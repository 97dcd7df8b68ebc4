"""Supervision, on the real agents."""

import os
import signal

import pytest

from tests.support.loops import slot
from tests.support.world import until

pytestmark = pytest.mark.agents


def test_real_troubles_reach_the_director_within_two_ticks(bare, model, real, agent):
    """The ticks are made by hand, so that they can be counted."""
    process = bare.start("monitor", 1, "--supervise", "--tick", 3600)
    process.stdout.readline()

    def alerts_after(ticks):
        for _ in range(ticks):
            asked = "UPDATE side_monitor_runtime SET wake_requested_at = 'now'"
            bare.sql(asked)
            for bell in bare.database.parent.glob("*.bells/monitor-1.*"):
                bell.write_text("!")
            until(lambda: not slot(bare, "wake_requested_at"))
        return [text.split(": ")[0] for text in bare.inbox()]

    bare.send(real, model.cue(error=400))
    real.reaches("failed")
    expected = ["Member 2 (alice) has failed"]
    assert alerts_after(2) == alerts_after(2) == expected
    if agent == "opencode":
        real.keys("C-p")
    else:
        real.types("/model")
        until(lambda: real.keys("Enter") or real.status()["state"] == "blocked")
    real.reaches("blocked")
    expected.append("Member 2 (alice) is blocked")
    assert alerts_after(2) == alerts_after(2) == expected
    os.killpg(int(bare.tmux("display", "-p", "-t", real.pane, "#{pane_pid}")), signal.SIGKILL)
    real.reaches("exited")
    expected.append("Member 2 (alice) has exited")
    assert alerts_after(2) == alerts_after(2) == expected


def test_a_real_monitor_member_may_run_its_loop_and_its_three_commands(bare, model, agent):
    monitor = bare.spawn("--role", "monitor", "--coding-agent", agent, prompt="Wait for a tick.")
    assert "kind=monitor" in model.result_of(monitor, run="cafleet monitor scan 1")
    assert "did not deliver the poll-trigger" in model.result_of(
        monitor, run="cafleet member ping 1"
    )
    send = "cafleet message send --from-member-id 2 --to-member-id 1 'monitor live'"
    model.result_of(monitor, run=send)
    assert bare.inbox() == ["monitor live"]
    bare.send(monitor, model.cue(run="cafleet monitor 1"))
    until(lambda: bare.sql("SELECT pid FROM side_monitor_runtime"), 60)
