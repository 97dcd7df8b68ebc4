"""Remembering the agents' settings in folders that members can write.

A sandbox guards the settings that exist, and the names at the top of a folder. It cannot guard a
`.claude/` that is made deeper down, and an agent that starts there would run what that says.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from cafleet.members import placeholders, survey
from cafleet.store.private import exposure as records
from cafleet.store.private.exposure import Exposure
from cafleet.system.files import is_inside, upwards


@contextmanager
def _alone() -> Iterator[None]:
    lock = records.folder().lock("exposed.lock")
    while not lock.take():
        lock.wait_until_free()
    try:
        yield
    finally:
        lock.discard()


def _digests(root: str) -> dict[str, str]:
    found = ((path, survey.digest(path)) for path in survey.of(root).settings)
    return {os.path.relpath(path, root): digest for path, digest in found if digest}


def begin_checkout(root: str, holder: str, reference: str) -> None:
    """Start a checkout's record with the settings of `reference`, which the person vouches for."""
    approved = _digests(reference)
    record = Exposure(root=root, approved=approved, holders=(holder,), is_checkout=True)
    records.file_of(root).write(record)


def hold(root: str, holder: str, names: Collection[str], *, stands: bool = False) -> None:
    """Note that a member is about to be able to write a folder, and leave these names there."""
    with _alone():
        file = records.file_of(root)
        known = file.read() or Exposure(root=root, approved=_digests(root), holders=())
        # An empty folder that was there before is the user's.
        absent = {name for name in names if not os.path.lexists(os.path.join(root, name))}
        updated = known._replace(
            holders=tuple(sorted({*known.holders, holder})),
            placeholders=tuple(sorted({*known.placeholders, *absent})),
            stands=stands or known.stands or bool(set(known.holders) - {holder}),
        )
        if updated != known:
            file.write(updated)
        _ignore_placeholders(updated)
        placeholders.stand(root, _standing(updated))


def _standing(known: Exposure) -> tuple[str, ...]:
    return survey.SETTINGS if known.stands else ()


def _ignore_placeholders(known: Exposure) -> None:
    names = placeholders.unused(known.root, known.placeholders)
    placeholders.ignore(known.root, [name for name in names if not name.startswith(".git/")])


def _held_by(holder: str) -> list[Exposure]:
    found = (file.read_if_whole() for file in records.files())
    return [known for known in found if known and holder in known.holders]


def tidy(holder: str) -> None:
    """Clear away what a member's commands have left."""
    with _alone():
        for known in _held_by(holder):
            placeholders.sweep(known.root, set(known.placeholders) - set(_standing(known)))
            placeholders.stand(known.root, _standing(known))
            _ignore_placeholders(known)


def release(holder: str) -> None:
    """Note that a member has gone. With the last, a folder that is as it was is forgotten."""
    if not _held_by(holder):
        return
    with _alone():
        for known in _held_by(holder):
            if not (others := tuple(one for one in known.holders if one != holder)):
                placeholders.sweep(known.root, known.placeholders, grace=0)
                placeholders.ignore(known.root, ())
            _store(known._replace(holders=others))


def _store(known: Exposure) -> None:
    file = records.file_of(known.root)
    if known.holders or any(_is_suspect(known, *item) for item in _digests(known.root).items()):
        file.write(known if known.holders else known._replace(placeholders=(), stands=False))
    else:
        file.forget()


def _is_suspect(known: Exposure, name: str, digest: str | None) -> bool:
    """What was at the top from the start has been read-only to members, so the person edited it."""
    was_guarded = os.sep not in name and name in known.approved and not known.is_checkout
    return digest is not None and digest != known.approved.get(name) and not was_guarded


def _suspects(folder: str) -> Iterator[tuple[Exposure, str, str]]:
    above = upwards(os.path.realpath(folder))
    for known in filter(None, (records.file_of(root).read() for root in above)):
        for place in (up for up in above if is_inside(up, known.root)):
            for path in (os.path.join(place, name) for name in survey.SETTINGS):
                name, digest = os.path.relpath(path, known.root), survey.digest(path)
                if digest and _is_suspect(known, name, digest):
                    yield known, name, digest


def changed_settings(folder: str) -> dict[str, str]:
    """What a member may have written that an agent in this folder would obey, with checksums."""
    return {os.path.join(known.root, name): digest for known, name, digest in _suspects(folder)}


def roots_near(folder: str) -> list[Exposure]:
    """The records of the folders that hold this one or lie in it, and of all checkouts."""
    found = filter(None, (file.read() for file in records.files()))
    return [
        known
        for known in found
        if known.is_checkout or is_inside(folder, known.root) or is_inside(known.root, folder)
    ]


def approve(digests: dict[str, str]) -> None:
    """Take settings as the person's own, in the form in which they were shown."""
    with _alone():
        for known in filter(None, [file.read() for file in records.files()]):
            inside = {
                os.path.relpath(path, known.root): digest
                for path, digest in digests.items()
                if known.root in upwards(path)
            }
            if inside:
                _store(known._replace(approved=known.approved | inside))


def forget(root: str) -> None:
    """Drop the record of a folder that has been removed."""
    records.file_of(root).forget()
