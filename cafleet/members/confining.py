"""Putting a member's boundary in place for a launch, and clearing up after it."""

import os
from typing import NamedTuple

from cafleet import agents, settings
from cafleet.agents.base import SETTINGS_FILES, SETTINGS_FOLDERS, Confinement
from cafleet.members import boundaries, exposure
from cafleet.members.scratch import Scratch
from cafleet.roles import UNASKED_VERBS, Role
from cafleet.store.connection import Database
from cafleet.store.private import callers
from cafleet.store.private.member import MemberSpec, folder_of
from cafleet.store.private.project import Worktree


class Launched(NamedTuple):
    """Which member a launch is for."""

    db: Database
    fleet_id: int
    member_id: int

    @property
    def key(self) -> str:
        """Its name among the members of all databases."""
        return callers.member_key(self.db.real_path, self.member_id)

    @property
    def scratch(self) -> Scratch:
        """Its temporary folder and caches."""
        return Scratch(self.db.real_path, self.fleet_id, self.member_id)


def confine(who: Launched, spec: MemberSpec, tree: Worktree | None) -> Confinement:
    """Work out a member's boundary, and note that it can now write its folders."""
    agent, roots = agents.named(spec.agent), boundaries.roots(spec, tree)
    names = (*SETTINGS_FOLDERS, *SETTINGS_FILES, ".git", *agent.placeholders)
    if tree and spec.cwd != tree.project:  # its agent starts below the top of the checkout
        below = os.path.relpath(spec.cwd, tree.project)
        exposure.hold(tree.path, who.key, [os.path.join(below, name) for name in names])
    for root in roots:
        exposure.hold(root, who.key, names, stands=agent.needs_standing_placeholders)
    who.scratch.make()
    return Confinement(
        boundary=boundaries.describe(spec, tree, who.scratch, who.db.real_path),
        is_sandboxed=not agent.sandbox_fault(),
        mails_inside=mails_inside(spec.agent, spec.role),
        roots=tuple(roots),
        variables=who.scratch.variables(spec),
        folder=folder_of(who.db.real_path, who.member_id).boundary,
    )


def mails_inside(agent: str, role: Role) -> bool:
    """Whether a member's cafleet commands can run in its sandbox. A monitor's touch panes."""
    database = os.path.realpath(settings.database_path())
    has_sandbox = not agents.named(agent).sandbox_fault()
    return role is Role.MEMBER and has_sandbox and bool(boundaries.mail_folder(database))


def outside(spec: MemberSpec, confinement: Confinement | None) -> tuple[str, ...]:
    """The commands that run with no sandbox. cafleet's own do only if they would fail in one."""
    verbs = () if confinement and confinement.mails_inside else UNASKED_VERBS[spec.role]
    allow = spec.allow if agents.named(spec.agent).takes_allow else ()
    return (*(f"cafleet {verb} *" for verb in verbs), *allow)
