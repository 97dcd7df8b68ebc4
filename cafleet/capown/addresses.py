"""Where the masters are, and how a client or a worker knows that it has reached one."""

import ssl
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from cafleet.capown.protocol import CapownError
from cafleet.system.network import is_loopback


def fingerprint(certificate: bytes) -> str:
    """A certificate's pin."""
    from hashlib import sha256

    return sha256(certificate).hexdigest()


class Address(NamedTuple):
    """One master's URL, taken apart, with the pins that its certificate may have."""

    url: str
    host: str
    port: int
    prefix: str
    secure: bool
    pins: Sequence[str]

    @classmethod
    def parse(cls, url: str, pins: Sequence[str]) -> "Address":
        try:
            parts = urlsplit(url)
            secure = parts.scheme == "https"
            host, port = parts.hostname or "", parts.port or (443 if secure else 80)
            valid = host.encode("ascii") and (secure or parts.scheme == "http")
        except ValueError:
            valid = False
        if not valid:
            raise CapownError("schema_invalid", f"'{url}' is not a URL such as https://host:9230")
        if not (secure or is_loopback(host)):
            raise CapownError("schema_invalid", f"{url} would expose the token; use https")
        return cls(url, host, port, parts.path.rstrip("/"), secure, pins)

    def tls(self) -> ssl.SSLContext:
        """With pins, `check` takes the place of the certificate authorities."""
        if not self.pins:
            return ssl.create_default_context()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context

    def check(self, certificate: bytes | None) -> None:
        if self.pins and fingerprint(certificate or b"") not in self.pins:
            raise CapownError("auth_denied", f"the certificate of {self.url} is not the pinned one")
