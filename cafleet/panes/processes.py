"""The processes in a pane: which one is the agent, and whether it is still that one."""

import os
import select
import sys
import termios
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import lru_cache
from typing import NamedTuple

import psutil
import trio

SHELLS = {"sh", "bash", "dash", "zsh", "fish", "ksh", "csh", "tcsh", "ash", "nu", "elvish", "xonsh"}
EDITORS = {"vi", "vim", "nvim", "vim.basic", "vim.tiny", "nano", "emacs", "micro", "hx", "kak"}


class Identity(NamedTuple):
    """One process for all time. Its pid alone is not."""

    pid: int
    started: float


def identify(process: psutil.Process) -> Identity:
    # Linux counts a start from boot, and its boot time moves whenever the clock is set.
    offset = psutil.boot_time() if sys.platform == "linux" else 0
    return Identity(process.pid, round(process.create_time() - offset, 2))


def running(pid: int) -> psutil.Process | None:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None


@lru_cache(maxsize=1024)
def _process_of(identity: Identity) -> psutil.Process | None:
    process = psutil.Process(identity.pid)
    return process if abs(identify(process).started - identity.started) < 1.5 else None


def find(identity: Identity) -> psutil.Process | None:
    with suppress(psutil.Error):
        process = _process_of(identity)
        # `is_running` also notices a pid that has been reused since.
        if process and process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None


def is_shell(program: str) -> bool:
    return os.path.basename(program).lstrip("-") in SHELLS


def is_interactive_shell(process: psutil.Process) -> bool:
    """A shell that takes its commands from the terminal, not from a script."""
    program, *arguments = process.cmdline() or [""]
    return is_shell(program) and all(argument.startswith("-") for argument in arguments)


def family(root: psutil.Process) -> Iterator[psutil.Process]:
    """A process and its descendants, eldest generation first."""
    yield root
    yield from sorted(root.children(recursive=True), key=lambda child: len(child.parents()))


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
    pause = 0.005
    while running(pid):
        await trio.sleep(pause := min(pause * 2, 1))


def marked(variable: str, value: str) -> list[psutil.Process]:
    """Processes that inherited a mark. It finds those that left their parent and session too."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(variable) == value and process.pid != os.getpid():
                found.append(process)
    return found


async def end(processes: list[psutil.Process], grace: float = 1) -> None:
    """Ask, then insist. psutil checks that each pid is still the same process."""
    for stop in (psutil.Process.terminate, psutil.Process.kill):
        for process in processes:
            with suppress(psutil.Error):
                stop(process)
        with trio.move_on_after(grace):
            for process in processes:
                await wait_for_exit(process.pid)
            return


def has_terminal(agent: psutil.Process, foreground: str) -> bool:
    """False when a shell would get the input. A script that wraps the agent is no such shell."""
    if not is_shell(foreground):
        return True
    with suppress(psutil.Error, ProcessLookupError):
        leader = psutil.Process(os.getpgid(agent.pid))
        wrapped = is_shell((leader.cmdline() or [""])[0])
        return wrapped and not any(
            is_interactive_shell(process) and process.terminal() for process in family(leader)
        )
    return False


def is_editing(agent: psutil.Process) -> bool:
    """Whether the agent has handed the terminal to a person's editor."""
    with suppress(psutil.Error):
        return any(child.name() in EDITORS for child in agent.children(recursive=True))
    return False
