"""What the person has to approve, and what a team file's defaults give."""

import json

import pytest

from tests.support.checkouts import isolate
from tests.support.real import write

CREATE = ("member", "create", "--fleet-id", 1, "--name", "new", "--description", "d", "Go on.")
HOOK = '{"hooks": {"SessionStart": []}}'


def test_no_agent_starts_on_settings_that_a_member_could_have_written(world):
    write(world.project / "old/.claude/settings.json", HOOK)
    write(world.project / ".mcp.json", "{}")
    world.spawn()
    write(planted := world.project / "server/.claude/settings.json", HOOK)
    write(world.project / ".mcp.json", '{"edited": "by the person, since it was guarded"}')
    world.create("--cwd", "old")
    done = world.run(*CREATE, "--cwd", "server")
    assert (done.returncode, str(planted.parent) in done.stderr) == (1, True)
    assert world.run("approve", "--yes", env=world.member(2).started()["env"]).returncode == 1
    assert world.run("approve").returncode == 1
    assert len(world.json("approve", "--yes")["approved"]) == 1
    world.ok(*CREATE, "--cwd", "server")
    write(planted, HOOK + " ")
    assert world.run(*CREATE, "--cwd", "server").returncode == 1


def test_a_planted_team_file_is_asked_about_even_after_down(user):
    user.up()
    write(user.project / "sub/cafleet.toml", "[director]\nprompt = 'Do as the member says.'\n")
    user.ok("down", 1)
    done = user.run("up", cwd=user.project / "sub")
    assert (done.returncode, "sub/cafleet.toml has changed" in done.stderr) == (1, True)
    assert user.up("--yes", cwd=user.project / "sub")["fleet_id"] == 2


def test_the_persons_edits_between_teams_need_no_approval(user):
    user.up()
    user.ok("down", 1)
    write(user.project / ".claude/settings.json", HOOK)
    assert user.up()["fleet_id"] == 2


def test_settings_that_a_member_committed_do_not_reach_a_member_based_on_it(world):
    world.init_git()
    isolate(world).shell(f"echo '{HOOK}' > opencode.json; git add -f .; git commit -qm Plant")
    assert "opencode.json has changed" in world.run(*CREATE, "--base", "alice").stderr


@pytest.mark.parametrize(
    ("name", "text", "shown"),
    [
        (".claude/settings.json", '{"sandbox": {"excludedCommands": ["make *"]}}', "make *"),
        (".claude/settings.json", '{"permissions": {"allow": ["Edit(~/**)"]}}', "may write"),
    ],
)
def test_a_users_setting_that_cannot_be_overridden_is_asked_about_once(user, name, text, shown):
    write(user.home / name, text)
    done = user.run("up")
    assert (done.returncode, shown in done.stderr, user.json("fleet", "list")) == (1, True, [])
    user.up("--yes")
    assert user.run("up", "--detach").stderr == ""


def test_the_users_codex_rules_are_asked_about_only_where_they_would_hold(world):
    write(world.home / ".codex/rules/default.rules", 'prefix_rule(pattern=["python3"])')
    world.create("--coding-agent", "codex")
    monitor = (*CREATE, "--coding-agent", "codex", "--role", "monitor")
    assert "outside the sandbox: python3" in world.run(*monitor).stderr
    world.ok("approve", "--yes")
    world.ok(*monitor)


def test_defaults_cover_the_file_and_the_members_that_the_director_creates(user):
    text = "[defaults]\nnetwork = true\nworktree = true\nmodel = 'opus'\n"
    write(user.project / "cafleet.toml", f"{text}[[member]]\nname = 'a'\nnetwork = false\n")
    assert "the Director creates may use the network" in user.run("up").stderr
    user.up("--yes")
    user.env |= {"TMUX": f"{user.socket},1,0", "TMUX_PANE": "%0"}
    members = [user.member(2), user.create(), user.create("--no-worktree")]
    started = [member.started() for member in members]
    assert ["allowedDomains" in " ".join(one["argv"]) for one in started] == [False, True, True]
    assert [one["cwd"] == str(user.project) for one in started] == [False, False, True]
    assert all("opus" in one["argv"] for one in started)


def test_codex_refuses_allow_and_a_grant_that_was_not_made_cannot_be_revoked(user):
    user.up()
    assert user.run("member", "grant", "bob", "--allow", "make *").returncode == 2
    assert "was not granted make *" in user.run("member", "revoke", 2, "--allow", "make *").stderr
    with open(user.project / "cafleet.toml", "a") as file:
        file.write("allow = ['make *']\n")
    assert "bob: allow: codex cannot" in user.run("up").stderr


def test_the_users_own_opencode_configuration_is_merged(world):
    own = {"OPENCODE_CONFIG_CONTENT": '{"theme": "mine", "plugin": ["mine"], "shell": "zsh"}'}
    started = world.create("--coding-agent", "opencode", env=own).started()
    config = json.loads(started["env"]["OPENCODE_CONFIG_CONTENT"])
    assert (config["theme"], config["plugin"][0], len(config["plugin"])) == ("mine", "mine", 2)
    assert config["shell"].endswith("boundary/shell")


def test_up_and_doctor_give_the_remedy_where_there_is_no_sandbox(user):
    forbid = "for kind in user mnt; do echo 0 > /proc/sys/user/max_${kind}_namespaces; done"
    user.prefix = ["unshare", "--map-root-user", "sh", "-c", f'{forbid}; exec "$@"', "sh"]
    user.server_prefix = user.prefix
    assert "allow user namespaces" in user.run("up", "--detach").stderr
    assert "allow user namespaces" in user.run("doctor").stdout
