"""The verbs for workers and their commands."""

import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import asyncclick as click

from cafleet.capown.cli.common import (
    COUNT,
    SECONDS,
    connect,
    pass_through,
    print_json,
    reach,
    worker_argument,
)
from cafleet.capown.client import LONGEST_POLL, Client
from cafleet.capown.protocol import UNFINISHED, CapownError, Record, new_task_id
from cafleet.system.console import say, warn, write, write_bytes

task_argument = click.argument("task_id")


def command_options(verb: Callable[..., None]) -> Callable[..., None]:
    """The arguments that `run` and `dispatch` share."""
    for option in (
        click.option(
            "--task-id", help="Your own id; a command is run once however often it is sent."
        ),
        click.option(
            "--timeout", type=COUNT, help="Kill it after this many seconds. [default: 3600]"
        ),
        click.option("--cwd", metavar="DIR", help="A folder in the workspace."),
        click.argument("command"),
        worker_argument,
    ):
        verb = option(verb)
    return verb


@contextmanager
def _naming(
    worker_id: str, task_id: str, sent: Callable[[], bool] = lambda: True
) -> Iterator[None]:
    """A task goes on without its client, so whoever loses touch is told how to find it."""
    advice = (
        f"task_id: {task_id}\nhint: The task may still be running: capown wait {worker_id}"
        f" {task_id}, or capown cancel {worker_id} {task_id}"
    )

    def interrupted(number: int, frame: object) -> None:
        warn(advice)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupted)
    try:
        yield
    except CapownError as error:
        if error.code not in ("connection_error", "worker_offline"):
            raise
        if sent():
            raise CapownError(error.code, f"{error}\n{advice}") from error
        raise


def _send(client: Client, worker_id: str, task_id: str, seconds: int, **params: Any) -> Record:
    def attempt() -> Any:
        return client.dispatch(worker_id, "shell", task_id=task_id, soft_timeout=seconds, **params)

    with _naming(worker_id, task_id, lambda: client.interrupted):
        return dict(client.persist(attempt))


def _follow(client: Client, worker_id: str, task: Record, deadline: float, tell: bool) -> None:
    """Print a task's output once it has finished, or at the deadline say that it is running."""
    task_id = task["task_id"]
    with _naming(worker_id, task_id):
        while task["status"] in UNFINISHED and (left := round(deadline - time.monotonic())) > 0:
            task = client.ask(
                worker_id, "task_status", task_id=task_id, soft_timeout=min(left, LONGEST_POLL)
            )
        if task["status"] in UNFINISHED:
            write(task.get("preview", ""))
            _status(task | {"status": "running"}, "output_size", "error_size")
            warn(
                f"hint: Task is still running. To check progress later: capown task {worker_id}"
                f" {task_id}. To wait longer for the final result:"
                f" capown wait {worker_id} {task_id}"
            )
            return
        if task.get("exit_code"):
            say(f"Exit code: {task['exit_code']}")
        if task["output_size"] or task["error_size"]:
            pass_through(client, client.fetch(worker_id, "output", task_id=task_id))
    if tell or "exit_code" not in task:
        _status(task, "exit_code", "error")
    if task["truncated"]:
        warn("truncated: true")
    sys.exit(0 if task["status"] == "completed" else 1)


def _status(task: Record, *more: str) -> None:
    warn("\n".join(f"{key}: {task[key]}" for key in ("task_id", "status", *more) if key in task))


@click.command()
def workers() -> None:
    """[json] List your workers, oldest first."""
    keys = ("worker_name", "worker_id", "status", "capabilities", "mode", "workspace")
    print_json(
        [{key: one[key] for key in keys if key in one} for one in connect().get("/api/workers")]
    )


@click.command()
@worker_argument
def info(worker: str) -> None:
    """[json] Describe a worker's machine."""
    client, worker_id = reach(worker)
    print_json(client.ask(worker_id, "system_info"))


@click.command()
@command_options
@click.option(
    "--soft-timeout", type=SECONDS, help="Return after this long; it goes on. [default: 30]"
)
def run(worker: str, task_id: str | None, soft_timeout: int | None, **params: Any) -> None:
    """[raw] Run a shell command, and print its stdout and then its stderr.

    Unless the worker is confined, the command can do whatever the worker's user can.
    """
    client, worker_id = reach(worker)
    seconds = client.config.soft_timeout if soft_timeout is None else soft_timeout
    deadline = time.monotonic() + seconds
    task = _send(client, worker_id, task_id or new_task_id(), min(seconds, LONGEST_POLL), **params)
    _follow(client, worker_id, task, deadline, tell=False)


@click.command()
@command_options
def dispatch(worker: str, task_id: str | None, **params: Any) -> None:
    """[text] Start a shell command, and print its task id."""
    task = _send(*reach(worker), task_id or new_task_id(), 0, **params)
    say(f"ok: dispatched\nworker: {worker}\ntask_id: {task['task_id']}")


@click.command()
@worker_argument
@task_argument
def task(worker: str, task_id: str) -> None:
    """[json] Show a task's state."""
    client, worker_id = reach(worker)
    print_json(client.ask(worker_id, "task_status", task_id=task_id))


@click.command()
@worker_argument
@task_argument
def cancel(worker: str, task_id: str) -> None:
    """[text] End a task and all that it started. One that has finished is an error."""
    client, worker_id = reach(worker)
    if (status := client.ask(worker_id, "task_cancel", task_id=task_id)["status"]) != "canceled":
        raise CapownError("execution_failed", f"task {task_id} was not canceled; it is {status}")
    say(f"ok: canceled {task_id}")


@click.command()
@worker_argument
@task_argument
@click.option("--timeout", type=SECONDS, default=300, show_default=True, help="Seconds to wait.")
def wait(worker: str, task_id: str, timeout: int) -> None:
    """[raw + stderr status] Wait for a task, and print its output."""
    client, worker_id = reach(worker)
    deadline = time.monotonic() + timeout
    _follow(
        client,
        worker_id,
        client.ask(worker_id, "task_status", task_id=task_id),
        deadline,
        tell=True,
    )


@click.command()
@click.option("--worker", help="Only this worker's.")
@click.option("--limit", type=COUNT, default=100, show_default=True, help="Tasks at most.")
def pending(worker: str | None, limit: int) -> None:
    """[json] List the unfinished tasks of all your workers that are online."""
    if worker is None:
        found = connect().get("/api/tasks/pending")
    else:
        client, worker_id = reach(worker)
        found = [{"_worker_id": worker_id} | one for one in client.ask(worker_id, "task_pending")]
    print_json(found[:limit])


@click.command("task-command")
@worker_argument
@task_argument
def task_command(worker: str, task_id: str) -> None:
    """[raw] Print a task's command."""
    client, worker_id = reach(worker)
    stored = client.ask(worker_id, "task_command", task_id=task_id)
    write_bytes(stored["command"].encode(errors="surrogateescape"))
    if stored["truncated"]:
        warn(f"truncated: true\ncommand_size: {stored['command_size']}")


@click.command()
@worker_argument
@click.option("--limit", type=COUNT, default=10, show_default=True, help="Tasks at most.")
@click.option("--all-statuses", "all_types", is_flag=True, help="File operations too.")
@click.option("--preview-bytes", type=click.IntRange(0, 1000), default=80, show_default=True)
def history(worker: str, **params: object) -> None:
    """[json] List a worker's recent commands, newest first."""
    client, worker_id = reach(worker)
    print_json(client.ask(worker_id, "task_history", **params))
