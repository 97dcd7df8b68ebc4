"""The skills and the manual cannot drift from the code."""

import ast
import re
import shlex

import asyncclick as click
import pytest

from cafleet.roles import UNASKED_VERBS as VERBS
from tests.support.world import REPOSITORY
from tools.reference import PROGRAMS, pages

PAGES = sorted(
    {*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md"), *REPOSITORY.glob("presets/**/*.md")}
    - set(pages())
)
START = f"(?:{'|'.join(PROGRAMS)}) "


def command_lines():
    """Each with whether it is a whole command, in a block, or may be a mention in a sentence."""
    for page in PAGES:
        text = page.read_text()
        for block in re.findall(r"```sh\n(.*?)```", text, re.S):
            for line in re.findall(f"^ *({START}.*)", block.replace("\\\n", ""), re.M):
                yield line, True
        for span in re.findall(f"`({START}[^`]*)`", re.sub(r"```.*?```", "", text, flags=re.S)):
            yield " ".join(span.split()), False


@pytest.mark.parametrize(("line", "whole"), sorted(set(command_lines())))
async def test_a_documented_command_parses(line, whole):
    words = shlex.split(re.split(r" (?:[<>|&]|2>)", line)[0], comments=True)
    name, *words = ["1" if re.fullmatch(r"\w*ID|N", word) else word for word in words]
    command = PROGRAMS[name]
    while words and isinstance(command, click.Group) and not words[0].startswith("-"):
        _, command, words = await command.resolve_command(click.Context(command), words)
    try:
        await command.make_context(name, words)
    except click.exceptions.Exit as stop:
        assert stop.exit_code == 0
    except (click.MissingParameter, click.exceptions.NoArgsIsHelpError):
        assert not whole


def test_the_generated_pages_are_fresh():
    for path, text in pages().items():
        assert path.read_text() == text, "run ./dev docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_main_skill_is_short():
    assert len((REPOSITORY / "presets/skills/cafleet/SKILL.md").read_text().split()) <= 1500


def test_the_presets_allow_the_roles_verbs_and_no_more():
    allowed = set()
    rules = (REPOSITORY / "presets/codex/cafleet.rules").read_text()
    for pattern in re.findall(r'pattern=\["cafleet", (.*)\], decision="allow"', rules):
        group, *verbs = re.findall(r'"(\w+)"', pattern)
        allowed |= {f"{group} {verb}" for verb in verbs} or {group}
    assert allowed == {*VERBS["director"], *VERBS["monitor"]} - {"monitor scan"}
    preset = (REPOSITORY / "presets/opencode/cafleet.md").read_text()
    assert tuple(re.findall(r'"cafleet (.*) \*": allow', preset)) == VERBS["member"]


def test_every_public_class_and_function_says_what_it_does():
    """Effects and overriding methods are described by their table or their base class."""
    missing = [
        f"{path.relative_to(REPOSITORY)}: {node.name}"
        for path in sorted((REPOSITORY / "cafleet").rglob("*.py"))
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef)
        if not node.name.startswith("_") and not ast.get_docstring(node)
    ]
    assert missing == []
