"""The client's config file."""

import json
import os
import tomllib
from typing import NamedTuple

from cafleet.capown.protocol import CapownError, field, home

SOFT_TIMEOUT = 30


class Config(NamedTuple):
    """What a client needs to reach its masters."""

    masters: list[str]
    token: str
    pins: list[str]
    soft_timeout: int = SOFT_TIMEOUT


def path(given: str | None) -> str:
    """Where the config is."""
    return given or os.environ.get("CAPOWN_CLIENT_CONFIG") or home("client/config.toml")


def load(file: str) -> Config:
    """Read a config, or say what is wrong with it."""
    try:
        with open(file, encoding="utf-8-sig") as stream:
            document = tomllib.loads(stream.read(1 << 20))
        urls = document.get("master_url")
        masters = list(map(str, urls)) if isinstance(urls, list) and urls else None
        token = field(document, "client_token", str).strip()
        if not (token.isascii() and token.isprintable()):
            raise ValueError("client_token holds characters that no token has")
        return Config(
            masters or [field(document, "master_url", str)],
            token,
            list(map(str, field(document, "pins", list, []))),
            field(document.get("client", {}), "soft_timeout", int, SOFT_TIMEOUT),
        )
    except FileNotFoundError:
        remedy = "run 'capown local --workspace DIR', or the login command that a master prints"
        raise CapownError("auth_denied", f"there is no config at {file}; {remedy}") from None
    except (ValueError, RecursionError, CapownError) as error:
        raise CapownError("schema_invalid", f"{file}: {error}") from error


def save(file: str, config: Config) -> None:
    """Write a config. One with another token is kept beside it: that cannot be shown again."""
    from contextlib import suppress

    from cafleet.system.files import Folder

    folder, name = os.path.split(os.path.abspath(file))
    with suppress(FileNotFoundError), open(file, encoding="utf-8", errors="surrogateescape") as old:
        if config.token not in (text := old.read()):
            Folder(folder).write(f"{name}.replaced-{os.urandom(2).hex()}", text, durable=True)
    urls = config.masters if len(config.masters) > 1 else config.masters[0]
    values = {"master_url": urls, "client_token": config.token, "pins": config.pins}
    text = "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items())
    text += f"\n[client]\nsoft_timeout = {config.soft_timeout}\n"
    Folder(folder).write(name, text, durable=True)
