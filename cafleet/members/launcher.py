"""What a member's pane runs: it detaches the member's actor, and then becomes the agent.

The agent's argv and environment come from a private record, so neither tmux nor a shell parses
them.
"""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping

from cafleet import settings
from cafleet.store.private.member import MemberFolder
from cafleet.system import log
from cafleet.system.locks import Lock


def argv(folder: MemberFolder, lock: Lock) -> list[str]:
    """The command for a new pane. It waits for the lock, which whoever opens the pane holds."""
    return [*settings.python_module("cafleet.members.launcher"), folder.path, lock.path]


def start_actor(database: str, member_id: int, environment: Mapping[str, str] = os.environ) -> None:
    """Start a member's actor as nobody's child, in a session of its own."""
    command = [*settings.python_module("cafleet.actors.member"), database, str(member_id)]
    orphan = ["/bin/sh", "-c", 'cd / && "$@" </dev/null 2>&1 &', "sh", *command]
    # Without the token, ending what a member left running does not end its actor halfway.
    variables = {k: v for k, v in environment.items() if k != settings.LAUNCH_VARIABLE}
    # Not posix_spawn: many builds of Python, conda's among them, cannot make it start a session.
    with open(log.open_for_appending(), "wb") as output:
        subprocess.run(orphan, stdout=output, env=variables, start_new_session=True, check=False)


def main(folder: MemberFolder, lock: Lock) -> None:
    """Become the agent, unless whoever opened this pane gave up or died before it was placed."""
    lock.wait_until_free()
    launch = folder.launch.read()
    if not launch or launch.pane_pid != os.getpid():
        return
    folder.launch.forget()  # it can hold the user's keys, and members read this folder
    environment = {k: v for k, v in os.environ.items() if not re.fullmatch(launch.unset, k)}
    environment |= launch.environment
    os.environ["HOME"] = environment["HOME"]
    start_actor(launch.database, launch.member_id, environment)
    os.chdir(launch.cwd)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvpe(launch.argv[0], launch.argv, environment)


if __name__ == "__main__":
    main(MemberFolder(sys.argv[1]), Lock(sys.argv[2]))
