"""`./dev docs`: write the pages that come from the code."""

from pathlib import Path

import asyncclick as click

from cafleet.capown.cli.main import capown
from cafleet.cli.main import cafleet
from cafleet.operations.diagrams import TABLES, mermaid

DOCS = Path(__file__).parents[1] / "docs"
NOTICE = "`./dev docs` writes this page from the code."
PROGRAMS = {"cafleet": cafleet, "capown": capown}


def walk(command, name, parent=None):
    """The context of each command, groups before their verbs."""
    context = click.Context(command, parent, name, terminal_width=96, max_content_width=96)
    yield context
    if isinstance(command, click.Group):
        for verb in command.list_commands(context):
            if not (child := command.get_command(context, verb)).hidden:
                yield from walk(child, verb if verb.islower() else "", context)


def cli_page():
    parts = ["# CLI reference", f"{NOTICE} Exit codes: 0 success, 1 failure, 2 wrong usage."]
    for name, program in PROGRAMS.items():
        for context in walk(program, name):
            title = " ".join(word for word in context.command_path.split() if word.islower())
            title += "" if context.info_name else f" {context.command.name}"
            level = "#" * min(3, 2 + title.count(" "))
            parts.append(f"{level} {title}\n\n```text\n{context.get_help()}\n```")
    return parts


def machines_page():
    parts = [
        "# The machines",
        f"{NOTICE} A thick border marks a state that defers termination."
        " An edge from `any` leaves every state.",
    ]
    for table in TABLES.values():
        rows = "\n".join(f"| `{state}` | {state.value.does} |" for state in table.states)
        parts += [f"## {table.name}", table.about, f"```mermaid\n{mermaid(table)}\n```"]
        parts.append(f"| State | Does |\n|---|---|\n{rows}")
    return parts


def pages():
    made = {"cli.md": cli_page(), "machines.md": machines_page()}
    return {DOCS / name: "\n\n".join(parts) + "\n" for name, parts in made.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
