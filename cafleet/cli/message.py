"""`cafleet message`."""

from functools import partial

import asyncclick as click

from cafleet.cli.arguments import (
    DESCRIPTION,
    ID,
    MEMBER,
    body_options,
    check_one_source,
    fleet_argument,
    json_option,
    member_argument,
    message_argument,
)
from cafleet.cli.common import calling, emit
from cafleet.cli.shapes import envelopes, text_limit
from cafleet.errors import CafleetError
from cafleet.operations import bodies, mail
from cafleet.operations.names import MemberRef
from cafleet.store.records import Message
from cafleet.system.console import warn, write_within
from cafleet.text import compact_json

SECONDS = click.IntRange(1, 1800)


@click.group()
def message() -> None:
    """Send and read durable messages.

    MEMBER and MEMBER_ID are an id, a name in any letter case, or `director`.
    """


@message.command()
@click.option("--from-member-id", type=MEMBER, help="The sender.")
@click.option("--to-member-id", type=MEMBER, help="The recipient.")
@click.option(
    "--reply-to",
    type=ID,
    metavar="MESSAGE_ID",
    help="In place of both: answer that message, acknowledge it, and be quiet.",
)
@click.option("--quiet", "-q", is_flag=True, help="Print only the new message's id.")
@body_options("TEXT")
@json_option
def send(
    from_member_id: MemberRef | None,
    to_member_id: MemberRef | None,
    reply_to: int | None,
    quiet: bool,
    text: str | None,
    file: str | None,
    as_json: bool,
) -> None:
    """Store a message and have it typed into the recipient's pane."""
    for option, value in (("--from-member-id", from_member_id), ("--to-member-id", to_member_id)):
        if value is None and reply_to is None:
            raise click.UsageError(f"Missing option '{option}'.")
        if value is not None and reply_to is not None:
            raise click.UsageError(f"give only one of {option} and --reply-to.")
    check_one_source(text, file)
    limit, caller = text_limit(), calling()
    body = bodies.body(caller, text, file)
    if reply_to is None:
        assert from_member_id is not None and to_member_id is not None
        sent, verdict = mail.send(caller, from_member_id, to_member_id, body)
    else:
        sent, verdict = mail.reply(caller, reply_to, body)
    if verdict.remark:
        warn(verdict.remark)
    said = "Message queued."
    if sent:
        brief = quiet or reply_to is not None
        said = f"Sent {sent.message_id}." if brief else "Message sent.\n" + envelopes([sent], limit)
    record = {"message": sent and sent._asdict(), "notification_sent": verdict.notified}
    emit(as_json, record, lambda: said)


@message.command()
@click.option("--from-member-id", type=MEMBER, required=True, help="The sender.")
@body_options("TEXT")
@json_option
def broadcast(from_member_id: MemberRef, text: str | None, file: str | None, as_json: bool) -> None:
    """Send one message to every other member of the fleet."""
    check_one_source(text, file)
    caller = calling()
    sent = mail.broadcast(caller, from_member_id, bodies.body(caller, text, file))
    for remark in filter(None, (one.verdict.remark for one in sent)):
        warn(remark)
    delivered = sum(one.verdict.notified for one in sent)
    first = sent[0].message if sent else None
    record = {"message": first and first._asdict(), "recipients": len(sent), "delivered": delivered}
    said = f"id={first.message_id if first else '-'} recipients={len(sent)} delivered={delivered}"
    emit(as_json, [record], lambda: f"broadcast {said}")


@message.command()
@member_argument
@json_option
def poll(member_id: MemberRef, as_json: bool) -> None:
    """List a member's unread messages, newest first."""
    limit = text_limit()
    unread = mail.poll(calling(), member_id)
    records = [item._asdict() for item in unread] if as_json else None
    emit(as_json, records, lambda: envelopes(unread, limit) or "No messages found.")


@message.command()
@message_argument
@json_option
def ack(message_id: int, as_json: bool) -> None:
    """Mark a message as read."""
    limit = text_limit()
    acked = mail.ack(calling(), message_id)
    record = {"message": acked._asdict()}
    emit(as_json, record, lambda: "Message acknowledged.\n" + envelopes([acked], limit))


@message.command()
@message_argument
@click.option("--part", type=click.IntRange(1), help="Print this piece of a very long body.")
@json_option
def show(message_id: int, part: int | None, as_json: bool) -> None:
    """Print one message; whole with --json."""
    limit = None if part else text_limit()
    found = mail.show(calling(), message_id, part)
    emit(as_json, {"message": found._asdict()}, lambda: envelopes([found], limit))


@message.command()
@member_argument
@click.option("--timeout", type=SECONDS, default=300, show_default=True, help="Seconds to wait.")
@json_option
def wait(member_id: MemberRef, timeout: int, as_json: bool) -> None:
    """Block until a member has unread messages. Acknowledges none."""
    from cafleet.operations import reception

    limit, waiter = text_limit(), reception.wait(calling(), member_id)
    member_id = waiter.member_id
    try:
        unread = waiter.until_mail(timeout)
    except CafleetError:
        as_json = False
        raise
    finally:
        for failure in [] if as_json else waiter.failures:
            warn(failure.error)
    record = {
        "member_id": member_id,
        "outcome": "messages" if unread else "timeout",
        "messages": [item._asdict() for item in unread],
        "notification_errors": [failure._asdict() for failure in waiter.failures],
    }
    text = f"Timed out waiting for member {member_id}."
    if unread:
        text = f"Messages available for member {member_id}.\n{envelopes(unread, limit)}"
    emit(as_json, record, lambda: text)


@message.command()
@member_argument
@click.option("--timeout", type=SECONDS, help="Close after this many seconds.")
def listen(member_id: MemberRef, timeout: int | None) -> None:
    """Stream a member's unread messages as JSON lines. Acknowledges none."""
    from cafleet.operations import reception

    for event, deadline in reception.listen(calling(), member_id, timeout):
        record = {
            "event": "ready" if isinstance(event, reception.Ready) else "closed",
            **event._asdict(),
        }
        if isinstance(event, Message):
            record = {"event": "message", "message": event._asdict()}
        try:
            write_within(compact_json(record) + "\n", deadline)
        except OSError as error:
            raise CafleetError(f"listener output failed: {error}") from error


@message.command()
@member_argument
@click.option(
    "--timeout", type=click.IntRange(0, 1800), default=0, help="Wait this long for a first one."
)
@json_option
def receive(member_id: MemberRef, timeout: int, as_json: bool) -> None:
    """Print unread messages whole, oldest first, and acknowledge those printed."""
    from cafleet.operations import reception

    def text(batch: reception.Batch) -> str:
        parts = [envelopes(batch.messages, None)] if batch.messages else []
        parts += [
            f"Message {long.message_id} is too long to show at once. Run `cafleet message show"
            f" {long.message_id} --part N` for N from 1 to {long.parts}, then acknowledge it."
            for long in batch.too_long
        ]
        if more := batch.remaining - len(batch.too_long):
            parts.append(f"{more} more unread; run this command again.")
        return "\n\n".join(parts) or "No messages found."

    def show_batch(batch: reception.Batch) -> None:
        record = {
            "member_id": batch.member_id,
            "messages": [item._asdict() for item in batch.messages],
            "remaining": batch.remaining,
            "too_long": [long._asdict() for long in batch.too_long],
        }
        emit(as_json, record, partial(text, batch))

    reception.receive(calling(), member_id, timeout, show_batch)


@message.command()
@fleet_argument
@click.option("--member-id", type=MEMBER, help="Only what this member sent or received.")
@click.option("--search", type=DESCRIPTION, help="Only messages with all these words.")
@click.option("--limit", type=click.IntRange(1, 10_000), default=50, show_default=True)
@click.option("--before", type=ID, metavar="MESSAGE_ID", help="The page before this message.")
@json_option
def history(
    fleet_id: int,
    member_id: MemberRef | None,
    search: str | None,
    limit: int,
    before: int | None,
    as_json: bool,
) -> None:
    """Print the end of a fleet's conversation, oldest first."""
    from cafleet.operations import conversation

    cut = text_limit()
    query = conversation.Query(fleet_id=fleet_id, search=search, limit=limit, before=before)
    found = conversation.latest(calling(), query, member_id)
    records = [item._asdict() for item in found]
    emit(as_json, records, lambda: envelopes(found, cut, addressed=True) or "No messages found.")
