"""Records as the contract prints them."""

from typing import Any

from cafleet import settings
from cafleet.store.records import Member, Message


def member_fields(member: Member, *keys: str) -> dict[str, Any]:
    """The named fields in that order, then the placement."""
    placement = member.placement._asdict() if member.placement else None
    return {key: getattr(member, key) for key in keys} | {"placement": placement}


def text_limit() -> int:
    return settings.count("CAFLEET_MAX_TEXT_LEN", 200)


def envelopes(messages: list[Message], limit: int | None) -> str:
    def envelope(message: Message) -> str:
        head = (
            f"[{message.message_id} | from:{message.from_member_id} | {message.status_timestamp}]"
        )
        cut = limit is not None and len(message.text) > limit
        body = message.text[:limit] + "…" if cut else message.text
        return f"{head}\n{body}" if body else head

    return "\n\n".join(map(envelope, messages))
