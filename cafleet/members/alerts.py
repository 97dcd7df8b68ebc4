"""What a fleet's Director is told by cafleet itself."""

from cafleet.activity import Activity
from cafleet.store import fleets, messages, monitors
from cafleet.store.connection import Database
from cafleet.store.records import Member
from cafleet.text import one_line


def describe(member: Member, activity: Activity, evidence: str) -> str:
    """One sentence on what is wrong with a member."""
    who = f"Member {member.member_id} ({one_line(member.name)})"
    verb = "has" if activity in (Activity.EXITED, Activity.FAILED) else "is"
    return f"{who} {verb} {activity}: {evidence.rstrip('.')}."


def tell_director(db: Database, fleet_id: int, text: str) -> None:
    """Send the Director a message: from the monitor, or in a fleet with none from itself."""
    if director := fleets.director(db, fleet_id):
        sender = monitors.member(db, fleet_id) or director
        messages.send(db, sender.member_id, director.member_id, text)


def monitor_ended(db: Database, fleet_id: int, evidence: str) -> None:
    """Tell the Director that nothing watches the fleet: once a loop, whoever notices first."""
    with db.transaction():
        if monitors.is_death_news(db, fleet_id):
            monitors.note_death(db, fleet_id)
            remedy = f"cafleet monitor {fleet_id} --supervise"
            if monitor := monitors.member(db, fleet_id):
                remedy = f"cafleet member restart {monitor.member_id}"
            text = f"The monitor has exited: {evidence}. Nothing watches the fleet until: {remedy}"
            tell_director(db, fleet_id, text)


def report_dead_loop(db: Database, fleet_id: int) -> None:
    """Tell the Director if the monitor's loop was killed. Otherwise this writes nothing."""
    if (pid := monitors.died(db, fleet_id)) and monitors.is_death_news(db, fleet_id):
        monitor_ended(db, fleet_id, f"its loop (pid {pid}) died")
