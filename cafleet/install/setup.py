"""`cafleet setup`: the database half, then the assets half."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from cafleet import __version__, agents, settings
from cafleet.agents.base import Agent
from cafleet.errors import CafleetError
from cafleet.store import format, installs
from cafleet.store.connection import Database
from cafleet.store.format import Fitness

SKILLS = ("cafleet", "cafleet-design-doc")
RETIRED_SKILL = "cafleet-research"


def setup(
    agent_names: Collection[str], say: Callable[[str], None], take_over: Callable[[Database], None]
) -> None:
    """Do both halves, however the first fares. `take_over` sees to what another release left."""
    failed = []
    try:
        say(_database_half())
        with closing(format.connect(settings.database_path())) as db:
            take_over(db)
    except (CafleetError, OSError) as error:
        say(f"db half failed: {error}")
        failed.append("db")
    try:
        _assets_half([a for a in agents.AGENTS.values() if a.name in agent_names], say)
    except (CafleetError, OSError) as error:
        say(f"assets half failed: {error}")
        failed.append("assets")
    if failed:
        raise CafleetError(f"{' and '.join(failed)} half failed")


def _check_writable(path: str) -> format.Format:
    found, db = format.examine(path, every_page=True)
    if db:
        db.close()
    if found.state is Fitness.AHEAD:
        raise CafleetError(
            f"DB schema is at version {found.versions[0]} which is unknown to this version of"
            " cafleet. Refusing to downgrade automatically."
        )
    if found.state is Fitness.INCOMPATIBLE:
        raise CafleetError(found.refusal(path))
    return found


def _database_half() -> str:
    path = settings.database_path()
    _check_writable(path)
    before = format.migrate(path)
    if before.state is Fitness.EMPTY:
        return f"Created {path} and applied migrations to head ({format.HEAD})."
    if before.version != format.HEAD:
        return f"Upgraded from {before.version} to {format.HEAD}."
    return f"Already at head ({format.HEAD}); nothing to do."


def _assets_half(chosen: list[Agent], say: Callable[[str], None]) -> None:
    path = settings.database_path()
    if _check_writable(path).state is not Fitness.HEAD:
        raise CafleetError("the database schema is missing or outdated; run 'cafleet setup' first")
    presets = Path(settings.bundled("presets"))
    with closing(format.connect(path)) as db:
        for agent in chosen:
            identity, skills = (
                agent.config_folder(),
                install_skills(agent, "skills", SKILLS, [RETIRED_SKILL]),
            )
            say(f"{agent.name}: installed {', '.join(SKILLS)} (v{__version__}) -> {skills}")
            if agent.preset and (target := agent.preset_path()):
                try:
                    replace(presets / agent.preset[0], Path(target))
                except OSError as error:
                    raise CafleetError(
                        f"failed to install preset into {target}: {error}"
                    ) from error
                say(f"{agent.name}: installed preset (v{__version__}) -> {target}")
            installs.record(db, agent.name, identity, __version__)


def install_skills(
    agent: Agent, shelf: str, names: Collection[str], retired: Collection[str] = ()
) -> Path:
    """Install bundled skills for an agent, remove retired ones, and return the folder."""
    skills = Path(agent.skills_folder())
    try:
        with _alone_in(skills):
            for name in names:
                replace(Path(settings.bundled("presets"), shelf, name), skills / name)
            for name in retired:
                _remove(skills / name)
    except OSError as error:
        raise CafleetError(f"failed to install skills into {skills}: {error}") from error
    return skills


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Lock a folder. Two setups at once would take each other's scratch files for leftovers."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS cannot lock a folder
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def replace(source: Path, target: Path) -> None:
    """Make target a copy of source, one whole file at a time, so that it is never missing."""
    target.parent.mkdir(parents=True, exist_ok=True)
    is_folder = target.is_dir() and not target.is_symlink()
    if source.is_dir() and is_folder:
        for entry in source.iterdir():
            replace(entry, target / entry.name)
        for entry in target.iterdir():
            if not (source / entry.name).exists():
                _remove(entry)
        return
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".cafleet-") as scratch:
        copy = Path(scratch, "copy")
        (shutil.copytree if source.is_dir() else shutil.copyfile)(source, copy)
        if is_folder or source.is_dir():
            _remove(target)
        copy.replace(target)


def _remove(path: Path) -> None:
    """Remove a file or a folder. A link goes as an entry; what it points to stays."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
