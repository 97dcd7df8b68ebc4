"""capown's task machine, on real commands. They are real processes, so the clock is real too."""

import os

import pytest
import trio

from cafleet.actors.task import Command, Task
from cafleet.machines.task import TASK, State
from cafleet.store.worker_tasks import History
from cafleet.system import processes
from cafleet.system.files import Folder
from tests.support.rig import ERROR, SIGNAL, trigger_of

pytestmark = pytest.mark.real_clock

END = "recording -recorded-> finished"


@pytest.fixture
def rig(rig):
    rig.history = History(Folder(str(rig.home / "worker")))
    yield rig
    rig.history.db.close()


def shell(line, seconds=60):
    return Command(["sh", "-c", line], "/", dict(os.environ), seconds, 1000)


async def run(rig, job, prepare=lambda task: None):
    task = Task(rig.history, rig.history.admit("a", "shell", b""), job)
    prepare(task)
    await rig.attempt(task.run)
    return task


def cancel(task):
    task.canceled.set()


KILLED = f"killing -killed-> {END}"
RUNS = "pending -shell-> spawning -spawned-> running"


@pytest.mark.parametrize(
    ("job", "prepare", "path", "status"),
    [
        (shell("echo hi"), id, f"{RUNS} -exited-> {END}", "completed"),
        (shell("sleep 60"), cancel, f"{RUNS} -canceled-> {KILLED}", "canceled"),
        (shell("sleep 60", 0), id, f"{RUNS} -expired-> {KILLED}", "timeout"),
        (trio.lowlevel.checkpoint, id, f"pending -file-> operating -operated-> {END}", "completed"),
        (trio.sleep_forever, cancel, f"pending -file-> operating -canceled-> {END}", "canceled"),
        (None, id, f"pending -orphaned-> {KILLED}", "failed"),
    ],
)
async def test_each_way_to_end(rig, job, prepare, path, status):
    task = await run(rig, job, prepare)
    assert (rig.path(TASK), rig.history.find("a").status) == (path, status)
    assert not task.process or task.process.returncode is not None


@pytest.mark.parametrize(
    ("state", "fault", "then"),
    [
        (State.PENDING, ERROR, KILLED),
        (State.SPAWNING, ERROR, KILLED),
        (State.RUNNING, ERROR, KILLED),
        (State.RUNNING, SIGNAL, KILLED),
        (State.OPERATING, ERROR, END),
        (State.OPERATING, SIGNAL, END),
    ],
)
async def test_a_fault_is_recorded_and_leaves_no_process(rig, state, fault, then):
    rig.arm(state, fault)
    task = await run(rig, trio.sleep_forever if state is State.OPERATING else shell("sleep 60"))
    assert rig.path(TASK, state) == f"{state} -{trigger_of(fault)}-> {then}"
    assert (rig.history.find("a").status, task.finished.is_set()) == ("failed", True)
    assert not task.process or task.process.returncode is not None


@pytest.mark.parametrize("trigger", ["failed", "timeout"])
async def test_a_task_that_cannot_be_killed_stays_unfinished_for_the_next_start(
    rig, monkeypatch, autojump_clock, trigger
):
    async def end(_):
        if trigger == "failed":
            raise processes.SurvivorsError("it lives")
        await trio.sleep_forever()

    monkeypatch.setattr(processes, "end", end)
    monkeypatch.setattr(Task, "_tree", lambda _: ["a process"])
    await run(rig, None)
    assert rig.path(TASK, State.KILLING) == f"killing -{trigger}-> recording -failed-> finished"
    assert [entry.task_id for entry in rig.history.unfinished()] == ["a"]
