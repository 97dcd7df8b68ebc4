"""The commands: each parses, calls one operation, and prints."""
