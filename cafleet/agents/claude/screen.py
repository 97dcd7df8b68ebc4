"""How Claude Code's screen is read."""

from cafleet.agents.base import ScreenRules

RULES = ScreenRules(
    floor=r"─{10,}",
    ceiling=r"─{4,}",
    first_row=r"[❯>!](\s|$)",
    gutter=r"[❯>](\s|$)|(?=!)|  |$",
    working_footer=r"esc to interrupt|\d+ (background task|shell|local agent)s?\b",
    working_status=r"^[·✢✳✶✻✽*] (\S+…|.*[Rr]etrying in)",
    failure=(
        r"^\W*((?:API Error|You've hit your|Claude usage limit|Credit balance is too low"
        r"|Invalid API key|Not logged in|\S+ limit reached).*(?:\n .*){0,3})"
        r"(?:\n✻ .*)?(?:\n .*){0,2}\Z"
    ),
    chip=r"\[Pasted text #\d+[^\]]*\]",
)
