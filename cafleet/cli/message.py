"""`cafleet message`."""

from functools import partial

import asyncclick as click

from cafleet import limits
from cafleet.actors import mail
from cafleet.cli import bodies
from cafleet.cli.common import ID, check_role, emit, id_argument, json_option, store
from cafleet.cli.program import warn, write_within
from cafleet.cli.shapes import envelopes, text_limit
from cafleet.errors import CafleetError
from cafleet.store import messages, mirror
from cafleet.store.connection import Database
from cafleet.text import compact_json, plural

SECONDS = click.IntRange(1, 1800)


def _inbox_of(member_id: int) -> Database:
    mirror.check_self(db := store(), member_id)
    return db


@click.group()
def message() -> None:
    """Send and read durable messages."""


@message.command()
@click.option("--from-member-id", type=ID, help="The sender.")
@click.option("--to-member-id", type=ID, help="The recipient.")
@click.option(
    "--reply-to",
    type=ID,
    metavar="MESSAGE_ID",
    help="In place of both: answer that message, acknowledge it, and be quiet.",
)
@click.option("--quiet", "-q", is_flag=True, help="Print only the new message's id.")
@bodies.options("TEXT")
@json_option
def send(
    from_member_id: int | None,
    to_member_id: int | None,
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
    bodies.check_one_source(text, file)
    limit, db, body = text_limit(), store(), bodies.body(text, file)
    if reply_to is None:
        sent, verdict = mail.send(db, from_member_id or 0, to_member_id or 0, body)
    else:
        sent, verdict = mail.reply(db, reply_to, body)
    if verdict.remark:
        warn(verdict.remark)
    said = "Message queued."
    if sent:
        brief = quiet or reply_to is not None
        said = f"Sent {sent.message_id}." if brief else "Message sent.\n" + envelopes([sent], limit)
    record = {"message": sent and sent._asdict(), "notification_sent": verdict.notified}
    emit(as_json, record, lambda: said)


@message.command()
@click.option("--from-member-id", type=ID, required=True, help="The sender.")
@bodies.options("TEXT")
@json_option
def broadcast(from_member_id: int, text: str | None, file: str | None, as_json: bool) -> None:
    """Send one message to every other member of the fleet."""
    bodies.check_one_source(text, file)
    check_role()
    db = store()
    sent = messages.broadcast(db, from_member_id, bodies.body(text, file))
    verdicts = mail.verdicts(db, sent)
    for remark in filter(None, (verdict.remark for verdict in verdicts)):
        warn(remark)
    delivered = sum(verdict.notified for verdict in verdicts)
    first = sent[0]._asdict() if sent else None
    record = {"message": first, "recipients": len(sent), "delivered": delivered}
    said = f"id={sent[0].message_id if sent else '-'} recipients={len(sent)} delivered={delivered}"
    emit(as_json, [record], lambda: f"broadcast {said}")


@message.command()
@id_argument("member_id")
@json_option
def poll(member_id: int, as_json: bool) -> None:
    """List a member's unread messages, newest first."""
    limit = text_limit()
    unread = messages.poll(_inbox_of(member_id), member_id)
    records = [item._asdict() for item in unread] if as_json else None
    emit(as_json, records, lambda: envelopes(unread, limit) or "No messages found.")


@message.command()
@id_argument("message_id")
@json_option
def ack(message_id: int, as_json: bool) -> None:
    """Mark a message as read."""
    limit = text_limit()
    acked = messages.ack(store(), message_id)
    record = {"message": acked._asdict()}
    emit(as_json, record, lambda: "Message acknowledged.\n" + envelopes([acked], limit))


@message.command()
@id_argument("message_id")
@click.option("--part", type=click.IntRange(1), help="Print this piece of a very long body.")
@json_option
def show(message_id: int, part: int | None, as_json: bool) -> None:
    """Print one message; whole with --json."""
    limit: int | None = text_limit()
    found = messages.get(store(), message_id)
    if part:
        pieces = limits.parts(found.text)
        if part > len(pieces):
            raise CafleetError(f"Message {message_id} has only {plural(len(pieces), 'part')}")
        found, limit = found._replace(text=pieces[part - 1]), None
    emit(as_json, {"message": found._asdict()}, lambda: envelopes([found], limit))


@message.command()
@id_argument("member_id")
@click.option("--timeout", type=SECONDS, default=300, show_default=True, help="Seconds to wait.")
@json_option
def wait(member_id: int, timeout: int, as_json: bool) -> None:
    """Block until a member has unread messages. Acknowledges none."""
    from cafleet.actors.reception import Wait

    limit, waiter = text_limit(), Wait(_inbox_of(member_id), member_id)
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
@id_argument("member_id")
@click.option("--timeout", type=SECONDS, help="Close after this many seconds.")
def listen(member_id: int, timeout: int | None) -> None:
    """Stream a member's unread messages as JSON lines. Acknowledges none."""
    from cafleet.actors.reception import stream

    for record, deadline in stream(_inbox_of(member_id), member_id, timeout):
        try:
            write_within(compact_json(record) + "\n", deadline)
        except OSError as error:
            raise CafleetError(f"listener output failed: {error}") from error


@message.command()
@id_argument("member_id")
@click.option(
    "--timeout", type=click.IntRange(0, 1800), default=0, help="Wait this long for a first one."
)
@json_option
def receive(member_id: int, timeout: int, as_json: bool) -> None:
    """Print unread messages whole, oldest first, and acknowledge those printed."""
    from cafleet.actors.reception import Batch
    from cafleet.actors.reception import receive as receive_batch

    def text(batch: Batch) -> str:
        parts = [envelopes(batch.messages, None)] if batch.messages else []
        parts += [
            f"Message {long.message_id} is too long to show at once. Run `cafleet message show"
            f" {long.message_id} --part N` for N from 1 to {long.parts}, then acknowledge it."
            for long in batch.too_long
        ]
        if more := batch.remaining - len(batch.too_long):
            parts.append(f"{more} more unread; run this command again.")
        return "\n\n".join(parts) or "No messages found."

    def show_batch(batch: Batch) -> None:
        record = {
            "member_id": member_id,
            "messages": [item._asdict() for item in batch.messages],
            "remaining": batch.remaining,
            "too_long": [long._asdict() for long in batch.too_long],
        }
        emit(as_json, record, partial(text, batch))

    receive_batch(_inbox_of(member_id), member_id, timeout, show_batch)


@message.command()
@id_argument("fleet_id")
@click.option("--member-id", type=ID, help="Only what this member sent or received.")
@click.option("--search", type=bodies.DESCRIPTION, help="Only messages with all these words.")
@click.option("--limit", type=click.IntRange(1, 10_000), default=50, show_default=True)
@click.option("--before", type=ID, metavar="MESSAGE_ID", help="The page before this message.")
@json_option
def history(
    fleet_id: int,
    member_id: int | None,
    search: str | None,
    limit: int,
    before: int | None,
    as_json: bool,
) -> None:
    """Print the end of a fleet's conversation, oldest first."""
    from cafleet.store.history import Query, page, rows

    cut, db = text_limit(), store()
    ids = page(db, Query(fleet_id, member_id, search, limit, before))
    found = [row.message for row in rows(db, ids[::-1])]
    records = [item._asdict() for item in found]
    emit(as_json, records, lambda: envelopes(found, cut, addressed=True) or "No messages found.")
