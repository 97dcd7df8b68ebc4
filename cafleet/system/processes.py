"""The processes in a pane: which one is the agent, and whether it is still that one."""

import os
import select
import sys
import termios
from collections.abc import Iterator
from contextlib import ExitStack, suppress

import psutil
import trio

from cafleet.errors import CafleetError
from cafleet.system.backoff import Backoff
from cafleet.system.identity import ProcessIdentity, identify, lineage

SHELLS = {"sh", "bash", "dash", "zsh", "fish", "ksh", "csh", "tcsh", "ash", "nu", "elvish", "xonsh"}
EDITORS = {"vi", "vim", "nvim", "vim.basic", "vim.tiny", "nano", "emacs", "micro", "hx", "kak"}


class SurvivorsError(CafleetError):
    """A process outlived both signals, or belongs to another user."""


def running(pid: int) -> psutil.Process | None:
    """The process with this pid, unless it has ended."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None


def find(wanted: ProcessIdentity) -> psutil.Process | None:
    """The process, if it is still running."""
    return running(wanted.pid) if wanted.is_same(identify(wanted.pid)) else None


def is_shell(program: str) -> bool:
    """Whether a program's name or path is that of a shell."""
    return os.path.basename(program).lstrip("-") in SHELLS


def is_interactive_shell(process: psutil.Process) -> bool:
    """A shell that takes its commands from the terminal, not from a script."""
    program, *arguments = process.cmdline() or [""]
    return is_shell(program) and all(argument.startswith("-") for argument in arguments)


def family(root: psutil.Process) -> Iterator[psutil.Process]:
    """A process and its descendants, eldest generation first."""
    yield root
    yield from sorted(root.children(recursive=True), key=lambda child: len([*lineage(child.pid)]))


def agent_under(root: psutil.Process) -> psutil.Process:
    """The program that a pane is running, through any shell scripts that wrap it."""
    for process in family(root):
        with suppress(psutil.Error):
            if not is_shell((process.cmdline() or ["sh"])[0]) and process.name() != "sleep":
                return process
    return root


def named(root: psutil.Process, name: str) -> psutil.Process | None:
    """The process under a pane that is the named program, or its interpreter."""
    for process in family(root):
        with suppress(psutil.Error):
            words = (process.name(), *map(os.path.basename, process.cmdline()[:2]))
            if name in (word.partition(".")[0] for word in words):
                return agent_under(process)
    return None


def echoes_by_itself(tty: str | None) -> bool:
    """Whether the kernel is echoing input, so that seeing a line proves nothing about a program."""
    if not tty:
        return False
    descriptor = os.open(tty, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
    try:
        modes = termios.tcgetattr(descriptor)[3]
    except termios.error:
        return False  # the terminal has just closed
    finally:
        os.close(descriptor)
    return bool(modes & termios.ICANON and modes & termios.ECHO)


async def wait_for_exit(pid: int) -> None:
    """Return once a process has ended, whoever its parent is."""
    # Any failure here leaves it to the loop below: conda's Python and old kernels have no pidfd.
    with ExitStack() as stack, suppress(OSError, AttributeError):
        if sys.platform == "linux":
            descriptor = os.pidfd_open(pid)
            stack.callback(os.close, descriptor)
        else:
            queue = select.kqueue()
            stack.callback(queue.close)
            queue.control(
                [select.kevent(pid, select.KQ_FILTER_PROC, fflags=select.KQ_NOTE_EXIT)], 0
            )
            descriptor = queue.fileno()
        await trio.lowlevel.wait_readable(descriptor)
        return
    pauses = Backoff(0.01, 1)
    while running(pid):
        await trio.sleep(pauses.next())


def variable_of(process: psutil.Process, name: str) -> str | None:
    """A variable of the environment that a process started with."""
    with suppress(psutil.Error):
        return process.environ().get(name)
    return None


def by_variable(name: str) -> dict[str, list[psutil.Process]]:
    """Other processes by their value of a variable.

    Inheritance finds the descendants that have left their parent and their session too.
    """
    found: dict[str, list[psutil.Process]] = {}
    for pid in psutil.pids():
        with suppress(psutil.Error):
            if pid != os.getpid() and (value := variable_of(process := psutil.Process(pid), name)):
                found.setdefault(value, []).append(process)
    return found


async def end(processes: list[psutil.Process], grace: float = 1) -> None:
    """Ask processes to end, then insist. Raises if one cannot be ended.

    psutil checks that each pid is still the same process.
    """
    for stop in (psutil.Process.terminate, psutil.Process.kill):
        for process in processes:
            with suppress(psutil.Error):
                stop(process)
        with trio.move_on_after(grace):
            for process in processes:
                await wait_for_exit(process.pid)
        if not (processes := [p for p in processes if p.is_running() and running(p.pid)]):
            return
    pids = ", ".join(str(process.pid) for process in processes)
    raise SurvivorsError(f"these processes could not be ended: {pids}")


def has_terminal(agent: psutil.Process, foreground: str, pane_pid: int) -> bool:
    """False when a shell would get the input. A script that wraps the agent is no such shell.

    `foreground` was read a moment ago, and may name a script that has since become the agent.
    """
    if not is_shell(foreground):
        return True
    with suppress(psutil.Error, ProcessLookupError):
        leader = psutil.Process(os.getpgid(agent.pid))
        wrapped = leader.pid == pane_pid or is_shell((leader.cmdline() or [""])[0])
        return wrapped and not any(map(_reads_the_terminal, family(leader)))
    return False


def _reads_the_terminal(process: psutil.Process) -> bool:
    with suppress(psutil.Error):  # a short-lived child can end between the listing and this
        return is_interactive_shell(process) and bool(process.terminal())
    return False


def is_editing(agent: psutil.Process) -> bool:
    """Whether the agent has handed the terminal to a person's editor."""
    with suppress(psutil.Error):
        return any(child.name() in EDITORS for child in agent.children(recursive=True))
    return False
