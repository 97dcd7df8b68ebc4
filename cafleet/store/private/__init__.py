"""The private folder: whatever decides what is run, killed or deleted.

Members can write the database, so nothing read from it is ever executed or signalled. They cannot
write here. Every record is defined in this package, as a named tuple and a `RecordFile`:

    callers/                which processes are which member    callers.py
    exposed/, openings.json what members can write, and what    exposure.py
                            the person has approved
    secrets/                the dashboard's token               database.py
    hosts.json              approved machines                   hosts.py
    db/PATH/                for the database at that path       database.py
        members/ID/         for one member                      member.py
        teams/, worktrees/  for projects and checkouts          project.py

capown's records have the same form, in its own folder. `migration.py` converts older folders.
"""
