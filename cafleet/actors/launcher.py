"""What a member's pane runs: it detaches the member's actor, then becomes the agent.

The agent's argv and environment come from a private file, so neither tmux nor a shell parses them.
"""

import fcntl
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress

from cafleet import settings
from cafleet.store.private import Folder, of_member

# Every process that a member starts inherits this, which is how `member delete` finds strays.
MARK_VARIABLE = "CAFLEET_LAUNCH"


def argv(folder: Folder) -> list[str]:
    return [*settings.python_module("cafleet.actors.launcher"), folder.path]


def start_actor(database: str, member_id: int, environment: dict[str, str] | None = None) -> None:
    """Start a member's actor as nobody's child, in a session of its own."""
    command = [*settings.python_module("cafleet.actors.resident"), database, str(member_id)]
    log = of_member(database, member_id).file("actor.log")
    environment = dict(os.environ if environment is None else environment)
    environment.pop(MARK_VARIABLE, None)
    orphan = ["/bin/sh", "-c", 'cd / && "$@" </dev/null 2>&1 &', "sh", *command]
    # Not posix_spawn: many builds of Python, conda's among them, cannot make it start a session.
    with open(log, "ab") as output:
        subprocess.run(orphan, stdout=output, env=environment, start_new_session=True, check=False)


def main(folder: Folder) -> None:
    if not (launch := folder.read("launch")):
        return
    # The creator holds this lock until the member is whole. If it gave up or died, so do we.
    with suppress(FileNotFoundError), open(launch["unfinished"], "rb") as unfinished:
        fcntl.flock(unfinished, fcntl.LOCK_SH)
    seat = folder.read("seat")
    if os.path.exists(launch["unfinished"]) or not seat or seat["pane"][-1] != os.getpid():
        return

    environment = {k: v for k, v in os.environ.items() if not re.fullmatch(launch["unset"], k)}
    environment |= launch["environment"]
    os.environ["HOME"] = environment["HOME"]
    if launch["resident"]:
        start_actor(launch["database"], seat["member_id"], environment)
    os.chdir(launch["cwd"])
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvpe(launch["argv"][0], launch["argv"], environment)


if __name__ == "__main__":
    main(Folder(sys.argv[1]))
