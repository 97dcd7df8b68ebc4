"""The operating system: processes, files, locks, git, ssh and the event loop."""
