"""The real agents from npm, in a network namespace that holds only loopback and the model."""

import itertools
import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import model
from tests.support.world import REPOSITORY, until

INSTALLED = REPOSITORY / ".tools/agents/node_modules/.bin"
URL = f"http://127.0.0.1:{model.PORT}"
KEY = "dummy-key-for-the-scripted-model"

CODEX_CONFIG = f"""
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
[model_providers.scripted]
name = "scripted"
base_url = "{URL}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
"""
OPENCODE_CONFIG = {
    "model": "scripted/scripted",
    "autoupdate": False,
    "enabled_providers": ["scripted"],
    "provider": {
        "scripted": {
            "npm": "@ai-sdk/anthropic",
            "options": {"baseURL": f"{URL}/v1", "apiKey": KEY},
            "models": {"scripted": {"limit": {"context": 2_000_000, "output": 8000}}},
        }
    },
}
ENVIRONMENT = {
    "ANTHROPIC_BASE_URL": URL,
    "ANTHROPIC_API_KEY": KEY,
    "SCRIPTED_KEY": KEY,
    **dict.fromkeys(("DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY"), "1"),
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    **{
        f"OPENCODE_DISABLE_{feature}": "1"
        for feature in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    },
}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


class ScriptedModel:
    """Gives a world the real agents, logged in to nothing but a scripted model."""

    def __init__(self, world, namespaces=True):
        if not (INSTALLED.exists() and sys.platform == "linux"):
            pytest.skip("the real agents need Linux and `./dev agents`")
        self.folder = world.root / "model"
        self.folder.mkdir()
        self._cues = itertools.count(1)
        for agent in ("claude", "codex", "opencode"):
            (world.bin / agent).symlink_to((INSTALLED / agent).resolve())
        (world.bin / "node").symlink_to(shutil.which("node"))
        world.env |= ENVIRONMENT
        claude = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY[-20:]]},
            "projects": {str(world.project): {"hasTrustDialogAccepted": True}},
        }
        write(world.home / ".claude.json", json.dumps(claude))
        write(world.home / ".codex/config.toml", CODEX_CONFIG)
        write(world.home / ".config/opencode/opencode.json", json.dumps(OPENCODE_CONFIG))
        world.init_git()

        as_root = [] if os.geteuid() == 0 and namespaces else ["--map-root-user"]
        script = 'ip link set lo up && echo && exec "$@"'
        for kind in () if namespaces else ("user", "mnt"):  # as on a machine that forbids them
            script = f"echo 0 > /proc/sys/user/max_{kind}_namespaces && {script}"
        serve = [sys.executable, model.__file__, self.folder]
        server = world.popen(
            ["unshare", "--net", *as_root, "sh", "-c", script, "sh", *serve],
            env=world.env,
            stdout=subprocess.PIPE,
        )
        assert server.stdout.readline(), "cannot make a network namespace"
        same_user = ["--user", "--preserve-credentials"] if as_root else []
        world.server_prefix = ["nsenter", "--target", str(server.pid), "--net", *same_user]
        world.prefix = world.prefix if namespaces else world.server_prefix

    def cue(self, **action):
        """A word that makes the model act: run=COMMAND, tool=[NAME, INPUT], stream=S, error=N."""
        name = f"cue-{next(self._cues)}"
        (self.folder / f"{name}.json").write_text(json.dumps(action))
        return name

    def requests(self):
        log = self.folder / "requests.jsonl"
        return [json.loads(row) for row in log.read_text().split("\n")[:-1]] if log.exists() else []

    def heard(self, text):
        """How often a text stands in the conversation, once it has arrived."""
        escaped = json.dumps(text)[1:-1]
        found = until(lambda: [r for r in self.requests() if escaped in r["history"]], 60)
        return found[-1]["history"].count(escaped)

    def result_of(self, member, **action):
        """Have a member's model use a tool, and return what the tool told it."""
        before = len(self.requests())
        member.world.send(member, self.cue(**action))
        found = until(lambda: [r for r in self.requests()[before:] if r["results"]], 60)
        member.reaches("idle")
        return "".join(found[0]["results"])
