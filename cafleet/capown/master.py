"""Starting a master: its address, its certificate, and the commands that join it."""

import datetime
import os
import shlex
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

import trio

from cafleet.capown import addresses, config, masking
from cafleet.capown.api import Api
from cafleet.capown.backend import Backend
from cafleet.capown.exchange import Exchange
from cafleet.capown.protocol import CapownError, home
from cafleet.capown.registry import JOIN_SECONDS, Registry
from cafleet.errors import CafleetError
from cafleet.system import serving
from cafleet.system.files import Folder
from cafleet.system.network import is_loopback

DEFAULT_USER = "owner"
# A person may leave `capown read | less` open for a while.
STALLED_CLIENT_SECONDS = 600


class Endpoint(NamedTuple):
    """Where a master can be reached, and the fingerprint to expect there."""

    url: str
    pin: str | None


@asynccontextmanager
async def running(
    backend: Backend,
    host: str,
    port: int,
    url: str | None = None,
    cert: str | None = None,
    key: str | None = None,
) -> AsyncIterator[Endpoint]:
    """Serve for the length of a block. Off loopback, that is always over TLS."""
    if not (backend.shared or Folder(home("master")).lock("master.lock").take()):
        raise CapownError("execution_failed", "a master is already running for this user")
    if not (cert or is_loopback(host)):
        cert = _own_certificate()
    tls, pin = _load(cert, key) if cert else (None, None)
    listeners, port = await serving.listen(host, port)
    name = socket.gethostname() if host in ("0.0.0.0", "::") else host
    endpoint = Endpoint(url or serving.origin("https" if tls else "http", name, port), pin)
    addresses.Address.parse(endpoint.url, ())
    await backend.put("masters", endpoint.url if backend.shared else "only", endpoint._asdict())
    masking.install()
    exchange = Exchange(backend)
    app = Api(Registry(backend), exchange).app()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(exchange.run)
        nursery.start_soon(serving.serve, app, listeners, STALLED_CLIENT_SECONDS, tls)
        yield endpoint
        nursery.cancel_scope.cancel()


async def join_command(backend: Backend, kind: str, user: str, seconds: int = JOIN_SECONDS) -> str:
    """It names every master that has run on this backend."""
    if not (masters := (await backend.all("masters")).values()):
        raise CapownError("execution_failed", "no master has run here; start 'capown master'")
    words = ["capown", "worker" if kind == "worker" else "login"]
    for option, key in (("--master", "url"), ("--pin", "pin")):
        for value in sorted({master[key] for master in masters if master[key]}):
            words += [option, value]
    words += ["--join", await Registry(backend).invite(kind, user, seconds)]
    return shlex.join([*words, "--workspace", "."] if kind == "worker" else words)


async def configure_client(
    backend: Backend, endpoint: Endpoint, file: str, *, replace: bool
) -> bool:
    """Point a client config at this master. Without `replace`, not one that has another's token."""
    registry, pins = Registry(backend), list(filter(None, [endpoint.pin]))
    try:
        settings = config.load(file)
        await registry.holder(settings.token, "client")
    except CapownError:
        if os.path.exists(file) and not replace:
            return False
        settings = config.Config([], await registry.issue("client", DEFAULT_USER), [])
    if endpoint.url not in settings.masters or not {*pins} <= {*settings.pins}:
        others = settings if backend.shared else config.Config([], "", [])
        urls = [endpoint.url, *(url for url in others.masters if url != endpoint.url)]
        config.save(file, settings._replace(masters=urls, pins=sorted({*pins, *others.pins})))
    return True


def _load(cert: str, key: str | None) -> tuple[ssl.SSLContext, str | None]:
    """A certificate that no authority vouches for gets a pin."""
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import Encoding

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert, key)
        with open(cert, "rb") as file:
            leaf = x509.load_pem_x509_certificate(file.read())
    except (OSError, ValueError) as error:
        raise CafleetError(f"cannot use the certificate {cert} and its key: {error}") from error
    pin = addresses.fingerprint(leaf.public_bytes(Encoding.DER))
    return context, pin if leaf.issuer == leaf.subject else None


def _own_certificate() -> str:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives import serialization as pem
    from cryptography.hazmat.primitives.asymmetric import ec

    folder = Folder(home("master"))
    if "tls.pem" in folder.names():
        return folder.file("tls.pem")
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "capown master")])
    validity = now, now + datetime.timedelta(days=7300)
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), *validity
    )
    data = builder.sign(key, hashes.SHA256()).public_bytes(pem.Encoding.PEM)
    data += key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    return folder.write("tls.pem", data.decode(), durable=True)
