"""When the usage limit that an agent reports will end."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

RESET = r"(?i)\b(?:resets?|try again)\b(.*)"
SPAN = r"(?i)(\d{1,6}) ?(d|h|m|s)(?:[a-z]*)"
CLOCK = (
    r"(?i)(?:(?P<month>[a-z]{3})[a-z]* (?P<day>\d\d?)\w*,? (?:\d{4},? )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))? ?(?P<half>[ap]m|(?<=:\d\d))\.?"
    r"(?: ?\((?P<zone>[\w/+-]+)\))?"
)
SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def reset_time(banner: str, now: float) -> float | None:
    """The time in `resets 3pm (Asia/Tokyo)`, `try again in 2 hours 5 minutes` and the like."""
    if not (reset := re.search(RESET, banner)):
        return None
    if reset[1].startswith(" in "):
        spans = re.findall(SPAN, reset[1].partition(". ")[0])
        return now + sum(int(n) * SECONDS[unit.lower()] for n, unit in spans) if spans else None
    if not (clock := re.search(CLOCK, reset[1])):
        return None
    with suppress(ValueError, LookupError, OSError):
        today = datetime.fromtimestamp(now, ZoneInfo(clock["zone"]) if clock["zone"] else None)
        hour = int(clock["hour"])
        hour = hour % 12 + 12 * (clock["half"].lower() == "pm") if clock["half"] else hour
        then = today.replace(hour=hour, minute=int(clock["minute"] or 0), second=0, microsecond=0)
        if clock["month"]:
            month = datetime.strptime(clock["month"], "%b").month
            then = then.replace(then.year + (month < today.month), month, int(clock["day"]))
        elif then < today:
            then += timedelta(days=1)
        return then.timestamp()
    return None
