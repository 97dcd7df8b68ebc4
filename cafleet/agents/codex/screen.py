"""How Codex CLI's screen is read."""

from cafleet.agents.base import ScreenRules

RULES = ScreenRules(
    floor=r"─{10,}",
    ceiling=r"─{4,}",
    first_row=r"[›!](\s|$)",
    gutter=r"›(\s|$)|(?=!)|  |$",
    working_footer=r"esc to interrupt",
    working_status=r"^\S.*esc to interrupt|Queued follow-up|to be submitted after next tool",
    working_title=r"^[⠀-⣿] ",
    dialog_title=r"^\[ . \] Action Required",
    failure=r"^■ (?!Conversation interrupted)(.*(?:\n[^›•■].*){0,4})\Z",
    chip=r"\[Pasted Content \d+ chars\]",
    cursor_marks_focus=True,
)
