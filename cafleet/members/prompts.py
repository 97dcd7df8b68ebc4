"""Spawn prompts."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from cafleet import agents
from cafleet.agents.base import Confinement
from cafleet.errors import UsageError
from cafleet.store.private.member import MemberSpec

BRACES = "Double literal braces ({{, }}) to keep them as text."

BRIEF = """\
You are member {member_id} of cafleet fleet {fleet_id}. Your Director is member \
{director_member_id}. Nobody reads your screen, so report with:
cafleet message send --from-member-id {member_id} --to-member-id {director_member_id} 'TEXT'
Start a report with `complete` when the work is done, or `blocked` when you need help. Messages \
arrive as lines that start with [cafleet msg ID ...]. Answer one with:
cafleet message send --reply-to ID 'TEXT'
or, if it needs no answer: cafleet message ack ID
Your commands run in a sandbox. The cafleet skill has the details.

"""
DIRECTOR_BRIEF = """\
You are the Director of cafleet fleet {fleet_id}, and your member id is {member_id}. Load the \
cafleet skill. The fleet and its monitor are running; `cafleet whoami` gives the members' ids.

"""
WORKTREE_NOTE = """

You work in a repository of your own, on a branch of your own: commit there. The project and your \
teammates' branches are `origin`, so catch up with `git fetch` and `git rebase origin/BRANCH`."""
OUTSIDE_NOTE = """

These commands run outside your sandbox, if you run each alone with no pipe or redirection: """
UNSANDBOXED_NOTE = """

This machine has no sandbox. You can edit files and run single cafleet commands, and no more."""
FILE_VERBS_NOTE = " Use `cafleet file read PATH` and `cafleet file write PATH 'TEXT'` for files."
RESUMED_NOTE = "[cafleet] You were restarted. Resume your work if something was still running. "
FORGOTTEN_NOTE = """

You were restarted, and your earlier conversation could not be resumed. Part of this work may \
already be done, so look before you redo it."""


class Ids(NamedTuple):
    """What a prompt's placeholders stand for."""

    fleet_id: int
    member_id: int
    director_member_id: int | None
    coding_agent: str


def notes_on(spec: MemberSpec, confinement: Confinement | None) -> str:
    """What a member has to be told about its checkout and its boundary."""
    notes = WORKTREE_NOTE if spec.worktree else ""
    if spec.allow and agents.named(spec.agent).takes_allow:
        notes += OUTSIDE_NOTE + ", ".join(spec.allow)
    if confinement and not confinement.is_sandboxed:
        notes += UNSANDBOXED_NOTE + (
            "" if agents.named(spec.agent).edits_unaided else FILE_VERBS_NOTE
        )
    return notes


def substitute(template: str, values: Mapping[str, object]) -> str:
    """Fill in the named placeholders and doubled braces, and refuse any other format syntax."""

    def replace(match: re.Match[str]) -> str:
        if match[0] in ("{{", "}}"):
            return match[0][0]
        if match[0] == "}":
            detail = "single '}' encountered outside a placeholder"
        elif match["end"] == "{":
            detail = "unexpected '{' in placeholder name"
        elif not match["end"]:
            detail = "expected '}' before end of string"
        elif match["name"] in values:
            return str(values[match["name"]])
        else:
            supported = ", ".join(f"{{{name}}}" for name in values)
            raise UsageError(
                f"Unknown placeholder '{match['name']}' in custom prompt."
                f" Supported placeholders: {supported}. {BRACES}"
            )
        raise UsageError(f"Malformed custom prompt: {detail}. {BRACES}")

    return re.sub(r"\{\{|\}\}|\}|\{(?P<name>[^{}]*)(?P<end>[{}]?)", replace, template)


def render(template: str, values: Mapping[str, object]) -> str:
    """Fill in a prompt. One that names no member id is a bare task, and gets the brief first.

    So does one that an agent could take for a shell line, a slash command or a subcommand.
    """
    prompt = substitute(template, values)
    if "{member_id}" in template and re.match(r"\s*[^\s!/$@-]\S*\s+\S", prompt):
        return prompt
    return substitute(BRIEF, values) + prompt
