"""Results as the routes and the WebSocket give them."""

from typing import Any

from cafleet.operations import conversation, monitoring
from cafleet.operations.caller import Caller
from cafleet.operations.monitoring import Backlog
from cafleet.system.clock import age

Record = dict[str, Any]
PAGE_CHARACTERS = 2000


def _whole_seconds(timestamp: str | None) -> int | None:
    return max(0, int(min(age(timestamp), 2**53))) if timestamp else None


def monitor(caller: Caller, fleet_id: int) -> Record:
    """A fleet's monitor loop."""
    stored, is_running, backlogs = monitoring.loop_state(caller, fleet_id)
    live = stored if is_running else None

    def pending(backlog: Backlog) -> Record:
        return {
            "member_id": backlog.member.member_id,
            "name": backlog.member.name,
            "pending_count": backlog.unread,
            "oldest_pending_ts": backlog.oldest_at,
            "oldest_pending_age_seconds": _whole_seconds(backlog.oldest_at),
        }

    return {
        "running": is_running,
        "pid": live and live.pid,
        "tick_seconds": stored and stored.tick_seconds,
        "wake_interval_seconds": stored and stored.wake_interval_seconds,
        "last_tick_at": live and live.last_tick_at,
        "last_tick_age_seconds": live and _whole_seconds(live.last_tick_at),
        "started_at": live and live.started_at,
        "last_wake_at": live and live.last_wake_at,
        "last_wake_age_seconds": live and _whole_seconds(live.last_wake_at),
        "members": list(map(pending, backlogs)),
    }


def message_rows(
    caller: Caller, fleet_id: int, message_ids: list[int], for_page: bool
) -> list[Record]:
    """Messages. For the page, long bodies are cut, and each says how far it has come."""
    characters = PAGE_CHARACTERS + 1 if for_page else None
    records = []
    for entry in conversation.entries(caller, fleet_id, message_ids, characters):
        message = entry.message
        record: Record = {
            "message_id": message.message_id,
            "from_member_id": message.from_member_id,
            "from_member_name": entry.sender_name,
            "to_member_id": message.to_member_id,
            "to_member_name": entry.recipient_name,
            "type": "unicast",
            "status": message.status_state,
            "created_at": message.created_at,
            "status_timestamp": message.status_timestamp,
            "origin_message_id": entry.broadcast_id,
            "body": message.text,
        }
        if for_page:
            is_cut = len(message.text) > PAGE_CHARACTERS
            record |= {"progress": entry.progress, "held": entry.held, "cut": is_cut}
        records.append(record)
    return records
