"""`cafleet message`."""

import asyncclick as click

from cafleet.actors import mail
from cafleet.cli import bodies
from cafleet.cli.common import ID, emit, id_argument, json_option, store
from cafleet.cli.program import warn
from cafleet.cli.shapes import envelopes, text_limit
from cafleet.store import messages

from_option = click.option("--from-member-id", type=ID, required=True, help="The sender.")


@click.group()
def message() -> None:
    """Send and read durable messages."""


@message.command()
@from_option
@click.option("--to-member-id", type=ID, required=True, help="The recipient.")
@bodies.options("TEXT")
@json_option
def send(
    from_member_id: int, to_member_id: int, text: str | None, file: str | None, as_json: bool
) -> None:
    """Store a message and have it typed into the recipient's pane."""
    bodies.check_one_source(text, file)
    limit, db = text_limit(), store()
    sent = messages.send(db, from_member_id, to_member_id, bodies.body(text, file))
    (verdict,) = mail.verdicts(db, [sent])
    if verdict.remark:
        warn(verdict.remark)
    record = {"message": sent._asdict(), "notification_sent": verdict.notified}
    emit(as_json, record, lambda: "Message sent.\n" + envelopes([sent], limit))


@message.command()
@id_argument("member_id")
@json_option
def poll(member_id: int, as_json: bool) -> None:
    """List a member's unread messages, newest first."""
    limit = text_limit()
    unread = messages.poll(store(), member_id)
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
@json_option
def show(message_id: int, as_json: bool) -> None:
    """Print one message; whole with --json."""
    limit = text_limit()
    found = messages.get(store(), message_id)
    emit(as_json, {"message": found._asdict()}, lambda: envelopes([found], limit))
