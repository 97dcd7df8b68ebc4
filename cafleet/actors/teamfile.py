"""Reading a team file. Every mistake is found here, before anything starts."""

import os
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from hashlib import sha256
from shutil import which
from typing import Any, NamedTuple

from cafleet import agents, limits
from cafleet.actors import plans, prompts
from cafleet.actors.plans import Plan
from cafleet.agents.base import repository_root
from cafleet.errors import CafleetError, UsageError
from cafleet.store import approvals

DEFAULT_NAME = "cafleet.toml"
AGENT_KEYS = dict.fromkeys(("coding_agent", "model", "effort", "prompt", "prompt_file"), str)
MEMBER_KEYS: dict[str, type] = {
    **dict.fromkeys(("name", "description", "cwd", "host"), str),
    **AGENT_KEYS,
    "worktree": bool,
    "allow": list,
    "dirs": list,
}
TEAM_KEYS: dict[str, type] = {"name": str, "director": dict, "member": list}
FORMS = {
    str: 'text in quotes, such as "this"',
    bool: "true or false",
    list: 'a list, such as ["this"]',
}
TABLE_FORMS = {"director": "a table headed [director]", "member": "tables headed [[member]]"}
WAIT = "Wait for the Director's first message."


class Team(NamedTuple):
    path: str  # what identifies it, whether or not the file exists
    name: str
    director: Plan
    members: list[Plan]
    widenings: list[str]
    digest: str


def installed_agent() -> str:
    if not (found := next(filter(which, agents.AGENTS), None)):
        raise CafleetError(
            f"no coding agent found on PATH; install one of {', '.join(agents.AGENTS)},"
            " or try 'cafleet demo', which needs none"
        )
    return found


def read(given: str | None) -> Team:
    """With no file given and none in this folder, a Director alone."""
    path = os.path.join(plans.working_directory(), given or DEFAULT_NAME)
    if not (expected := given or os.path.lexists(path)):
        installed_agent()  # so that its absence is not blamed on a file
    with _about(given or DEFAULT_NAME):
        text = _text(path, limits.TEAM_FILE_BYTES) if expected else ""
        try:
            document = tomllib.loads(text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise UsageError(f"it is not valid TOML: {error}") from error
        return _Reader(os.path.realpath(path)).team(document, sha256(text.encode()).hexdigest())


def _text(path: str, most: int) -> str:
    if not os.path.isfile(path):
        raise UsageError("there is no such file")
    if os.path.getsize(path) > most:
        raise UsageError(f"it is larger than the limit of {most >> 20} MiB")
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read()
    except UnicodeDecodeError as error:
        raise UsageError("it is not UTF-8; save it in that encoding") from error


@contextmanager
def _about(place: str) -> Iterator[None]:
    try:
        yield
    except CafleetError as error:
        raise type(error)(f"{place}: {error}") from error


def _one_of(word: str, known: Collection[str]) -> str:
    close = get_close_matches(word.lower(), known, 1, 0.5)
    return f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(known)}"


def _check_keys(table: dict[str, Any], keys: dict[str, Any]) -> None:
    for key, value in table.items():
        if key not in keys:
            raise UsageError(f"unknown key '{key}'; {_one_of(key, keys)}")
        items = value if isinstance(value, list) else ()
        kind = dict if key == "member" else str
        if not isinstance(value, keys[key]) or not all(isinstance(item, kind) for item in items):
            raise UsageError(f"'{key}' must be {TABLE_FORMS.get(key) or FORMS[keys[key]]}")


class _Reader:
    def __init__(self, path: str) -> None:
        self.path, self.folder = path, os.path.dirname(path)
        # A file that is kept elsewhere still works on the project that the command is run in.
        self.project = plans.working_directory()
        self.widenings: list[str] = []

    def team(self, document: dict[str, Any], digest: str) -> Team:
        _check_keys(document, TEAM_KEYS)
        with _about("name"):
            name = limits.name(document.get("name") or os.path.basename(self.project) or "team")
        with _about("[director]"):
            _check_keys(table := document.get("director", {}), AGENT_KEYS)
            director = self._plan(table, "Director", "", "Ask the user what the team is to do.")
        members: list[Plan] = []
        if len(tables := document.get("member", [])) > limits.TEAM_MEMBERS:
            raise UsageError(f"it has more than the limit of {limits.TEAM_MEMBERS} members")
        for number, table in enumerate(tables, 1):
            with _about(f"[[member]] {number}"):
                members.append(self._member(table, director.agent))
                if members[-1].name in (member.name for member in members[:-1]):
                    raise UsageError(f"name: '{members[-1].name}' is taken; give each its own")
        roster = "".join(f"- {member.name}: {member.description}\n" for member in members)
        roster = f"The members are:\n{_literal(roster)}\n" if roster else ""
        prompt = prompts.DIRECTOR_BRIEF + roster + director.prompt
        director = director._replace(role="director", prompt=prompt)
        identity = f"{self.path}\n{repository_root(self.project) or self.project}"
        return Team(identity, name, director, members, self.widenings, digest)

    def _member(self, table: dict[str, Any], default_agent: str) -> Plan:
        _check_keys(table, MEMBER_KEYS)
        if "name" not in table:
            raise UsageError('it has no name; add name = "..."')
        with _about("name"):
            name = limits.name(table["name"])
        with _about("description"):
            description = limits.description(table.get("description", name))
        plan = self._plan(table, name, default_agent, f"Your part: {_literal(description)}\n{WAIT}")
        with _about("allow"):
            allow = tuple(map(limits.name, table.get("allow", ())))
        self.widenings += [f"{name} may run: {pattern}" for pattern in allow]
        plan = plan._replace(
            description=description, allow=allow, worktree=table.get("worktree", False)
        )
        plan = self._elsewhere(plan, table) if "host" in table else self._here(plan, table)
        self.widenings += [f"{name} may edit: {folder}" for folder in plan.dirs]
        return plan

    def _here(self, plan: Plan, table: dict[str, Any]) -> Plan:
        with _about("cwd"):
            cwd = plans.folder_at(table.get("cwd", "."), self.project)
        with _about("dirs"):
            dirs = tuple(plans.folder_at(path, self.project) for path in table.get("dirs", ()))
        if plan.worktree and not repository_root(cwd):
            raise UsageError(f"worktree: {cwd} is in no git repository; run git init and commit")
        if not plans.is_in_project(cwd, self.project):
            self.widenings.append(f"{plan.name} may edit: {cwd}")
        return plan._replace(cwd=cwd, dirs=dirs)

    def _elsewhere(self, plan: Plan, table: dict[str, Any]) -> Plan:
        with _about("host"):
            host, cwd = approvals.destination(table["host"]), table.get("cwd", "")
        self.widenings.append(
            f"{plan.name} runs on {host}, which this approves, in {cwd or 'cafleet-work'}"
        )
        return plan._replace(host=host, cwd=cwd, dirs=(*table.get("dirs", ()),))

    def _plan(self, table: dict[str, Any], name: str, default_agent: str, prompt: str) -> Plan:
        chosen = table.get("coding_agent", "").lower() or default_agent or installed_agent()
        with _about("coding_agent"):
            if chosen not in agents.AGENTS:
                raise UsageError(f"unknown agent '{chosen}'; {_one_of(chosen, agents.AGENTS)}")
        options = table.get("model"), table.get("effort")
        with _about("model or effort"):
            agents.named(chosen).check_options(*(one and limits.name(one) for one in options))
        if "prompt_file" in table:
            if "prompt" in table:
                raise UsageError("it has both prompt and prompt_file; keep one")
            with _about(f"prompt_file '{table['prompt_file']}'"):
                path = os.path.join(self.folder, os.path.expanduser(table["prompt_file"]))
                prompt = _text(path, limits.BODY_BYTES)
            if not any(plans.is_in_project(path, start) for start in (self.project, self.folder)):
                self.widenings.append(f"{name} is given the text of: {os.path.realpath(path)}")
        with _about("prompt"):
            prompt = table.get("prompt", prompt).strip() or WAIT
            prompts.substitute(prompt, dict.fromkeys(prompts.Ids._fields))
        return Plan(name, name, chosen, prompt, self.project, *options, listed=True)


def _literal(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
