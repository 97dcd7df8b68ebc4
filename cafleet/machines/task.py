"""One task on a capown worker. Every way out of `running` but an exit leads through `killing`."""

from enum import StrEnum, auto

from cafleet.machines.table import FAILED, TERMINATED, TIMEOUT, States, Step, Table, on


class State(States):
    """The steps of a task."""

    PENDING = Step("choose the job", defers=True)
    SPAWNING = Step("start the command in a session of its own", defers=True)
    RUNNING = Step("spool its output until it exits, is canceled or reaches its own limit")
    KILLING = Step("end its whole process tree", deadline=10, defers=True)
    OPERATING = Step("read, write, edit or list")
    RECORDING = Step("store the outcome, and wake those who wait for it", defers=True)
    FINISHED = Step("its record and its output can be fetched", final=True)


class Trigger(StrEnum):
    """How a step ended."""

    SHELL = auto()
    FILE = auto()
    ORPHANED = auto()  # a worker that was killed left it unfinished
    SPAWNED = auto()
    EXITED = auto()
    CANCELED = auto()
    EXPIRED = auto()
    KILLED = auto()
    OPERATED = auto()
    RECORDED = auto()


TASK = Table(
    name="task",
    about="Runs one command or file operation on a capown worker, and records how it ended.",
    states=State,
    edges=[
        *on(State.PENDING, Trigger.SHELL, State.SPAWNING),
        *on(State.PENDING, Trigger.FILE, State.OPERATING),
        *on(State.PENDING, (Trigger.ORPHANED, FAILED), State.KILLING),
        *on(State.SPAWNING, Trigger.SPAWNED, State.RUNNING),
        *on(State.SPAWNING, FAILED, State.KILLING),
        *on(State.RUNNING, Trigger.EXITED, State.RECORDING),
        *on(State.RUNNING, (Trigger.CANCELED, Trigger.EXPIRED, FAILED, TERMINATED), State.KILLING),
        *on(State.KILLING, (Trigger.KILLED, FAILED, TIMEOUT), State.RECORDING),
        *on(State.OPERATING, (Trigger.OPERATED, Trigger.CANCELED), State.RECORDING),
        *on(State.OPERATING, (FAILED, TERMINATED), State.RECORDING),
        *on(State.RECORDING, (Trigger.RECORDED, FAILED), State.FINISHED),
    ],
)
