"""The verbs that run masters and workers, and enrol with them."""

import re
import socket
from collections.abc import Awaitable, Callable
from functools import partial, wraps
from typing import Any

import asyncclick as click

from cafleet import agents
from cafleet.capown import backend as backends
from cafleet.capown import config
from cafleet.capown import master as masters
from cafleet.capown.backend import Backend
from cafleet.capown.cli.common import COUNT, config_path, print_json
from cafleet.capown.client import Client
from cafleet.capown.protocol import PORT, CapownError, home
from cafleet.capown.registry import JOIN_SECONDS, Registry, check_name
from cafleet.capown.worker import Worker, load_enrolment, save_enrolment
from cafleet.install.setup import install_skills
from cafleet.store.private.capown import Enrolment
from cafleet.system import event_loop, log
from cafleet.system.console import say, warn
from cafleet.system.files import Folder

UNCONFINED = "Commands run in a real shell, with all of this user's rights; --confined limits them."

port_option = click.option("--port", type=click.IntRange(0, 65535), default=PORT, show_default=True)
pin_option = click.option(
    "--pin", "pins", multiple=True, help="A master's certificate, by SHA-256."
)
confined_option = click.option(
    "--confined/--unconfined",
    default=None,
    help="Run commands in bubblewrap: the workspace only, no network.",
)


def on_backend(verb: Callable[..., Awaitable[None]]) -> Callable[..., None]:
    """Give a verb the `--backend` option, and run it in an event loop with that backend open."""

    @click.option(
        "--backend",
        "url_of_backend",
        envvar="CAPOWN_BACKEND",
        metavar="URL",
        help="redis://... for several masters. [default: SQLite]",
    )
    @wraps(verb)
    def in_event_loop(url_of_backend: str | None, **options: Any) -> None:
        async def run() -> None:
            async with backends.opened(url_of_backend) as backend:
                await verb(backend, **options)

        event_loop.run(run, service=True)

    return in_event_loop


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Beyond loopback it uses TLS.")
@port_option
@click.option("--url", help="How others reach it, if not by its host name and port.")
@click.option("--cert", metavar="PEM", help="Your own certificate, in place of a generated one.")
@click.option("--key", metavar="PEM", help="Its key.")
@on_backend
async def master(backend: Backend, **where: Any) -> None:
    """[text] Run a master, and print the commands that join it."""
    import trio

    async with masters.running(backend, **where) as endpoint:
        configured = await masters.configure_client(backend, endpoint, config_path(), replace=False)
        joins = [
            await masters.join_command(backend, kind, masters.DEFAULT_USER)
            for kind in ("worker", "client")
        ]
        say(f"ready: {endpoint.url}\nEach of these works once, within an hour.")
        say(f"On a machine that is to do the work:\n  {joins[0]}")
        say(f"On {'another' if configured else 'a'} machine that is to give it:\n  {joins[1]}")
        await trio.sleep_forever()


@click.command()
@click.option("--client", "kind", flag_value="client", help="Invite a client.")
@click.option(
    "--worker", "kind", flag_value="worker", default=True, help="Or a worker, the default."
)
@click.option("--user", default=masters.DEFAULT_USER, show_default=True, help="Whose it will be.")
@click.option("--expires", type=COUNT, default=JOIN_SECONDS, show_default=True, help="In seconds.")
@on_backend
async def invite(backend: Backend, kind: str, user: str, expires: int) -> None:
    """[text] On a master's machine: print a one-use command that joins it."""
    if not re.fullmatch(r"[\w.@-]{1,64}", user):
        raise click.UsageError("a user is named by 1 to 64 letters, digits or . @ _ -")
    say(await masters.join_command(backend, kind, user, expires))


@click.command()
@on_backend
async def tokens(backend: Backend) -> None:
    """[json] On a master's machine: list the tokens, without their secrets."""
    print_json(list((await Registry(backend).tokens()).values()))


@click.command()
@click.argument("token_id")
@on_backend
async def revoke(backend: Backend, token_id: str) -> None:
    """[text] On a master's machine: revoke a token, or a worker by its id."""
    await Registry(backend).revoke(token_id)
    say(f"ok: revoked {token_id}")


def _redeem(urls: tuple[str, ...], pins: tuple[str, ...], invitation: str, route: str) -> Any:
    if not (urls and re.fullmatch(r"\w+", invitation, re.A)):
        raise click.UsageError("paste the whole command that the master printed")
    return Client(config.Config(list(urls), invitation, list(pins))).post(f"/api/enrol/{route}", {})


@click.command()
@click.option("--master", "urls", multiple=True, required=True, metavar="URL")
@pin_option
@click.option("--join", required=True, help="The invitation.")
def login(urls: tuple[str, ...], pins: tuple[str, ...], join: str) -> None:
    """[text] Make this machine a client of a master."""
    token = _redeem(urls, pins, join, "client")["token"]
    config.save(config_path(), config.Config(list(urls), token, list(pins)))
    say(f"ok: wrote {config_path()}")


def _changed(enrolment: Enrolment, **options: Any) -> Enrolment:
    return enrolment._replace(**{k: v for k, v in options.items() if v not in (None, ())})


def _default_name(joining: bool) -> str:
    known = [name for name in Folder(home("workers")).names() if load_enrolment(name).token]
    if joining or not known:
        return re.sub(r"[^a-z0-9]+", "-", socket.gethostname().lower().partition(".")[0])[:48]
    if len(known) > 1:
        raise click.UsageError(f"choose a worker with --name: {', '.join(sorted(known))}")
    return known[0]


@click.command()
@click.option("--master", "masters", multiple=True, metavar="URL", help="Repeat it for several.")
@pin_option
@click.option("--join", help="An invitation, the first time.")
@click.option("--name", help="[default: this machine's]")
@click.option("--workspace", metavar="DIR", help="The folder that file operations stay in.")
@confined_option
@click.option(
    "--max-output",
    "output_bytes",
    type=click.IntRange(1),
    help="Bytes kept of a command. [default: 1 GiB]",
)
def worker(join: str | None, name: str | None, **options: Any) -> None:
    """[text] Run a worker. It remembers its options, so later `capown worker` is enough."""
    known = load_enrolment(check_name(name or _default_name(bool(join))))
    enrolment = _changed(known, **options)
    if join and known.token and not {*known.masters} & {*enrolment.masters}:
        raise click.UsageError(f"{known.worker_name} works for another master; give a new --name")
    if not ((join or enrolment.token) and enrolment.workspace):
        raise click.UsageError("a new worker needs --join and --workspace; see 'capown invite'")
    runner = Worker(enrolment)
    if join:
        granted = _redeem(
            enrolment.masters, enrolment.pins, join, f"worker?name={enrolment.worker_name}"
        )
        runner.enrolment = _changed(
            runner.enrolment, worker_id=granted["worker_id"], token=granted["token"]
        )
        save_enrolment(runner.enrolment)
    event_loop.run(partial(_work, runner), service=True)


async def _work(runner: Worker) -> None:
    log.keep_at(home("capown.log"))

    def connected(url: str) -> None:
        about = runner.enrolment
        say(f"ready: worker {about.worker_name} at {url}, in {about.workspace}")
        if not about.confined:
            warn(UNCONFINED)

    await runner.run(connected, warn)


@click.command()
@click.option("--workspace", metavar="DIR", required=True, help="The worker's folder.")
@click.option("--name", default="local", show_default=True, help="The worker's name.")
@port_option
@confined_option
@on_backend
async def local(backend: Backend, name: str, port: int, **options: Any) -> None:
    """[text] Run a master and one worker on loopback, and point the client at them."""
    runner, registry = (
        Worker(_changed(load_enrolment(check_name(name)), **options)),
        Registry(backend),
    )
    async with masters.running(backend, "127.0.0.1", port) as endpoint:
        try:
            await registry.holder(runner.enrolment.token, "worker")
        except CapownError:
            invitation = await registry.invite("worker", masters.DEFAULT_USER)
            runner.enrolment = _changed(
                runner.enrolment, **await registry.enrol_worker(invitation, name)
            )
        runner.enrolment = runner.enrolment._replace(masters=(endpoint.url,))
        save_enrolment(runner.enrolment)
        await masters.configure_client(backend, endpoint, config_path(), replace=True)
        await _work(runner)


@click.command()
def setup() -> None:
    """[text] Install the capown skill for each coding agent."""
    for agent in agents.AGENTS.values():
        say(f"{agent.name}: installed capown -> {install_skills(agent, '', ['capown'])}")
