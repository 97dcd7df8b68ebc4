"""Records as the contract prints them."""

from cafleet import settings
from cafleet.store.records import Message


def text_limit() -> int:
    """How many characters of a body the text output shows."""
    return settings.count("CAFLEET_MAX_TEXT_LEN", 200)


def envelopes(messages: list[Message], limit: int | None, *, addressed: bool = False) -> str:
    """Messages as text, with their bodies cut at the limit."""

    def envelope(message: Message) -> str:
        message_id, sender, recipient, created_at, _, at, body = message
        at = f"to:{recipient} | {created_at}" if addressed else at
        if limit is not None and len(body) > limit:
            body = body[:limit] + "…"
        head = f"[{message_id} | from:{sender} | {at}]"
        return f"{head}\n{body}" if body else head

    return "\n\n".join(map(envelope, messages))


def quoted(text: str) -> str:
    """A text in double quotes, with whatever is not printable spelled out."""

    def spell(char: str) -> str:
        if char in '"\\':
            return "\\" + char
        return char if char.isprintable() else f"\\u{{{ord(char):x}}}"

    return f'"{"".join(map(spell, text))}"'
