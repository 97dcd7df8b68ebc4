"""The kinds of argument and option that several commands take."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import asyncclick as click

from cafleet import agents, limits
from cafleet.errors import UsageError

F = TypeVar("F", bound=Callable[..., Any])


class _Checked(click.ParamType):  # type: ignore[type-arg]
    name = "text"

    def __init__(self, check: Callable[[str], str]) -> None:
        self.check = check

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        try:
            return self.check(value)
        except UsageError as error:
            self.fail(str(error), param, ctx)


class _Id(click.IntRange):
    name = "integer"


class _Member(click.ParamType):  # type: ignore[type-arg]
    name = "id or name"

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str | None:
        return "MEMBER" if isinstance(param, click.Option) else None

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        kind: Any = ID if re.fullmatch(r"[+-]?[0-9]+", str(value)) else NAME
        return kind.convert(value, param, ctx)


TEXT = _Checked(limits.utf8)
NAME = _Checked(limits.name)
DESCRIPTION = _Checked(limits.description)
ID = _Id(-(2**63), 2**63 - 1)
MEMBER = _Member()
AGENT = click.Choice(list(agents.AGENTS))

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
ansi_option = click.option("--ansi", is_flag=True, help="Keep colours and other escapes.")
fleet_argument = click.argument("fleet_id", type=ID)
message_argument = click.argument("message_id", type=ID)
member_argument = click.argument("member_id", type=MEMBER)


def lines_option(least: int | None) -> Callable[[F], F]:
    """`--lines`, for a capture."""
    kind = click.IntRange(least, limits.CAPTURE_LINES)
    return click.option("--lines", type=kind, default=20, show_default=True, help="How many.")


def body_options(metavar: str) -> Callable[[F], F]:
    """A body, as an argument or with `--file`."""

    def decorate(command: F) -> F:
        about = f"Read {metavar} from a UTF-8 file, or from stdin with -."
        command = click.option("--file", metavar="PATH", help=about)(command)
        return click.argument("text", metavar=f"[{metavar}]", type=TEXT, required=False)(command)

    return decorate


def check_one_source(text: str | None, file: str | None, metavar: str = "TEXT") -> None:
    """Fail unless a body is given in exactly one of those ways."""
    if (text is None) == (file is None):
        raise click.UsageError(f"give exactly one of {metavar} and --file.")
