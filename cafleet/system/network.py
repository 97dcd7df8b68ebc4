"""Facts about addresses."""


def is_loopback(host: str) -> bool:
    """Whether only this machine can be reached by that name."""
    return host in ("localhost", "::1") or (
        host.startswith("127.") and host.replace(".", "").isdigit()
    )
