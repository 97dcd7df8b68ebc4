"""What a fleet's Director is told by cafleet itself."""

from cafleet.store import doorbell, fleets, members, messages, monitors
from cafleet.store.connection import Database
from cafleet.store.records import Member
from cafleet.text import one_line


def describe(member: Member, state: str, evidence: str) -> str:
    who = f"Member {member.member_id} ({one_line(member.name)})"
    return (
        f"{who} {'has' if state in ('exited', 'failed') else 'is'} {state}: {evidence.rstrip('.')}."
    )


def tell_director(db: Database, fleet_id: int, text: str) -> None:
    """From the monitor member, or in a fleet that has none as a note to itself."""
    if director := members.find_active(db, fleets.get(db, fleet_id).director_member_id or 0):
        sender = monitors.member(db, fleet_id) or director
        messages.send(db, sender.member_id, director.member_id, text)


def monitor_ended(db: Database, fleet_id: int, evidence: str) -> None:
    """Once for each run of the loop, whoever notices first."""
    if not monitors.is_death_news(db, fleet_id):
        return
    with db.transaction():
        if monitors.is_death_news(db, fleet_id):
            monitors.note_death(db, fleet_id)
            remedy = f"cafleet monitor {fleet_id} --supervise"
            if monitor := monitors.member(db, fleet_id):
                remedy = f"cafleet member restart {monitor.member_id}"
            text = f"The monitor has exited: {evidence}. Nothing watches the fleet until: {remedy}"
            tell_director(db, fleet_id, text)


def check_monitor(db: Database, fleet_id: int) -> None:
    """For a loop that has no actor beside it to notice its death."""
    if (pid := monitors.died(db, fleet_id)) and not _is_watched(db, fleet_id):
        monitor_ended(db, fleet_id, f"its loop (pid {pid}) died")


def _is_watched(db: Database, fleet_id: int) -> bool:
    monitor = monitors.member(db, fleet_id)
    return bool(monitor and not doorbell.without_actor(db.real_path, [monitor.member_id]))
