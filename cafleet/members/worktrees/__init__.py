"""Members' checkouts. Each is a repository of its own that borrows the project's objects.

records.py     finding them, and running git in one, always in the sandbox
making.py      a new one: the clone, its submodules and copied files
setup.py       running `setup` in it
restoring.py   bringing it back for a restart
fetching.py    bringing its commits into the project
reading.py     its status and its diff
stakes.py      what removing it would lose
removing.py    removing it
converting.py  turning a `git worktree` of release 0.1.0 into one
"""
