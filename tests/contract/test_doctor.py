import json
import os
import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cafleet import __version__
from cafleet.agents.claude import checks as claude_rules
from cafleet.screen import columns
from tests.support.world import until

SEND = "cafleet message send --from-member-id 1 --to-member-id 2 x"
BANNERS = {"claude": "2.1.358 (Claude Code)", "codex": "codex-cli 0.177.4", "opencode": "1.19.5"}


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def script(world, name, body):
    put(world.bin / name, f"#!/bin/sh\n{body}\n").chmod(0o755)


@pytest.fixture
def user(bare):
    """Set up and inside tmux, with no program on PATH but those put there."""
    for name, banner in BANNERS.items():
        script(bare, name, f"echo '{banner}'")
    bare.ok("setup")
    bare.start_tmux()
    bare.env["PATH"] = str(bare.bin)
    return bare


def report(world, **options):
    done = world.run("doctor", "--json", **options)
    found = json.loads(done.stdout)
    assert (done.returncode, done.stderr) == (min(found["issues"], 1), "")
    return found


def lines(world, **options):
    return world.run("doctor", **options).stdout.splitlines()


def findings(found):
    return [f for agent in found["member_readiness"]["agents"] for f in agent["findings"]]


def test_healthy_text(user):
    setup = f"✓ {__version__}"
    bar = "─" * (len(setup) + 2)
    assert user.ok("doctor").splitlines() == [
        f"cafleet {__version__}",
        "✓ multiplexer",
        "  backend: tmux",
        "  session: main",
        "  window_id: @0",
        "  pane_id: %0",
        f"  presence: TMUX={user.env['TMUX']}",
        "✓ database",
        "  schema 3 (head)",
        "✓ coding agents",
        f"  ┌──────────────┬─────────────┬─────────┬{bar}┐",
        f"  │ coding agent │ path        │ source  │ {'setup'.ljust(len(setup))} │",
        f"  ├──────────────┼─────────────┼─────────┼{bar}┤",
        f"  │ claude       │ ~/.claude   │ default │ {setup} │",
        f"  │ codex        │ ~/.codex    │ default │ {setup} │",
        f"  │ opencode     │ ~/.opencode │ default │ {setup} │",
        f"  └──────────────┴─────────────┴─────────┴{bar}┘",
        "✓ member permissions",
        "  claude: no setting blocks the member broker commands",
        "✓ member readiness",
        "  claude: 2.1.358 is a tested version",
        "  codex: 0.177.4 is a tested version",
        "  opencode: 1.19.5 is a tested version",
        "no issues found",
    ]


def test_healthy_json_has_its_keys_in_order(user):
    stamps = dict(user.sql("SELECT coding_agent, installed_at FROM asset_installs"))
    agents = [
        {"coding_agent": name, "path": f"{user.home}/.{name}", "source": "default"}
        | {"recorded_version": __version__, "installed_at": stamps[name]}
        | {"state": "ok", "error": None}
        for name in BANNERS
    ]
    expected = {
        "multiplexer": {"ok": True, "backend": "tmux", "session": "main", "window_id": "@0"}
        | {"pane_id": "%0", "presence_var": "TMUX", "presence_value": user.env["TMUX"]}
        | {"error": None},
        "database": {"ok": True, "schema_version": 3, "head_version": 3, "error": None},
        "coding_agents": {"ok": True, "cli_version": __version__, "agents": agents}
        | {"superseded": []},
        "member_permissions": {"ok": True, "findings": []},
        "issues": 0,
    }
    start = json.dumps(expected, separators=(",", ":"))[:-1] + ',"member_readiness":{"ok":true,'
    assert user.ok("doctor", "--json").startswith(start)


def test_a_new_user_sees_every_section_and_nothing_is_created(bare):
    bare.env["PATH"] = str(bare.bin)
    text = lines(bare)
    assert text[2].startswith("  no supported multiplexer detected")
    assert text[3:6] == ["✗ database", "  no database — run: cafleet setup", "✓ coding agents"]
    assert "│ – cafleet setup --coding-agent claude " in text[9]
    assert "  claude: – not installed" in text
    assert "  note: codex: not found on PATH — install it to run codex members" in text
    assert text[-1] == "2 issues found"
    assert list(report(bare)["multiplexer"].values())[:-1] == [False, *[None] * 6]
    assert list(bare.home.iterdir()) == [bare.project]


@pytest.mark.parametrize(
    "env",
    [
        {"TMUX_PANE": None},
        {"TMUX_PANE": "%99"},
        {"CAFLEET_MULTIPLEXER": "screen"},
        {"PATH": "/none"},
    ],
)
def test_a_multiplexer_failure_is_one_issue(user, env):
    found = report(user, env=env)
    assert (found["issues"], found["multiplexer"]["ok"]) == (1, False)
    assert lines(user, env=env)[1:3] == ["✗ multiplexer", f"  {found['multiplexer']['error']}"]


@pytest.mark.parametrize(
    ("change", "version", "error"),
    [
        ("DELETE FROM refinery_schema_history WHERE version > 1", 1, "schema 1, head is 3 — run"),
        ("INSERT INTO refinery_schema_history (version) VALUES (4)", 4, "schema 4 is newer than"),
        ("DROP TABLE asset_installs", None, "database format is incompatible at"),
    ],
)
def test_a_database_off_head_is_one_issue_and_hides_the_installs(user, change, version, error):
    user.sql(change)
    found = report(user)
    assert found["database"]["error"].startswith(error)
    assert (found["issues"], found["database"]["schema_version"]) == (1, version)
    assert {agent["state"] for agent in found["coding_agents"]["agents"]} == {"not_installed"}


@pytest.mark.parametrize("env", [{"HOME": None}, {"CAFLEET_DATABASE_URL": "postgres://x"}])
def test_a_broken_environment_is_reported_not_fatal(user, env):
    assert not report(user, env=env)["database"]["ok"]
    assert lines(user, env=env)[-1].endswith(" found")


def test_stale_superseded_and_unresolvable_agents(user):
    env = {"CLAUDE_CONFIG_DIR": user.home / "設定"}
    user.ok("setup", env=env)
    user.sql("UPDATE asset_installs SET cafleet_version = '0.0.1' WHERE coding_agent = 'codex'")
    env["OPENCODE_CONFIG_DIR"] = "~/oc"
    text = lines(user, env=env)
    assert len({columns(line) for line in text[10:17]}) == 1
    assert [[cell.strip() for cell in line.split("│")[2:5]] for line in text[13:16]] == [
        ["~/設定", "$CLAUDE_CONFIG_DIR", f"✓ {__version__}"],
        ["~/.codex", "default", "✗ 0.0.1 → cafleet setup --coding-agent codex"],
        ["~/oc", "$OPENCODE_CONFIG_DIR", "✗ OPENCODE_CONFIG_DIR is not an absolute path"],
    ]
    assert text[17] == "  note: claude was previously set up at ~/.claude"
    assert text[-1] == "2 issues found"
    found = report(user, env=env)["coding_agents"]
    assert list(found["agents"][2].values()) == [
        *("opencode", None, "OPENCODE_CONFIG_DIR", None, None, "error"),
        "OPENCODE_CONFIG_DIR must be an absolute path (got '~/oc')",
    ]
    assert [*found["superseded"][0]] == ["coding_agent", "path", "recorded_version", "installed_at"]


@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_claude_settings_in_order(user, start, line_end):
    rules = {"ask": ["Bash(cafleet message ack:*)"], "deny": [7, "Bash(rm *)", "Bash(cafleet *)"]}
    text = start + json.dumps({"permissions": rules}, indent=1).replace("\n", line_end)
    file = put(user.home / ".claude/settings.json", text)
    put(user.project / ".claude/settings.json", '{"permissions": ["Bash"]}')
    put(user.project / ".claude/settings.local.json", "{,}")
    assert lines(user)[17:21] == [
        "✗ member permissions",
        f'  claude: ~/.claude/settings.json permissions.deny "Bash(cafleet *)" matches "{SEND}"',
        '  claude: ~/.claude/settings.json permissions.ask "Bash(cafleet message ack:*)"'
        ' matches "cafleet message ack 1"',
        "  claude: ~/project/.claude/settings.local.json is not valid JSON",
    ]
    found = report(user)
    assert found["issues"] == 3
    assert list(found["member_permissions"]["findings"][0].items()) == [
        *[("coding_agent", "claude"), ("file", str(file)), ("list", "deny")],
        *[("rule", "Bash(cafleet *)"), ("command", SEND)],
    ]


@pytest.mark.parametrize(
    "make", [os.mkfifo, os.mkdir, *(b"", b"\xff", b"NaN", pytest.param(b"[" * 10**5, id="deep"))]
)
def test_unreadable_claude_settings(tmp_path, make):
    file = tmp_path / "settings.json"
    make(file) if callable(make) else put(file, make)
    (found,) = claude_rules.blockers(str(tmp_path), None, str(tmp_path / "managed.json"))
    assert found == ("claude", str(file), None, None, None)


@pytest.mark.parametrize(
    ("allow", "unmatched"),
    [([], [SEND]), (["Bash(* send *)"], ["cafleet message poll 1"]), (["Bash(cafleet:*)"], [])],
)
def test_managed_rules_only(tmp_path, allow, unmatched):
    text = json.dumps({"allowManagedPermissionRulesOnly": True, "permissions": {"allow": allow}})
    put(tmp_path / "settings.json", text)  # where the flag means nothing
    managed = str(put(tmp_path / "managed.json", text))
    assert claude_rules.blockers(str(tmp_path), None, managed) == [
        ("claude", managed, "allowManagedPermissionRulesOnly", None, probe) for probe in unmatched
    ]


@given(st.text("ab *:.", max_size=7), st.text("ab :.", max_size=6))
def test_rules_match_like_the_obvious_regular_expression(pattern, command):
    stem, tail = (pattern[:-2], "( .*)?") if pattern.endswith((" *", ":*")) else (pattern, "")
    expression = ".*".join(map(re.escape, stem.split("*"))) + tail
    assert claude_rules.matches(f"Bash({pattern})", command) == bool(
        re.fullmatch(expression, command)
    )


@given(st.text(), st.data())
def test_a_command_matches_itself_with_any_part_starred(command, data):
    start, end = sorted(data.draw(st.integers(0, len(command))) for _ in range(2))
    pattern = f"{command[:start]}*{command[end:]}"
    assert claude_rules.matches(f"Bash({pattern})", command) or pattern.endswith(":*")
    assert claude_rules.matches("Bash", command)
    assert not claude_rules.matches(f"Read({pattern})", command)


def test_a_rule_that_would_make_a_backtracking_matcher_run_for_ever():
    assert not claude_rules.matches("Bash(" + "*a" * 500 + "*b)", "a" * 5000)


FORBID = 'prefix_rule(pattern=["cafleet", "message", ["ack", "x"]], decision="forbidden")'
PROMPT = '\ufeff# mine\r\nprefix_rule(\r\n  pattern=["cafleet"],\r\n  decision="prompt",\r\n)\r\n'
DENY_ACK = {"agent": {"cafleet": {"permission": {"bash": {"cafleet * ack *": "deny"}}}}}


@pytest.mark.parametrize(
    ("file", "text", "problem", "broken"),
    [
        (".codex/rules/cafleet.rules", None, "is missing", True),
        (".codex/rules/cafleet.rules", "# gone", "was edited and no longer allows", True),
        (".codex/rules/cafleet.rules", 'prefix_rule(["cafleet"])', "was edited", False),
        (".codex/rules/mine.rules", FORBID, 'forbids "cafleet message ack 1" at line 1', True),
        ("project/.codex/rules/a.rules", PROMPT, f'prompts for "{SEND}" at line 2', True),
        (".codex/rules/mine.rules", "prefix_rule(", "cannot be read", True),
        (".codex/config.toml", "model = ", "cannot be read", True),
        (".opencode/agents/cafleet.md", None, "is missing", True),
        (".opencode/agents/cafleet.md", "Be nice.", "was edited and sets no limit", True),
        ("project/opencode.json", '{"agent": {"cafleet": {"disable": true}}}', "disables", True),
        ("project/opencode.json", json.dumps(DENY_ACK), 'blocks "cafleet message ack 1"', True),
        ("project/opencode.jsonc", '{"agent": {"cafleet": {"model": "a/b"},},}', "overr", False),
        ("project/.opencode/agents/cafleet.md", "---\nmode: subagent\n---\n", "subagent", True),
        (".config/opencode/opencode.json", "{", "cannot be read", True),
    ],
)
def test_what_would_fail_a_member_silently(user, file, text, problem, broken):
    path = user.home / file
    path.unlink() if text is None else put(path, text)
    found = report(user)
    (finding,) = findings(found)
    assert (finding["file"], finding["broken"], found["issues"]) == (str(path), broken, broken)
    assert problem in finding["problem"] and finding["remedy"]


def test_harmless_configuration_is_not_reported(user):
    for preset in (".codex/rules/cafleet.rules", ".opencode/agents/cafleet.md"):
        put(user.home / preset, "\ufeff" + (user.home / preset).read_text().replace("\n", "\r\n"))
    put(user.home / ".codex/config.toml", '\ufeffmodel = "x"\r\n')
    put(user.home / ".codex/rules/a.rules", 'prefix_rule(["rm"], "forbidden")\nprefix_rule(P)')
    put(user.project / "opencode.jsonc", '// a "b\n{"u": "http://x,]", /* c */ "n": {env:N},\n}')
    assert findings(report(user)) == []


def test_a_database_folder_that_a_sandbox_cannot_be_given(user):
    put(user.database.parent / "diary.txt", "private")
    assert [f["file"] for f in findings(report(user))] == [str(user.database.parent)]
    text = lines(user)
    assert "CAFLEET_DATABASE_URL" in text[-3] and text[-1] == "1 issue found"
    (user.bin / "codex").unlink()
    assert report(user)["issues"] == 0


def test_an_agent_that_was_never_set_up_is_no_issue(user):
    found = report(user, env={"CODEX_HOME": user.home / "elsewhere"})
    assert (found["issues"], [f["problem"] for f in findings(found)]) == (0, ["is missing"])


def test_untested_silent_and_hanging_versions_are_notes(user):
    sleep = shutil.which("sleep")
    # Claude answers only once opencode has been asked too, and only if it has no input.
    started = user.root / "started"
    script(user, "claude", f"until [ -e {started} ]; do {sleep} 0.05; done; read _ || echo 2.10.0")
    script(user, "codex", "exit 3")
    script(user, "opencode", f": > {started}; {sleep} 987")
    found = report(user, input="typed\n")
    assert found["issues"] == 0
    assert [finding["problem"] for finding in findings(found)] == [
        "version 2.10.0 is outside the tested range (2.1.x)",
        *["did not give its version"] * 2,
    ]
    until(lambda: not user.processes("sleep 987"))
