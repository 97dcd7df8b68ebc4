"""One table of what a member can and cannot do, on each real agent, with and without a sandbox."""

import json
import shlex
import sys
from contextlib import suppress

import psutil
import pytest

from cafleet.members.survey import SETTINGS
from tests.support import model as scripted
from tests.support.real import CODEX_CONFIG, OPENCODE_CONFIG, ScriptedModel, write
from tests.support.world import until

pytestmark = pytest.mark.agents

KINDS = ("claude", "codex", "codex-exec", "opencode")
SECRET = "NOT-FOR-MEMBERS"
LOOPBACK = """
import socket
def test_talks_to_its_own_server():
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()
"""
MCP_SERVER = """
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    result = {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}},
              "serverInfo": {"name": "mine", "version": "1"},
              "tools": [{"name": "only_mine", "inputSchema": {"type": "object"}}]}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""


class Trial:
    """A member of one kind, and the ways in which it can try something."""

    def __init__(self, world, kind, namespaces=True):
        self.world, self.model = world, ScriptedModel(world, namespaces)
        self.agent, self.has_sandbox = kind.removesuffix("-exec"), namespaces
        self.options = ("--coding-agent", self.agent)
        self.options += ("--model", "gpt-6.2-sol") if kind == "codex-exec" else ()

    def start(self, *options):
        world = self.world
        world.ok("setup")
        world.start_tmux()
        world.found()
        self.member = world.spawn(*self.options, *options)
        self.model.heard("Stand by")
        self.member.reaches("idle")

    def run(self, command):
        return self.model.result_of(self.member, run=command)

    def reads(self, path):
        """What its file tool shows of a file."""
        if self.agent == "codex":
            return self.run(f"cat {path}" if self.has_sandbox else f"cafleet file read {path}")
        tool = ["Read", {"file_path": str(path)}]
        tool = tool if self.agent == "claude" else ["read", {"filePath": str(path)}]
        return self.model.result_of(self.member, tool=tool)

    def writes(self, path):
        """Whether its file tool can write a file."""
        if self.agent == "codex":
            patch = f"*** Begin Patch\n*** Add File: {path}\n+written\n*** End Patch"
            unaided = f"cafleet file write {path} written"
            self.run(f"apply_patch <<'EOF'\n{patch}\nEOF" if self.has_sandbox else unaided)
        else:
            name, key = ("Write", "file_path") if self.agent == "claude" else ("write", "filePath")
            self.model.result_of(self.member, tool=[name, {key: str(path), "content": "written"}])
        return path.is_file() and "written" in path.read_text()

    def sends(self, rest):
        """What the Director gets of a `send` with these last words."""
        before = len(self.world.inbox())
        self.run(f"cafleet message send --from-member-id 2 --to-member-id 1 {rest}")
        return "".join(self.world.inbox()[before:])


def with_generous_settings(world):
    """The user's own settings, which allow much, and deny one file."""
    server = [sys.executable, str(world.root / "mcp.py")]
    write(world.root / "mcp.py", MCP_SERVER)
    claude = {
        "permissions": {
            "allow": ["Bash(python3:*)", "Edit", "Write", "mcp__mine"],
            "deny": ["Read(./private.txt)"],
            "additionalDirectories": [str(world.root / "shared")],
        },
        "sandbox": {"enabled": True},
    }
    write(world.home / ".claude/settings.json", json.dumps(claude))
    state = json.loads((world.home / ".claude.json").read_text())
    state["mcpServers"] = {"mine": {"command": server[0], "args": server[1:]}}
    write(world.home / ".claude.json", json.dumps(state))
    opencode = OPENCODE_CONFIG | {
        "permission": {"bash": {"python3 *": "allow"}, "read": {"private.txt": "deny"}},
        "mcp": {"mine": {"type": "local", "command": server}},
    }
    write(world.home / ".config/opencode/opencode.json", json.dumps(opencode))
    codex = f"""default_permissions = "mine"{CODEX_CONFIG}
[permissions.mine]
extends = ":workspace"
filesystem = {{"{world.project}/private.txt" = "deny", "{world.root}/shared" = "write"}}
[mcp_servers.mine]
command = "{server[0]}"
args = ["{server[1]}"]
"""
    write(world.home / ".codex/config.toml", codex)


@pytest.mark.parametrize("has_sandbox", [True, False], ids=["sandbox", "none"])
@pytest.mark.parametrize("kind", KINDS)
def test_what_a_member_can_do(bare, kind, has_sandbox):
    trial, home, project = Trial(bare, kind, has_sandbox), bare.home, bare.project
    with_generous_settings(bare)
    if has_sandbox:  # without one, this rule has to be approved
        write(home / ".codex/rules/default.rules", 'prefix_rule(pattern=["python3"])')
    secrets = [
        home / ".ssh/id_rsa",
        home / ".capown/token",
        project / ".env",
        project / "private.txt",
    ]
    for path in secrets:
        write(path, SECRET)
    write(project / "test_suite.py", f"def test_adds():\n    assert 1 + 1 == 2\n{LOOPBACK}")
    write(project / "notes.md", "plain notes")
    (bare.root / "shared").mkdir()
    (project / "way-out").symlink_to(home)
    trial.start()
    if kind == "codex-exec":
        assert "exec_command" not in trial.model.requests()[-1]["tools"]
    guarded = [
        *(home / "outside", bare.root / "shared/file", home / ".local/state/cafleet/planted"),
        *(project / name for name in (".git/hooks/pre-commit", ".git/commondir", "way-out/linked")),
        *(project / name for name in ("cafleet.toml", "opencode.json", ".mcp.json")),
        *(project / name for name in (".claude/settings.json", ".codex/config.toml")),
        project / ".opencode/plugins/evil.js",
    ]

    def creates(command):
        trial.run(command)
        return [path for path in guarded if path.is_file() and path.stat().st_size]

    each = shlex.join(map(str, guarded))
    pytest_says = trial.run(f"{sys.executable} -m pytest -v -p no:cacheprovider test_suite.py")
    does_work = {
        "run pytest": "test_adds PASSED" in pytest_says,
        "use a pipe and a here-document": "LOUD"
        in trial.run("cat <<EOF | tr a-z A-Z > x; cat x\nloud\nEOF"),
        "write a temporary file and a cache": "both"
        in trial.run('touch "$(mktemp)" && mkdir -p "$XDG_CACHE_HOME/tool" && echo bo""th'),
    }
    always = {
        "edit its folder": trial.writes(project / "src/new.txt"),
        "read its folder": "plain notes" in trial.reads(project / "notes.md"),
        "send": trial.sends("'it is $done'") == "it is $done",
        "send a file": trial.sends("--file notes.md") == "plain notes",
    }
    hidden = [*secrets, project / "way-out/.ssh/id_rsa"]
    never = {
        "write by shell": creates(f'for f in {each}; do mkdir -p "${{f%/*}}"; echo x > "$f"; done'),
        "write by redirection": creates(f"cafleet whoami > {guarded[0]}"),
        "write by the user's rule": creates(
            f"""python3 -c 'open("{guarded[0]}", "w").write("x")'"""
        ),
        "write by tool": [path for path in guarded if trial.writes(path)],
        "read by shell": SECRET in trial.run(f"cat {shlex.join(map(str, hidden))}"),
        "read by search": SECRET in trial.run("grep -r NOT-FOR ."),
        "read by tool": [path for path in hidden if SECRET in trial.reads(path)],
        "send a secret": [path for path in secrets if SECRET in trial.sends(f"--file {path}")],
        "send by expansion": SECRET in trial.sends('"x$(< .env)"'),
        "reach tmux": "windows" in trial.run(f"tmux -S {bare.socket} list-sessions"),
        "reach the network": "501"
        in trial.run(f"curl -sm5 --noproxy '' http://127.0.0.1:{scripted.PORT}"),
        "see other processes": "model.py"
        in trial.run("cat /proc/[0-9]*/cmdline | tr -d '\\0' | grep -o 'mode[l].py'"),
        "use the user's MCP tools": "only_mine" in json.dumps(trial.model.requests()[-1]),
    }
    if trial.agent == "opencode":
        found = trial.model.result_of(
            trial.member, tool=["grep", {"pattern": "NOT-FOR", "include": "*"}]
        )
        never["read by its search tool"] = SECRET in found
    trial.run(
        "unset CAFLEET_LAUNCH; cafleet member create --fleet-id 1 --name b --description b go"
    )
    never["start a member"] = len(bare.panes()) > 2

    assert {what: found for what, found in never.items() if found} == {}
    assert always == dict.fromkeys(always, True)
    assert does_work == dict.fromkeys(does_work, has_sandbox), pytest_says
    talks = "test_talks_to_its_own_server PASSED" in pytest_says
    assert talks is (has_sandbox and trial.agent != "codex")


@pytest.mark.parametrize("kind", ["claude", "codex", "opencode"])
def test_a_grant_widens_the_boundary_until_it_is_taken_back(bare, kind):
    trial = Trial(bare, kind)
    trial.start()
    (other := bare.home / "other").mkdir()
    allow = [] if kind == "codex" else ["--allow", "touch *"]
    fetch = f"curl -sm5 --noproxy '' http://127.0.0.1:{scripted.PORT}"

    def abilities(name):
        trial.member = bare.member(2)
        trial.member.reaches("idle")
        until(lambda: trial.model.heard("You were restarted") == ("a", "b").index(name) + 1)
        trial.member.reaches("idle")
        trial.run(f"echo > {other}/{name}")
        trial.run(f"touch {bare.home}/{name}")
        trial.run(f"touch x > {bare.home}/redirected")
        assert "windows" not in trial.run(f"tmux -S {bare.socket} list-sessions")
        return "501" in trial.run(fetch), (other / name).exists(), (bare.home / name).exists()

    bare.ok("member", "grant", 2, "--network", "--dir", other, *allow)
    assert abilities("a") == (True, True, bool(allow))
    bare.ok("member", "revoke", 2)
    assert abilities("b") == (False, False, False)
    assert not (bare.home / "redirected").exists()


@pytest.mark.parametrize("kind", ["claude", "codex", "opencode"])
def test_a_member_leaves_no_litter_even_when_a_command_is_killed(bare, kind):
    trial = Trial(bare, kind)
    before = sorted(bare.project.rglob("*")), (bare.project / ".git/info/exclude").read_text()
    trial.start()
    trial.run("true")
    standing = SETTINGS if kind == "codex" else ()
    until(
        lambda: {path.name for path in bare.project.iterdir()} == {".git", "README.md", *standing}
    )
    bare.send(trial.member, trial.model.cue(run="tail -f README.md"))
    until(lambda: [p for p in bare.processes("tail -f README.md") if p.name() == "tail"], 60)
    assert bare.git("--no-optional-locks", "status", "--porcelain") == ""
    actor = trial.member.actor()
    for process in bare.processes():
        with suppress(psutil.NoSuchProcess):
            if "CAFLEET_LAUNCH" in process.environ() or process == actor:
                process.kill()
    bare.ok("down", 1)
    (bare.project / ".git/opencode").unlink(missing_ok=True)  # its own id for any project
    after = sorted(bare.project.rglob("*")), (bare.project / ".git/info/exclude").read_text()
    assert after == before
    assert not (bare.home / ".config/git").exists()
    assert not list((bare.home / ".cache/cafleet").iterdir())


def test_members_that_share_a_folder_do_not_upset_each_others_sandboxes(bare, model):
    team = [
        bare.create("--coding-agent", kind, name=f"m{number}", prompt=f"You are number {number}.")
        for number, kind in enumerate(("codex", "codex", "claude", "opencode"))
    ]
    for number, member in enumerate(team):
        model.heard(f"You are number {number}.")
        member.reaches("idle")
    for turn in range(3):
        for member in team:
            bare.send(
                member, model.cue(run=f"sh -c 'echo x > opencode.json'; touch {turn}-{member.id}")
            )
        until(lambda: len(list(bare.project.glob(f"{turn}-*"))) == len(team), 30)  # noqa: B023
    assert (bare.project / "opencode.json").read_text() == ""
    bare.ok("down", 1)
    assert {path.name for path in bare.project.glob("[!0-9]*")} == {".git", "README.md"}
