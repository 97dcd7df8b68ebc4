"""Talking to the cafleet on another machine, through ssh.

The command that ssh runs never varies. Everything else travels on its stdin, as one record of JSON
on each line. Whatever comes back is checked against its type: that machine is trusted only to
speak for its one member.
"""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from enum import StrEnum, auto
from typing import NamedTuple, TypeVar

import trio

from cafleet import __version__
from cafleet.errors import CafleetError, StorageError, UnreachableError
from cafleet.store import messages
from cafleet.store.connection import Database
from cafleet.store.private.member import MemberSpec, RemoteAssignment, RemoteState, folder_of
from cafleet.store.records import Fleet, Member, Message
from cafleet.store.replica import Answer, Outgoing
from cafleet.system import codec, ssh

T = TypeVar("T")

# ssh starts no login shell, so its PATH lacks most of what a user has installed.
COMMAND = (
    """sh -c 'login=$("$SHELL" -lc "printenv PATH" </dev/null 2>/dev/null | tail -n 1);"""
    """ PATH="$PATH${{login:+:$login}}:$HOME/.local/bin"; exec cafleet link {}'"""
)
GREETING_START = b'{"cafleet":'
REPLY_SECONDS = 30
BEAT_SECONDS = 1  # each side of a link says something this often


class Greeting(NamedTuple):
    """The other machine's first line. Every release sends it in this form."""

    cafleet: str


class Action(StrEnum):
    """What the other machine can be asked to do."""

    SURVEY = auto()  # say which programs it has
    CHECK = auto()  # say whether it could start a spec
    SERVE = auto()  # run a member, and stay linked
    PING = auto()
    PROMPT = auto()
    EXEC = auto()
    STOP = auto()


class Request(NamedTuple):
    """The first line to the other machine."""

    action: Action
    assignment: RemoteAssignment | None = None
    spec: MemberSpec | None = None
    text: str = ""


class Reply(NamedTuple):
    """Its answer to any request but SERVE."""

    error: str | None = None
    remark: str = ""
    programs: dict[str, str] | None = None  # by name, the paths of those that it has
    unsent: tuple[Outgoing, ...] = ()


class News(NamedTuple):
    """From home, on a link. A part that has not changed is left out."""

    fleet: Fleet | None = None
    roster: tuple[Member, ...] = ()
    unread: tuple[int, ...] | None = None
    message: Message | None = None  # one at a time, so that no line grows past its limit
    notified: bool = False  # whether the member has been told of that message
    answer: Answer | None = None


class RemoteHold(NamedTuple):
    """Why the member's mail is not going in there."""

    reason: str
    failed: bool
    through_message_id: int


class Report(NamedTuple):
    """To home, on a link."""

    error: str | None = None
    state: RemoteState | None = None
    told: tuple[int, ...] = ()
    acked: tuple[int, ...] = ()
    hold: RemoteHold | None = None
    outgoing: Outgoing | None = None


async def send(lines: ssh.Lines, record: object) -> None:
    """Send one record."""
    await lines.send(json.dumps(codec.encode(record)).encode())


async def receive(lines: ssh.Lines, kind: type[T]) -> T:
    """The next record, which must be of this kind."""
    line = await lines.receive()
    try:
        return codec.decode(kind, json.loads(line))
    except (ValueError, RecursionError) as error:
        raise CafleetError(f"the other machine sent something unreadable: {error}") from error


@asynccontextmanager
async def explaining_breaks(host: str, session: ssh.Session) -> AsyncIterator[None]:
    """Turn the end of a session's lines into an error that names the cause."""
    try:
        yield
    except (EOFError, trio.TooSlowError) as error:
        code, complaint = await session.ending()
        if code in (2, 127):
            remedy = f"install cafleet {__version__} there, on the PATH of a login shell"
            raise CafleetError(f"{host} cannot run 'cafleet link'; {remedy}") from error
        raise UnreachableError(f"cannot reach {host}: {complaint}") from error


async def greet(host: str, session: ssh.Session) -> None:
    """Wait for the other cafleet to speak, and check that it is of this release."""
    while GREETING_START not in (line := await session.lines.receive()):
        pass  # what the shell's start-up files print
    version = json.loads(line[line.index(GREETING_START) :])["cafleet"]
    if version != __version__:
        raise CafleetError(f"{host} has cafleet {version}; install {__version__} there")


async def ask(host: str, request: Request) -> Reply:
    """Make one request on a connection of its own."""
    session = await ssh.start(host, COMMAND.format(""))
    try:
        async with explaining_breaks(host, session):
            with trio.fail_after(REPLY_SECONDS):
                await greet(host, session)
                await send(session.lines, request)
                reply = await receive(session.lines, Reply)
    finally:
        await session.close()
    if reply.error:
        raise CafleetError(f"on {host}: {reply.error}")
    return reply


def assignment_of(db: Database, member_id: int) -> RemoteAssignment | None:
    """Where a member runs, unless that is here."""
    return folder_of(db.real_path, member_id).assignment.read()


async def ask_about(assignment: RemoteAssignment, action: Action, text: str = "") -> Reply:
    """Have something done to a member, where its agent is."""
    brief = assignment._replace(spec=assignment.spec._replace(prompt=""))
    return await ask(assignment.host, Request(action=action, assignment=brief, text=text))


def store_outgoing(db: Database, member_id: int, outgoing: Outgoing) -> Message | CafleetError:
    """Store what a member on another machine has sent, or give the reason to tell it."""
    token, recipient, text = outgoing
    try:
        if abs(recipient) >= 2**63:
            raise CafleetError(f"Destination member not found: {recipient}")
        return messages.send_once(db, member_id, recipient, text, token[:64])
    except StorageError:
        raise  # it stays in the outbox, for the next connection
    except CafleetError as error:
        return error
