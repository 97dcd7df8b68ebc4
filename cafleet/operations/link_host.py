"""The far end of a link: what `cafleet link` does on the machine where a member's agent runs.

It lasts as long as one ssh connection. The agent, its tmux, its actor and its replica outlive it.
"""

import os
import re
import shutil
from contextlib import suppress

import trio

from cafleet import __version__, agents, settings
from cafleet.activity import Activity
from cafleet.actors.creation import Creation, Order
from cafleet.actors.removal import Removal, Scope
from cafleet.actors.restart import Restart
from cafleet.errors import CafleetError
from cafleet.members import observation, registration, remote, specs, status
from cafleet.members.remote import Action, Greeting, News, RemoteHold, Reply, Report, Request
from cafleet.members.waiting import ring_of, writing
from cafleet.members.worktrees import records
from cafleet.operations import panes as pane_operations
from cafleet.operations import setup
from cafleet.operations.caller import Caller
from cafleet.panes import Site
from cafleet.panes.tmux import Tmux
from cafleet.store import deliveries, doorbell, format, members, replica
from cafleet.store.connection import Database
from cafleet.store.private.database import DatabaseFolder, RemoteLaunch
from cafleet.store.private.member import (
    MemberSpec,
    Notice,
    RemoteAssignment,
    RemoteState,
    StartMode,
    folder_of,
)
from cafleet.system import log, ssh
from cafleet.system.concurrency import first_of, holding
from cafleet.system.files import Folder

ABANDONED_SECONDS = 15
DEFAULT_FOLDER = "cafleet-work"


def _checked(key: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{12}", key):
        raise CafleetError(f"'{key}' names no member")
    return key


def _replica_folder(key: str) -> str:
    return os.path.join(settings.home(), ".local/share/cafleet-remote", _checked(key))


def _tmux(key: str) -> Tmux:
    """A member's own server, so that the user's sessions are never touched."""
    return Tmux(os.path.join(settings.private_root(), f"tmux-{_checked(key)}"))


def attach(caller: Caller, key: str) -> None:
    """Become a tmux client that shows a member's pane."""
    caller.require("link")
    # -d drops the client of a link that broke, which would still decide the window's size.
    commands = ["set", "-g", "status", "off", ";", "attach", "-d"]
    os.execvp("tmux", ["tmux", "-u", "-S", _tmux(key).socket, *commands])


async def answer(caller: Caller) -> None:
    """Greet home on stdout, and carry out the request that comes on stdin."""
    caller.require("link")
    lines = ssh.Lines(trio.lowlevel.FdStream(0), trio.lowlevel.FdStream(1))
    with suppress(EOFError):
        await remote.send(lines, Greeting(cafleet=__version__))
        try:
            reply = await _perform(await remote.receive(lines, Request), lines)
        except (EOFError, trio.TooSlowError):
            return
        except Exception as error:
            reply = Reply(error=str(log.explain(error)))
        await remote.send(lines, reply)


async def _perform(request: Request, lines: ssh.Lines) -> Reply:
    if request.action is Action.SURVEY:
        found = {name: shutil.which(name) for name in ("tmux", *agents.AGENTS)}
        return Reply(programs={name: path for name, path in found.items() if path})
    if request.spec:
        await _local_spec(request.spec)
        return Reply()
    assert request.assignment
    assignment, member_id = request.assignment, request.assignment.member_id
    path = os.path.join(_replica_folder(assignment.key), "cafleet_v8.db")
    if request.action is Action.STOP and not os.path.exists(path):
        return Reply()
    db = await _open_replica(path, assignment.spec.agent)
    match request.action:
        case Action.SERVE:
            await _LinkHost(db, lines, assignment).serve()
        case Action.PING:
            await pane_operations.ping(Caller.person(db), member_id)
        case Action.PROMPT | Action.EXEC:
            shell = request.action is Action.EXEC
            await pane_operations.interrupt(Caller.person(db), member_id, request.text, shell=shell)
        case Action.STOP:
            return await _stop(db, assignment)
    return Reply()


async def _open_replica(path: str, agent: str) -> Database:
    """Open a replica, after setting it up with the agent's skills and preset if need be."""
    os.environ["CAFLEET_DATABASE_URL"] = settings.URL_SCHEME + path
    said: list[str] = []
    try:
        await trio.to_thread.run_sync(setup.ensure, [agent], said.append, [agent])
    except CafleetError as error:
        raise CafleetError("; ".join(said)) from error
    return format.connect(path)


async def _stop(db: Database, assignment: RemoteAssignment) -> Reply:
    """End the member, remove what it had here, and hand back what it could not send."""
    removed = await Removal(db, Scope.REMAINS, assignment.member_id).remove()
    unsent, serial = [], 0
    while found := replica.next_outgoing(db, serial):
        serial, outgoing = found
        unsent.append(outgoing)
    DatabaseFolder(db.real_path).remove()
    shutil.rmtree(_replica_folder(assignment.key))
    with suppress(FileNotFoundError):
        os.unlink(_tmux(assignment.key).socket)
    return Reply(remark="\n".join(removed.remarks), unsent=tuple(unsent))


async def _local_spec(spec: MemberSpec) -> MemberSpec:
    """A spec as it is to run on this machine. Raises if it cannot."""
    for program in ("tmux", spec.agent):
        if not shutil.which(program):
            raise CafleetError(f"binary {program} not found on PATH; install it there")
    if not spec.cwd:
        os.makedirs(os.path.join(settings.home(), DEFAULT_FOLDER), exist_ok=True)
    cwd = specs.folder_at(spec.cwd or DEFAULT_FOLDER, settings.home())
    if spec.worktree:
        await records.project_of(cwd)
    return spec._replace(host=None, cwd=cwd, dirs=tuple(specs.folder_at(d, cwd) for d in spec.dirs))


class _LinkHost:
    """Starts a member's agent if that is due, and then keeps its replica and home in step."""

    def __init__(self, db: Database, lines: ssh.Lines, assignment: RemoteAssignment) -> None:
        self.db, self.lines, self.assignment = db, lines, assignment
        self.member_id = assignment.member_id
        # Home's unread messages that have come on this connection. Only these are reported on,
        # since an older row may be another message under the same id.
        self.confirmed: set[int] = set()
        self.state = RemoteState(Activity.STARTING, "its agent is starting")

    async def serve(self) -> None:
        """Serve until the connection ends."""
        launch = RemoteLaunch(launch_id=self.assignment.launch_id)
        carried_out = DatabaseFolder(self.db.real_path).remote_launch
        async with holding(Folder(settings.private_root()).lock("link.lock")):
            await self._take(await remote.receive(self.lines, News))
            if carried_out.read() != launch:
                await self._start()
                carried_out.write(launch)
        await first_of(self._hear, self._watch, self._tell)

    async def _start(self) -> None:
        db, site, mode = self.db, Site(_tmux(self.assignment.key)), self.assignment.mode
        spec, member = await _local_spec(self.assignment.spec), members.active(db, self.member_id)
        if not specs.load(db, member.fleet_id, self.member_id):
            await Creation(
                db, Order(spec=spec, register=registration.as_owner_of_replica, site=site)
            ).create()
        elif mode is not StartMode.REJOIN or (await observation.look_at(db, member)).is_lost:
            await Restart(db, member, spec, mode, site=site).restart()

    async def _take(self, news: News) -> None:
        if news == News():
            return
        db, member_id = self.db, self.member_id
        async with writing(db):
            if news.fleet:
                replica.take_roster(db, member_id, news.fleet, news.roster)
            if news.unread is not None:
                self.confirmed &= set(news.unread)
                replica.keep_unread(db, member_id, news.unread)
            if news.message:
                replica.take_message(db, news.message, news.notified)
                self.confirmed.add(news.message.message_id)
            answer = news.answer
            if answer and not replica.take_answer(db, member_id, answer) and not answer.message:
                text = f"[cafleet] A message that you queued was refused: {answer.remark} "
                folder_of(db.real_path, member_id).notice.write(Notice(text=text))
                db.ring(doorbell.delivery(member_id))

    async def _hear(self) -> None:
        while True:
            with trio.fail_after(ABANDONED_SECONDS):
                news = await remote.receive(self.lines, News)
            await self._take(news)

    async def _watch(self) -> None:
        db, member_id = self.db, self.member_id
        while True:
            seen = (await observation.look_at_all(db, [members.active(db, member_id)]))[member_id]
            state = RemoteState(activity=seen.activity, detail=seen.detail, progress=seen.progress)
            if state != self.state:
                self.state = state
                doorbell.ring(db.real_path, {doorbell.ANY_CHANGE})
            await trio.sleep(remote.BEAT_SECONDS / 2)
            status.start_missing_actors(db, [seen])

    async def _tell(self) -> None:
        db, passed = self.db, 0
        with doorbell.listen(db.real_path, doorbell.ANY_CHANGE) as bell:
            while True:
                told, acked = replica.progress(db, self.confirmed)
                hold = deliveries.hold(db, self.member_id)
                passed, outgoing = replica.next_outgoing(db, passed) or (passed, None)
                report = Report(
                    state=self.state,
                    told=tuple(told),
                    acked=tuple(acked),
                    hold=hold
                    and RemoteHold(hold.reason, bool(hold.failed), hold.through_message_id),
                    outgoing=outgoing,
                )
                await remote.send(self.lines, report)
                with trio.move_on_after(0 if outgoing else remote.BEAT_SECONDS):
                    await ring_of(bell)
