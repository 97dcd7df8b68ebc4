"""What the person has to approve besides a team file, before an agent starts."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from cafleet import agents
from cafleet.errors import CafleetError
from cafleet.members import confining, exposure, survey
from cafleet.roles import Role
from cafleet.store.private import exposure as records
from cafleet.store.private.member import MemberSpec


class Pending(NamedTuple):
    """Things that are not approved as they now stand."""

    settings: dict[str, str]  # those that a member may have written, with their checksums
    openings: list[str]  # of the user's own settings, in words

    @property
    def lines(self) -> list[str]:
        """Each thing, as the person is shown it."""
        changed = (f"{path} has changed, and a member could have done it" for path in self.settings)
        return [*changed, *self.openings]


def _pending(
    folders: Iterable[str], members: Iterable[tuple[str, str]], role: Role = Role.MEMBER
) -> Pending:
    """For agents that start in these folders, and for members by agent and folder."""
    approved = records.openings_file().read()
    openings = {
        line
        for name, cwd in set(members)
        for line in agents.named(name).openings(
            cwd, mails_inside=confining.mails_inside(name, role)
        )
    }
    changed = (exposure.changed_settings(folder) for folder in sorted(set(folders)))
    return Pending(
        settings={path: digest for found in changed for path, digest in found.items()},
        openings=sorted(openings - set(approved.lines if approved else ())),
    )


def for_team(specs: Iterable[MemberSpec], team_file: str) -> Pending:
    """What stands in the way of a team. A Director's members get its agent by default."""
    local = [spec for spec in specs if not spec.host]
    folders = [os.path.dirname(team_file), *(spec.cwd for spec in local)]
    return _pending(folders, ((spec.agent, spec.cwd) for spec in local))


def near(folder: str) -> Pending:
    """What stands in the way of any member or monitor, anywhere in a folder or in a checkout."""
    settings = (p for known in exposure.roots_near(folder) for p in survey.of(known.root).settings)
    return _pending(
        map(os.path.dirname, settings), ((name, folder) for name in agents.AGENTS), Role.MONITOR
    )


def check(spec: MemberSpec, cwd: str) -> None:
    """Fail unless an agent may start in `cwd`, which is its spec's or that place in a checkout."""
    members = [] if spec.role is Role.DIRECTOR else [(spec.agent, spec.cwd)]
    if lines := _pending([cwd], members, spec.role).lines:
        raise CafleetError(
            "\n  ".join([f"{spec.name} was not started, because these need approval:", *lines])
            + "\nLook them over, and then run: cafleet approve"
        )


def approve(pending: Pending) -> None:
    """Record the person's approval."""
    if pending.settings:
        exposure.approve(pending.settings)
    if pending.openings:
        before = records.openings_file().read()
        lines = (*(before.lines if before else ()), *pending.openings)
        records.openings_file().write(records.ApprovedOpenings(lines=lines))
