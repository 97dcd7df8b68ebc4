"""How opencode's screen is read."""

from cafleet.agents.base import ScreenRules

RULES = ScreenRules(
    floor=r"\s*╹▀{10,}",
    ceiling=None,
    first_row=r"\s*┃",
    gutter=r"\s*┃",
    working_footer=r"[■⬝]{8}|esc (again to )?interrupt",
    # A turn that ends well closes with its duration, after the agent and the model.
    # A use of the shell shortcut has none either: its `$` comes straight after the last turn.
    failure=(
        r"\A(?![\s\S]*▣.*\n\s*┃ +\$ [^▣]*▣.*\Z)[\s\S]*"
        r"^\s*┃ +(\S.*)\n\s*▣ [^·\n]+·[^·\n]+\Z"
    ),
    overlay=r"\w[\w ]*? {10}esc\b",
    label_rows=1,
    shell_label=r"^\s*Shell\b",
    placeholder=r"Ask anything(…|\.\.\.)",
    chip=r"\[Pasted ~\d+ lines?\]",
    cursor_marks_focus=True,
)
