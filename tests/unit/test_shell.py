"""cafleet's sandbox, and the shell that lets only one plain command out of it."""

import subprocess
import sys

import pytest

from cafleet.system import sandbox, shell
from cafleet.system.sandbox import Boundary


def run_unsandboxed(folder, command):
    script = shell.script(["echo *", "cat"], "", None)
    argv = ["sh", "-c", script, "shell", "-c", command]
    return subprocess.run(argv, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("""echo 'a $b' "c \\"d\\"" * ~""", 'a $b c "d" * ~\n'),
        ("echo 'one\ntwo' 2>&1", "one\ntwo\n"),
        ("cat <<'EOF'\n$(no) `no`\nEOF", "$(no) `no`\n"),
    ],
)
def test_a_plain_command_runs_with_nothing_expanded(tmp_path, command, printed):
    assert run_unsandboxed(tmp_path, command).stdout == printed


@pytest.mark.parametrize(
    "command",
    [
        *("touch x", "echo > x", "echo; touch x", "echo\ntouch x", "echo | tee x", "A=1 echo"),
        *('echo "$(touch x)"', "echo `touch x`", "echo <(touch x)", "echo & touch x", "./echo"),
        *("cat <<EOF\n$(touch x)\nEOF", "cat <<'EOF'\nEOF\ntouch x\nEOF", "echo 'open"),
    ],
)
def test_anything_else_is_refused(tmp_path, command):
    done = run_unsandboxed(tmp_path, command)
    assert (done.returncode, "no sandbox" in done.stderr, list(tmp_path.iterdir())) == (1, True, [])


@pytest.mark.skipif(bool(sandbox.probe()), reason="there is no sandbox here")
def test_the_sandbox_takes_any_path_as_text_and_passes_input_on(tmp_path):
    (folder := tmp_path / "it's $(odd) *\n").mkdir()
    (folder / "secret").write_text("hidden")
    boundary = Boundary(writable=(str(folder),), hidden=(str(folder / "secret"),))
    argv = sandbox.argv(boundary, "sh", "-c", "cat - secret > copy; touch ../outside")
    subprocess.run(argv, cwd=folder, input=b"given", capture_output=True)
    assert ((folder / "copy").read_text(), list(tmp_path.iterdir())) == ("given", [folder])


def test_a_sandbox_that_confines_nothing_fails_its_probe(monkeypatch):
    monkeypatch.setattr(sandbox, "script", lambda boundary: 'exec "$@"')
    monkeypatch.setattr(sys, "platform", "darwin")
    assert "let a write through" in sandbox.probe.__wrapped__().cause


def test_the_macos_profile_denies_by_default_and_quotes_paths():
    rules = sandbox.seatbelt_profile(Boundary(writable=('/a"b',), read_only=('/a"b/.git/',)))
    assert rules.startswith("(version 1)\n(deny default)")
    opened = rules.index('(allow file-write* (subpath "/a\\"b"))')
    assert rules.index('(deny file-write* (subpath "/a\\"b/.git"))') > opened
    assert "network" not in rules
