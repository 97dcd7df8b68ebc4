"""What the routes and the WebSocket say of a fleet."""

from typing import Any

from cafleet.actors import mail
from cafleet.panes import processes
from cafleet.store import deliveries, history, members, messages, monitors
from cafleet.store.connection import Database
from cafleet.store.records import Member, age

Record = dict[str, Any]
PAGE_CHARACTERS = 2000


def _whole_seconds(timestamp: str | None) -> int | None:
    return max(0, int(min(age(timestamp), 2**53))) if timestamp else None


def monitor(db: Database, fleet_id: int) -> Record:
    stored = monitors.runtime(db, fleet_id)
    running = bool(stored and stored.is_live(processes.running))
    live = stored if stored and running else monitors.Runtime()

    def pending(member: Member) -> Record:
        oldest = messages.oldest_unread_at(db, member.member_id)
        return {
            "member_id": member.member_id,
            "name": member.name,
            "pending_count": messages.unread_count(db, member.member_id),
            "oldest_pending_ts": oldest,
            "oldest_pending_age_seconds": _whole_seconds(oldest),
        }

    return {
        "running": running,
        "pid": live.pid,
        "tick_seconds": stored and stored.tick_seconds,
        "wake_interval_seconds": stored and stored.wake_interval_seconds,
        "last_tick_at": live.last_tick_at,
        "last_tick_age_seconds": _whole_seconds(live.last_tick_at),
        "started_at": live.started_at,
        "last_wake_at": live.last_wake_at,
        "last_wake_age_seconds": _whole_seconds(live.last_wake_at),
        "members": [pending(one) for one in members.roster(db, fleet_id) if one.kind == "member"],
    }


def message_rows(
    db: Database, fleet_id: int, message_ids: list[int], for_page: bool
) -> list[Record]:
    """For the page, long bodies are cut, and each row also says how far its message has come."""
    everyone = {member.member_id: member for member in members.ever_in(db, fleet_id)}
    names = {member_id: member.name for member_id, member in everyone.items()}
    holds = {
        i: deliveries.hold(db, i)
        for i, one in everyone.items()
        if for_page and mail.is_typed_into(one)
    }
    records = []
    for message, notified, broadcast_id in history.rows(
        db, message_ids, PAGE_CHARACTERS + 1 if for_page else None
    ):
        record: Record = {
            "message_id": message.message_id,
            "from_member_id": message.from_member_id,
            "from_member_name": names.get(message.from_member_id),
            "to_member_id": message.to_member_id,
            "to_member_name": names.get(message.to_member_id),
            "type": "unicast",
            "status": message.status_state,
            "created_at": message.created_at,
            "status_timestamp": message.status_timestamp,
            "origin_message_id": broadcast_id,
            "body": message.text,
        }
        if for_page:
            hold, acked = holds.get(message.to_member_id), message.status_state == "completed"
            stage = "delivered" if notified else "held" if hold else "stored"
            record["progress"] = "acknowledged" if acked else stage
            record["held"] = hold.reason if hold and record["progress"] == "held" else None
            record["cut"] = len(message.text) > PAGE_CHARACTERS
        records.append(record)
    return records
