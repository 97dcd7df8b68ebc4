"""The far end of a link: what `cafleet link` does on the machine where a member's agent runs.

It lasts as long as one ssh connection. The agent, its tmux, its actor and its mirror outlive it.
"""

import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import trio

from cafleet import __version__, agents, settings
from cafleet.actors import interruption, launcher, pings, plans, sight, worktrees
from cafleet.actors.creation import Creation
from cafleet.actors.hosts import Record, Wire
from cafleet.actors.link import BEAT_SECONDS
from cafleet.actors.plans import Plan
from cafleet.actors.removal import MemberRemoval
from cafleet.actors.restart import Restart
from cafleet.actors.waiting import first_of, holding, ring_of
from cafleet.errors import CafleetError
from cafleet.panes import Site
from cafleet.panes.tmux import Tmux
from cafleet.store import deliveries, doorbell, members, mirror, private
from cafleet.store.connection import Database
from cafleet.store.format import connect
from cafleet.store.records import Fleet, Member

ABANDONED_SECONDS = 15
SetUp = Callable[[str], None]


def _folder(key: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{12}", key):
        raise CafleetError(f"'{key}' names no member")
    return os.path.join(settings.home(), ".local/share/cafleet-remote", key)


def _tmux(key: str) -> Tmux:
    """A server for each member, so that the user's own sessions are never touched."""
    _folder(key)
    return Tmux(os.path.join(settings.private_root(), f"tmux-{key}"))


def attach(key: str) -> None:
    # -d drops the client of a link that broke, which would still decide the window's size.
    os.execvp(
        "tmux",
        ["tmux", "-u", "-S", _tmux(key).socket, "set", "-g", "status", "off", ";", "attach", "-d"],
    )


async def answer(set_up: SetUp) -> None:
    wire = Wire(trio.lowlevel.FdStream(0), trio.lowlevel.FdStream(1))
    with suppress(EOFError, trio.BrokenResourceError, trio.TooSlowError):
        await wire.send(cafleet=__version__)
        request = await wire.receive()
        try:
            await wire.send(result=await _perform(request, wire, set_up))
        except (CafleetError, OSError) as error:
            await wire.send(error=str(error))


async def _perform(request: Record, wire: Wire, set_up: SetUp) -> Any:
    if request["do"] == "survey":
        return {name: shutil.which(name) for name in ("tmux", *agents.AGENTS)}
    if request["do"] == "check":
        return await _settle(Plan(**request["plan"]))
    folder, member_id = _folder(request["key"]), request["member_id"]
    path = os.path.join(folder, "cafleet_v8.db")
    os.environ["CAFLEET_DATABASE_URL"] = settings.URL_SCHEME + path
    if request["do"] == "serve":
        return await _Outpost(wire, request).serve(path, set_up)
    if request["do"] == "stop" and not os.path.exists(path):
        return "", []
    db = connect(path)
    if request["do"] == "ping":
        return await pings.ping(db, members.placed(db, member_id, "ping"))
    if request["do"] == "interrupt":
        return await interruption.interrupt(db, member_id, request["text"], shell=request["shell"])
    remark = ""
    if members.find_active(db, member_id):
        remark = (await MemberRemoval(db, member_id).delete()).remark
    unsent = [row[1:] for row in mirror.unanswered(db, 0)]
    private.of_database(db.real_path).remove()
    shutil.rmtree(folder)
    with suppress(FileNotFoundError):
        os.unlink(_tmux(request["key"]).socket)
    return remark, unsent


async def _settle(plan: Plan) -> Plan:
    """The plan as it is to run here, or why it cannot."""
    for program in ("tmux", plan.agent):
        if not shutil.which(program):
            raise CafleetError(f"binary {program} not found on PATH; install it there")
    home = settings.home()
    if not plan.cwd:
        os.makedirs(os.path.join(home, "cafleet-work"), exist_ok=True)
    cwd = plans.folder_at(plan.cwd or "cafleet-work", home)
    if plan.worktree:
        await worktrees.repository(cwd)
    dirs = tuple(plans.folder_at(path, cwd) for path in plan.dirs)
    return plan._replace(host=None, cwd=cwd, allow=(*plan.allow,), dirs=dirs)


class _Arrival(Creation):
    """The member is on the mirror's roster already."""

    def register(self) -> int:
        self.member_id = mirror.owner(self.db) or 0
        mirror.place(self.db, self.member_id, self.pending)
        return self.member_id


class _Outpost:
    def __init__(self, wire: Wire, post: Record) -> None:
        self.wire, self.post = wire, post
        self.member_id: int = post["member_id"]
        self.unread: list[int] = []
        self.seen: tuple[str, str, int | None] = "starting", "its agent is starting", None
        self.db: Database

    async def serve(self, path: str, set_up: SetUp) -> None:
        root = private.Folder(settings.private_root())
        async with holding(root.lock("link.lock")):
            launched = private.of_database(os.path.realpath(path)).read("launch")
            if launched != self.post["launch"]:
                set_up(self.post["plan"]["agent"])
            self.db = connect(path)
            self._take(await self.wire.receive())
            if launched != self.post["launch"]:
                await self._start()
                private.of_database(self.db.real_path).write("launch", self.post["launch"])
        await first_of(self._hear, self._watch, self._tell)

    async def _start(self) -> None:
        db, site = self.db, Site(_tmux(self.post["key"]))
        plan, member = await _settle(Plan(**self.post["plan"])), members.active(db, self.member_id)
        if not plans.load(db, member.fleet_id, self.member_id):
            await _Arrival(db, member.fleet_id, plan, site).create()
        elif self.post["how"] != "rejoin" or (await sight.look_at(db, member)).lost:
            await Restart(db, member, plan, site, self.post["how"]).create()

    def _take(self, news: Record) -> None:
        if "team" in news:
            fleet, roster = news["team"]
            mirror.take_roster(
                self.db, self.member_id, Fleet(*fleet), [Member(*one) for one in roster]
            )
        if news.get("mail") or "unread" in news:
            self.unread = news.get("unread", self.unread)
            mirror.take_mail(self.db, self.member_id, news["mail"], self.unread)
        if "token" in news:
            heard = mirror.answer(self.db, self.member_id, news["token"], reply := news["reply"])
            if "error" in reply and not heard:
                note = f"[cafleet] A message that you queued was refused: {reply['error']} "
                private.of_member(self.db.real_path, self.member_id).write("note", note)

    async def _hear(self) -> None:
        while True:
            with trio.fail_after(ABANDONED_SECONDS):
                self._take(await self.wire.receive())

    async def _watch(self) -> None:
        db, member_id = self.db, self.member_id
        while True:
            seen = (await sight.look_at_all(db, [members.active(db, member_id)]))[member_id]
            if self.seen != (now := (seen.state, seen.detail, seen.progress)):
                self.seen = now
                doorbell.ring(db.real_path, {doorbell.ANY_CHANGE})
            await trio.sleep(BEAT_SECONDS / 2)
            if not seen.lost and doorbell.without_actor(db.real_path, [member_id]):
                launcher.start_actor(db.real_path, member_id)

    async def _tell(self) -> None:
        db, passed = self.db, 0
        with doorbell.listen(db.real_path, doorbell.ANY_CHANGE) as bell:
            while True:
                told, acked = mirror.progress(db, self.unread)
                hold = deliveries.hold(db, self.member_id)
                posted = mirror.unanswered(db, passed)
                passed, outbox = posted[-1][0] if posted else passed, [row[1:] for row in posted]
                await self.wire.send(
                    sight=self.seen, told=told, acked=acked, hold=hold and hold[:3], outbox=outbox
                )
                with trio.move_on_after(BEAT_SECONDS):
                    await ring_of(bell)
