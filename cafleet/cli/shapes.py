"""Records as the contract prints them."""

from cafleet import settings
from cafleet.store.records import Message


def text_limit() -> int:
    return settings.count("CAFLEET_MAX_TEXT_LEN", 200)


def envelopes(messages: list[Message], limit: int | None, *, addressed: bool = False) -> str:
    def envelope(message: Message) -> str:
        fields = [message.message_id, f"from:{message.from_member_id}", message.status_timestamp]
        if addressed:
            fields[2:] = f"to:{message.to_member_id}", message.created_at
        head = f"[{' | '.join(map(str, fields))}]"
        cut = limit is not None and len(message.text) > limit
        body = message.text[:limit] + "…" if cut else message.text
        return f"{head}\n{body}" if body else head

    return "\n\n".join(map(envelope, messages))


def quoted(text: str) -> str:
    def spell(char: str) -> str:
        if char in '"\\':
            return "\\" + char
        return char if char.isprintable() else f"\\u{{{ord(char):x}}}"

    return f'"{"".join(map(spell, text))}"'
