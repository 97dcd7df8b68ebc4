"""The error table: each row is a command, its exit code and its text."""

SEND = "message send --from-member-id 2 --to-member-id 1"
BETWEEN = "message send --from-member-id {} --to-member-id {} hello".format
JOIN = "member create --name bob --description Builds --fleet-id"
CREATE = f"{JOIN} 1"
FOUND = "fleet create --name other --coding-agent claude"
PANE_VERBS = {"capture": "", "prompt": "hello", "exec": "true"}

BRACES = "Double literal braces ({{, }}) to keep them as text."
SUPPORTED = "Supported placeholders: {fleet_id}, {member_id}, {director_member_id}, {coding_agent}."
INHERIT = "cannot resolve the member's coding agent: {}. Re-run with an explicit --coding-agent."
EFFORT = "--effort for the {} backend must be one of {} (got '{}')."
MODEL = "--model for the opencode backend must be '<provider-id>/<model-id>' (got '{}')."
ONE_LINE = "must be one non-empty line without control characters."
REFUSALS = [
    ("fleet show 999", 1, "fleet '999' not found."),
    ("fleet show 999 --json", 1, "fleet '999' not found."),
    ("fleet delete 999", 1, "fleet '999' not found."),
    ("fleet capture 999", 1, "fleet 999 not found"),
    ("fleet capture 2", 1, "fleet 2 not found"),
    (f"{JOIN} 999 Go.", 2, "Fleet '999' not found."),
    (f"{JOIN} 999 --effort wrong --file absent", 2, "Fleet '999' not found."),
    (f"{JOIN} 2 Go.", 1, "fleet 2 is deleted"),
    (
        f"{JOIN} 3 Go.",
        1,
        "fleet 3 has no root Director recorded; re-create the fleet with 'cafleet fleet create'.",
    ),
    (f"{JOIN} 4 --coding-agent claude Go.", 1, "fleet 4's root Director (member 7) is not active."),
    (f"{JOIN} 4 Go.", 1, INHERIT.format("Director 7 not found in fleet 4")),
    (f"{JOIN} 6 Go.", 1, INHERIT.format("Director 1 not found in fleet 6")),
    (f"{JOIN} 5 Go.", 1, INHERIT.format("Director 8 has no placement row recording its backend")),
    (
        f"{CREATE} --effort minimal Go.",
        2,
        EFFORT.format("claude", "low, medium, high, xhigh, max", "minimal"),
    ),
    (
        f"{CREATE} --coding-agent codex --effort max --file absent",
        2,
        EFFORT.format("codex", "minimal, low, medium, high, xhigh", "max"),
    ),
    (
        f"{CREATE} --coding-agent opencode --effort low Go.",
        2,
        "opencode does not support reasoning effort.",
    ),
    *(
        (f"{CREATE} --coding-agent opencode --model {model} Go.", 2, MODEL.format(model))
        for model in ["plain", "/model", "provider/"]
    ),
    *(
        (
            f"{CREATE} 'Be {{{name}}}'",
            2,
            f"Unknown placeholder '{name}' in custom prompt. {SUPPORTED} {BRACES}",
        )
        for name in ["role", "", "fleet_id:3", "fleet_id.real"]
    ),
    *(
        (f"{CREATE} '{prompt}'", 2, f"Malformed custom prompt: {why}. {BRACES}")
        for prompt, why in [
            ("{a{b}", "unexpected '{' in placeholder name"),
            ("{fleet_id", "expected '}' before end of string"),
            ("a } b", "single '}' encountered outside a placeholder"),
        ]
    ),
    (
        "member delete 1",
        1,
        "cannot deregister the root Director; use 'cafleet fleet delete' instead",
    ),
    *(
        (command.format(member), 1, f"Member {member} not found")
        for member in (999, 5)
        for command in [
            *(f"message {verb} {{}}" for verb in ("poll", "wait", "listen")),
            *(f"member {verb} {{}} {rest}" for verb, rest in (PANE_VERBS | {"show": ""}).items()),
        ]
    ),
    ("message ack 999", 1, "Message 999 not found"),
    ("message show 999", 1, "Message 999 not found"),
    ("message ack 3", 1, "Cannot ACK message in state completed"),
    *((BETWEEN(n, 1), 1, f"Sender member not found or not active: {n}") for n in (999, 5)),
    *((BETWEEN(1, n), 1, f"Destination member not found: {n}") for n in (999, 5)),
    (BETWEEN(1, 8), 1, "members 1 and 8 are not in the same fleet."),
    ("member prompt 1 hello", 1, "cannot prompt the Director's own pane"),
    ("member exec 1 true", 1, "cannot exec in the Director's own pane"),
    *(
        (f"member {verb} {member} {rest}", 1, f"member {member} has no {lack}.")
        for verb, rest in PANE_VERBS.items()
        for member, lack in [
            (3, f"pane yet (pending placement) — nothing to {verb}"),
            (4, "placement row; it was not spawned via `cafleet member create`"),
        ]
    ),
    *(
        (f"member {verb} 2 '{text}'", 2, f"{noun} {ONE_LINE}")
        for verb, noun in [("prompt", "text"), ("exec", "command")]
        for text in [" ", "a\nb", "a\tb", "a\x7f"]
    ),
    ("member exec 2 --file lines", 2, f"command {ONE_LINE}"),
    (
        "member capture 2 --lines 0",
        1,
        "capture failed: capture_pane: lines must be positive, got 0",
    ),
    *(
        (f"{command} {source}", code, text)
        for command in (SEND, CREATE)
        for source, code, text in [
            ("''", 2, "text may not be empty."),
            ("' \n'", 2, "text may not be empty."),
            ("--file empty", 1, "--file empty: file is empty."),
            ("--file blank", 1, "--file blank: file is empty."),
            ("--file -", 1, "--file -: stdin is empty."),
            ("--file absent", 1, "--file absent: file does not exist or is not a regular file."),
            ("--file folder", 1, "--file folder: file does not exist or is not a regular file."),
            ("--file latin", 1, "--file latin: file is not valid UTF-8."),
        ]
    ),
]
