"""A team of coding agents in terminal panes that you can leave alone."""

__version__ = "0.2.0"
