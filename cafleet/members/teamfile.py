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
from cafleet.errors import CafleetError, UsageError
from cafleet.members import prompts, specs
from cafleet.members.projects import TeamPlace, is_team_file
from cafleet.roles import Role
from cafleet.store.private.member import MemberSpec
from cafleet.system import ssh
from cafleet.system.files import repository_root

AGENT_KEYS = dict.fromkeys(("coding_agent", "model", "effort", "prompt", "prompt_file"), str)
MEMBER_KEYS: dict[str, type] = {
    **dict.fromkeys(("name", "description", "cwd", "host"), str),
    **AGENT_KEYS,
    "worktree": bool,
    "network": bool,
    "allow": list,
    "dirs": list,
}
DEFAULT_KEYS = {key: kind for key, kind in MEMBER_KEYS.items() if key != "name"}
WORKTREE_KEYS: dict[str, type] = {"copy": list, "setup": str}
TABLES = ("director", "defaults", "worktree")
TEAM_KEYS: dict[str, type] = {"name": str, **dict.fromkeys(TABLES, dict), "member": list}
FORMS = {
    str: 'text in quotes, such as "this"',
    bool: "true or false",
    list: 'a list, such as ["this"]',
}
CREATED = "each member that the Director creates"
WAIT = "Wait for the Director's first message."


class TeamFile(NamedTuple):
    """The team that a file describes."""

    place: TeamPlace
    exists: bool  # with no file, a Director alone
    name: str
    director: MemberSpec
    members: list[MemberSpec]
    defaults: MemberSpec  # for the members that the Director creates
    extra_permissions: tuple[str, ...]  # what the person has to approve
    digest: str


def installed_agent() -> str:
    """The first coding agent that is on PATH."""
    if not (found := next(filter(which, agents.AGENTS), None)):
        raise CafleetError(
            f"no coding agent found on PATH; install one of {', '.join(agents.AGENTS)},"
            " or try 'cafleet demo', which needs none"
        )
    return found


def read(place: TeamPlace, given: str | None) -> TeamFile:
    """Read a team's file. It has to exist only if it was given on the command line."""
    if not os.path.isdir(place.folder):  # as seen from a checkout
        raise CafleetError(
            f"the project is no longer at {place.folder}; run 'cafleet up' where it now is"
        )
    if not (exists := bool(given) or is_team_file(place.file)):
        installed_agent()  # so that its absence is not blamed on a file
    with _about(given or os.path.relpath(place.file)):
        text = _text(place.file, limits.TEAM_FILE_BYTES) if exists else ""
        try:
            document = tomllib.loads(text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise UsageError(f"it is not valid TOML: {error}") from error
        return _Reader(place).team(document, sha256(text.encode()).hexdigest(), exists)


def refusals(team: TeamFile) -> Iterator[str]:
    """The members whose agent cannot run their `allow` outside its sandbox, in words."""
    for spec in (team.defaults, *team.members):
        try:
            agents.named(spec.agent).check_allow(spec.allow)
        except UsageError as error:
            yield f"{os.path.relpath(team.place.file)}: {spec.name}: allow: {error}"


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
            table_form = (
                "tables headed [[member]]" if key == "member" else f"a table headed [{key}]"
            )
            is_table = key == "member" or keys[key] is dict
            raise UsageError(f"'{key}' must be {table_form if is_table else FORMS[keys[key]]}")


class _Reader:
    """Turns the tables of one file into specs, and lists what they need approved."""

    def __init__(self, place: TeamPlace) -> None:
        self.place, self.folder = place, os.path.dirname(place.file)
        # A file that is kept elsewhere still works on the project that the command is run in.
        self.project = place.folder
        self.extra_permissions: list[str] = []
        self.files = [place.file]

    def team(self, document: dict[str, Any], digest: str, exists: bool) -> TeamFile:
        """The whole team."""
        _check_keys(document, TEAM_KEYS)
        with _about("name"):
            name = limits.name(document.get("name") or os.path.basename(self.project) or "team")
        with _about("[director]"):
            _check_keys(table := document.get("director", {}), AGENT_KEYS)
            director = self._spec(table, "Director", "", "Ask the user what the team is to do.")
        with _about("[worktree]"):
            checkout = self._checkout(document.get("worktree", {}))
        with _about("[defaults]"):
            _check_keys(shared := document.get("defaults", {}), DEFAULT_KEYS)
            defaults = self._member(shared | {"name": CREATED}, director.agent)
        members: list[MemberSpec] = []
        if len(tables := document.get("member", [])) > limits.TEAM_MEMBERS:
            raise UsageError(f"it has more than the limit of {limits.TEAM_MEMBERS} members")
        for number, table in enumerate(tables, 1):
            with _about(f"[[member]] {number}"):
                members.append(self._member(_over(shared, table), director.agent))
                if members[-1].name in (member.name for member in members[:-1]):
                    raise UsageError(f"name: '{members[-1].name}' is taken; give each its own")
        roster = "".join(f"- {member.name}: {member.description}\n" for member in members)
        roster = f"The members are:\n{_literal(roster)}\n" if roster else ""
        prompt = prompts.DIRECTOR_BRIEF + roster + director.prompt
        director = director._replace(role=Role.DIRECTOR, prompt=prompt)
        common: dict[str, Any] = {**checkout, "team_files": tuple(self.files)}
        return TeamFile(
            place=self.place,
            exists=exists,
            name=name,
            director=director,
            members=[member._replace(**common) for member in members],
            defaults=defaults._replace(**common, in_team_file=False),
            extra_permissions=tuple(self.extra_permissions),
            digest=digest,
        )

    def _checkout(self, table: dict[str, Any]) -> dict[str, Any]:
        _check_keys(table, WORKTREE_KEYS)
        with _about("copy"):
            copy = tuple(map(limits.name, table.get("copy", ())))
            if any(".." in pattern.split("/") or pattern.startswith("~") for pattern in copy):
                raise UsageError("only files in the project can be copied")
        if "\0" in (setup := table.get("setup", "").strip()):
            raise UsageError("setup: it has a NUL character")
        if setup:
            self.extra_permissions.append(f"each new checkout runs, with the network: {setup}")
        return {"copy": copy, "setup": setup or None}

    def _member(self, table: dict[str, Any], default_agent: str) -> MemberSpec:
        _check_keys(table, MEMBER_KEYS)
        if "name" not in table:
            raise UsageError('it has no name; add name = "..."')
        with _about("name"):
            name = limits.name(table["name"])
        with _about("description"):
            description = limits.description(table.get("description", name))
        spec = self._spec(table, name, default_agent, f"Your part: {_literal(description)}\n{WAIT}")
        with _about("allow"):
            allow = tuple(map(limits.name, table.get("allow", ())))
        self.extra_permissions += [f"{name} may run: {pattern}" for pattern in allow]
        if network := table.get("network", False):
            self.extra_permissions.append(f"{name} may use the network")
        spec = spec._replace(
            description=description,
            allow=allow,
            worktree=table.get("worktree", False),
            network=network,
        )
        spec = self._elsewhere(spec, table) if "host" in table else self._here(spec, table)
        self.extra_permissions += [f"{name} may edit: {folder}" for folder in spec.dirs]
        return spec

    def _here(self, spec: MemberSpec, table: dict[str, Any]) -> MemberSpec:
        with _about("cwd"):
            cwd = specs.folder_at(table.get("cwd", "."), self.project)
        with _about("dirs"):
            dirs = tuple(specs.folder_at(path, self.project) for path in table.get("dirs", ()))
        if spec.worktree and not repository_root(cwd):
            raise UsageError(f"worktree: {cwd} is in no git repository; run git init and commit")
        if not specs.is_in_project(cwd, self.project):
            self.extra_permissions.append(f"{spec.name} may edit: {cwd}")
        return spec._replace(cwd=cwd, dirs=dirs)

    def _elsewhere(self, spec: MemberSpec, table: dict[str, Any]) -> MemberSpec:
        with _about("host"):
            host, cwd = ssh.destination(table["host"]), table.get("cwd", "")
        self.extra_permissions.append(
            f"{spec.name} runs on {host}, which this approves, in {cwd or 'cafleet-work'}"
        )
        return spec._replace(host=host, cwd=cwd, dirs=(*table.get("dirs", ()),))

    def _spec(
        self, table: dict[str, Any], name: str, default_agent: str, prompt: str
    ) -> MemberSpec:
        chosen = table.get("coding_agent", "").lower() or default_agent or installed_agent()
        with _about("coding_agent"):
            if chosen not in agents.AGENTS:
                raise UsageError(f"unknown agent '{chosen}'; {_one_of(chosen, agents.AGENTS)}")
        model, effort = table.get("model"), table.get("effort")
        with _about("model or effort"):
            agents.named(chosen).check_options(
                model and limits.name(model), effort and limits.name(effort)
            )
        if "prompt_file" in table:
            if "prompt" in table:
                raise UsageError("it has both prompt and prompt_file; keep one")
            with _about(f"prompt_file '{table['prompt_file']}'"):
                path = os.path.join(self.folder, os.path.expanduser(table["prompt_file"]))
                prompt = _text(path, limits.BODY_BYTES)
            self.files.append(os.path.realpath(path))
            if not any(specs.is_in_project(path, start) for start in (self.project, self.folder)):
                self.extra_permissions.append(
                    f"{name} is given the text of: {os.path.realpath(path)}"
                )
        with _about("prompt"):
            prompt = table.get("prompt", prompt).strip() or WAIT
            prompts.substitute(prompt, dict.fromkeys(prompts.Ids._fields))
        return MemberSpec(
            name=name,
            description=name,
            agent=chosen,
            prompt=prompt,
            cwd=self.project,
            model=model,
            effort=effort,
            in_team_file=True,
        )


def _over(defaults: dict[str, Any], table: dict[str, Any]) -> dict[str, Any]:
    """A member's table with the defaults under it, less those that its own keys make senseless."""
    dropped = {"prompt", "prompt_file"} if table.keys() & {"prompt", "prompt_file"} else set()
    own, default = table.get("coding_agent"), defaults.get("coding_agent")
    if own and default and str(own).lower() != default.lower():
        dropped |= {"model", "effort"}
    return {key: value for key, value in defaults.items() if key not in dropped} | table


def _literal(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
