"""The assets half of `setup`, and the guards that send a user back to it."""

import pytest

from cafleet import __version__
from tests.support.world import REPOSITORY

SKILLS = REPOSITORY / "presets/skills"
VERBS = [("fleet", "list"), ("member", "show", 1), ("message", "poll", 1)]


def tree(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def installed(world):
    return world.sql("SELECT coding_agent, path FROM asset_installs ORDER BY 1, 2")


def error(world, *arguments, **options):
    done = world.run(*arguments, **options)
    assert done.returncode == 1
    return done.stderr.removeprefix("Error: ").rstrip("\n")


def test_first_and_second_setup(bare):
    skills, version = "installed cafleet, cafleet-design-doc", f"(v{__version__}) -> {bare.home}"
    assets = [
        f"claude: {skills} {version}/.claude/skills",
        f"codex: {skills} {version}/.codex/skills",
        f"codex: installed preset {version}/.codex/rules/cafleet.rules",
        f"opencode: {skills} {version}/.config/opencode/skills",
        f"opencode: installed preset {version}/.opencode/agents/cafleet.md",
    ]
    created = f"Created {bare.database} and applied migrations to head (3)."
    assert bare.ok("setup").splitlines() == [created, *assets]
    assert bare.ok("setup").splitlines() == ["Already at head (3); nothing to do.", *assets]
    assert tree(bare.home / ".codex/skills") == tree(SKILLS)


def test_agents_are_chosen_once_each_in_a_fixed_order(bare):
    said = bare.ok("setup", "--coding-agent", "codex", "claude", "--coding-agent", "codex")
    assert [line.split(":")[0] for line in said.splitlines()[1:]] == ["claude", "codex", "codex"]
    assert not (bare.home / ".opencode").exists()


def test_leftovers_go_and_other_skills_stay(bare):
    skills = bare.home / ".claude/skills"
    for name in ("cafleet/old/a.md", "cafleet/SKILL.md/a", "cafleet-research/a", "mine/SKILL.md"):
        (skills / name).parent.mkdir(parents=True, exist_ok=True)
        (skills / name).write_text("before")
    (skills / "cafleet-design-doc").write_text("a file where a folder belongs")
    bare.ok("setup")
    assert (skills / "mine/SKILL.md").read_text() == "before"
    (skills / "mine/SKILL.md").unlink()
    assert tree(skills) == tree(SKILLS)


@pytest.mark.parametrize("referent", ["", "SKILL.md", "missing"])
def test_links_are_replaced_and_what_they_point_to_is_kept(bare, referent):
    kept = bare.root / "dotfiles"
    kept.mkdir()
    (kept / "SKILL.md").write_text("mine")
    before = tree(kept)
    names = ["skills/cafleet", "skills/cafleet-research", "skills/cafleet-design-doc/SKILL.md"]
    links = [bare.home / ".codex" / name for name in (*names, "rules/cafleet.rules")]
    for link in links:
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(kept / referent)
    bare.ok("setup")
    assert not any(link.is_symlink() for link in links)
    assert (tree(kept), tree(bare.home / ".codex/skills")) == (before, tree(SKILLS))


def test_config_variables_move_everything_but_opencodes_skills(bare):
    env = {"CLAUDE_CONFIG_DIR": f"{bare.root}/a/", "CODEX_HOME": f"{bare.root}/b"}
    env["OPENCODE_CONFIG_DIR"] = f"{bare.root}/c"
    bare.ok("setup", env=env)
    assert [path for _, path in installed(bare)] == list(env.values())
    assert tree(bare.root / "a/skills") == tree(bare.home / ".config/opencode/skills") != {}
    assert (bare.root / "b/rules/cafleet.rules").is_file()
    assert [path.name for path in tree(bare.root / "c")] == ["cafleet.md"]


@pytest.mark.parametrize("value", ["", "relative", "~/codex"])
def test_a_config_variable_must_be_absolute_where_it_is_used(bare, value):
    env, refusal = {"CODEX_HOME": value}, f"CODEX_HOME must be an absolute path (got '{value}')"
    bare.ok("setup", "--coding-agent", "claude", env=env)
    done = bare.run("setup", env=env)
    assert done.stdout.endswith(f"assets half failed: {refusal}\n")
    assert (done.returncode, done.stderr) == (1, "Error: assets half failed\n")
    assert error(bare, "fleet", "list", env=env) == refusal


@pytest.mark.parametrize(
    ("blocked", "target"), [("skills", "skills into {}"), ("rules", "preset into {}/cafleet.rules")]
)
def test_a_failed_install_is_not_recorded_and_stops_the_rest(bare, blocked, target):
    (bare.home / ".codex").mkdir()
    (obstacle := bare.home / ".codex" / blocked).write_text("not a folder")
    done = bare.run("setup")
    assert f"assets half failed: failed to install {target.format(obstacle)}: " in done.stdout
    assert (done.returncode, installed(bare)) == (1, [("claude", f"{bare.home}/.claude")])


def test_setups_at_the_same_time_all_succeed(bare):
    running = [bare.start("setup") for _ in range(6)]
    said = [process.communicate()[0] for process in running]
    assert [process.returncode for process in running] == [0] * 6, said
    assert sum(text.startswith("Created") for text in said) == 1
    assert tree(bare.home / ".claude/skills") == tree(SKILLS)


@pytest.mark.parametrize("verb", VERBS)
def test_the_schema_guard_comes_first_and_help_needs_neither(bare, verb):
    assert error(bare, *verb, env={"CODEX_HOME": ""}) == "no cafleet database; run 'cafleet setup'"
    assert "Usage" in bare.ok(*verb[:2], "--help")
    assert not bare.database.parent.exists()


@pytest.mark.parametrize("verb", VERBS)
def test_the_assets_guard_looks_only_at_the_resolved_paths(bare, verb):
    bare.ok("setup", "--coding-agent", "opencode", "codex")
    bare.sql("UPDATE asset_installs SET cafleet_version = '99.0'")
    assert error(bare, *verb) == (
        f"stale assets detected (codex=99.0, opencode=99.0; CLI {__version__});"
        " run 'cafleet setup' to reinstall"
    )
    moved = {"CODEX_HOME": bare.root / "a", "OPENCODE_CONFIG_DIR": bare.root / "b"}
    assert error(bare, *verb, env=moved) == (
        "no assets install is recorded at the resolved paths; run 'cafleet setup' to install"
    )
    bare.ok("setup", "--coding-agent", "claude")
    assert "assets" not in bare.run(*verb, env=moved).stderr
