"""A fleet's monitor member, and the slot of its one monitor loop."""

import os
from collections.abc import Callable
from typing import NamedTuple

from cafleet.errors import CafleetError
from cafleet.store import doorbell, members
from cafleet.store.connection import Database
from cafleet.store.records import Member, age, now


class Runtime(NamedTuple):
    pid: int | None = None
    started_at: str | None = None
    last_tick_at: str | None = None
    tick_seconds: int = 5
    last_wake_at: str | None = None
    wake_interval_seconds: int | None = None
    wake_requested_at: str | None = None

    def is_live(self, exists: Callable[[int], object]) -> bool:
        beating = self.last_tick_at and age(self.last_tick_at) <= max(3 * self.tick_seconds, 15)
        return bool(beating and self.pid and self.pid > 0 and exists(self.pid))

    def is_due(self) -> bool:
        interval = self.wake_interval_seconds
        waited = age(self.last_wake_at or self.started_at or "")
        # A stamp from the future means that the clock was set back.
        return bool(self.wake_requested_at or (interval and not -1 < waited < interval))


def member(db: Database, fleet_id: int) -> Member | None:
    sql = "SELECT member_id FROM side_monitors WHERE fleet_id = ? AND active"
    return members.find_active(db, db.value(sql, fleet_id) or 0)


def check_room(db: Database, fleet_id: int, role: str) -> None:
    monitor = member(db, fleet_id)
    if monitor and role == "monitor":
        raise CafleetError(
            f"fleet {fleet_id} already has an active monitor member (member {monitor.member_id})"
        )
    required = "SELECT 1 FROM side_monitors WHERE fleet_id = ? AND founding"
    if not monitor and role == "member" and db.value(required, fleet_id):
        raise CafleetError(
            f"fleet {fleet_id} has no active monitor member; spawn one with --role monitor first"
        )


def appoint(db: Database, fleet_id: int, member_id: int, built_in: bool, founding: bool) -> None:
    # Another tool may have deregistered the last one.
    db.run(
        """UPDATE side_monitors AS w SET active = 0 WHERE fleet_id = ?
           AND (SELECT status FROM members WHERE member_id = w.member_id) != 'active'""",
        fleet_id,
    )
    row = member_id, fleet_id, built_in, founding
    db.run("INSERT INTO side_monitors VALUES (?, ?, 1, ?, ?)", *row)


def runtime(db: Database, fleet_id: int) -> Runtime | None:
    sql = f"SELECT {', '.join(Runtime._fields)} FROM side_monitor_runtime WHERE fleet_id = ?"
    rows = db.run(sql, fleet_id)
    return Runtime(*rows[0]) if rows else None


def _update(db: Database, fleet_id: int, owned: bool, **fields: object) -> bool:
    """Whether there was a row to change; if `owned`, only one that this process holds."""
    changes = ", ".join(f"{name} = ?" for name in fields)
    sql = f"UPDATE side_monitor_runtime SET {changes} WHERE fleet_id = ? AND (NOT ? OR pid = ?)"
    with db.transaction():
        return bool(db.run(f"{sql} RETURNING 1", *fields.values(), fleet_id, owned, os.getpid()))


def _ensure_row(db: Database, fleet_id: int) -> None:
    db.run("INSERT OR IGNORE INTO side_monitor_runtime (fleet_id) VALUES (?)", fleet_id)


def claim(
    db: Database, fleet_id: int, tick: int, interval: int, exists: Callable[[int], object]
) -> None:
    with db.transaction():
        if (held := runtime(db, fleet_id)) and held.is_live(exists):
            raise CafleetError(f"monitor already running for fleet {fleet_id}")
        _ensure_row(db, fleet_id)
        fresh = Runtime(os.getpid(), now(), now(), tick, held and held.last_wake_at, interval)
        _update(db, fleet_id, False, **fresh._asdict(), death_reported=False)


def beat(db: Database, fleet_id: int) -> Runtime | None:
    """None when the slot is no longer this process's."""
    return runtime(db, fleet_id) if _update(db, fleet_id, True, last_tick_at=now()) else None


def stamp_wake(db: Database, fleet_id: int) -> str:
    _update(db, fleet_id, True, last_wake_at=(at := now()), wake_requested_at=None)
    return at


def clear(db: Database, fleet_id: int) -> None:
    _update(db, fleet_id, True, pid=None, started_at=None, last_tick_at=None)


def steer(db: Database, fleet_id: int, **fields: object) -> bool:
    """Change the interval or request a wake, and have the loop take notice at once."""
    with db.transaction():
        db.ring(doorbell.monitor(fleet_id))
        return _update(db, fleet_id, False, **fields)


def died(db: Database, fleet_id: int) -> int | None:
    """The pid of a loop that ended without clearing its slot. Its bell tells, in a sandbox too."""
    pid = (runtime(db, fleet_id) or Runtime()).pid
    if not pid or doorbell.ring(db.real_path, {doorbell.monitor(fleet_id)}, silently=True):
        return None
    # One that stopped in good order cleared the slot before it closed its bell.
    return pid if pid == (runtime(db, fleet_id) or Runtime()).pid else None


def is_death_news(db: Database, fleet_id: int) -> bool:
    sql = "SELECT death_reported FROM side_monitor_runtime WHERE fleet_id = ?"
    return not db.value(sql, fleet_id)


def note_death(db: Database, fleet_id: int) -> None:
    _ensure_row(db, fleet_id)
    _update(db, fleet_id, False, death_reported=True)
