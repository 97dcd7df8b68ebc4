"""cafleet's own sandbox: bubblewrap on Linux, and sandbox-exec on macOS."""

import json
import os
import shlex
import struct
import subprocess
import sys
from collections.abc import Iterable
from functools import cache
from shutil import which
from tempfile import TemporaryDirectory
from typing import NamedTuple

# A member may be able to write a folder on PATH, so the system's own come first.
SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin"
PROBE_SECONDS = 10
INSTALL = "install bubblewrap and socat, for example with: sudo apt-get install bubblewrap socat"
PERMIT = (
    "allow user namespaces: on Ubuntu with 'sudo sysctl"
    " kernel.apparmor_restrict_unprivileged_userns=0', and in a container through its security"
    " options"
)
ISOLATION = ("--unshare-all", "--cap-drop", "ALL")


class Boundary(NamedTuple):
    """What a command may touch. It reads whatever is not hidden."""

    writable: tuple[str, ...] = ()
    # These lie inside writable folders, and need not exist. A folder's name ends in a slash.
    read_only: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    network: bool = False


class Unusable(NamedTuple):
    """Why a sandbox does not work here."""

    cause: str
    remedy: str


def program(name: str) -> str | None:
    """Where a program that a sandbox needs is installed."""
    return which(name, path=os.pathsep.join([SYSTEM_PATH, os.environ.get("PATH", "")]))


def argv(boundary: Boundary, *command: str) -> list[str]:
    """A command line that runs a command inside a boundary."""
    return ["/bin/sh", "-c", script(boundary), "sandbox", *command]


def script(boundary: Boundary) -> str:
    """Shell code that runs its arguments inside a boundary."""
    if sys.platform == "darwin":
        return f'exec /usr/bin/sandbox-exec -p {shlex.quote(seatbelt_profile(boundary))} "$@"\n'
    return _bubblewrap_script(boundary)


@cache
def probe() -> Unusable | None:
    """Try the sandbox. It counts only if one write works and two that it must stop fail."""
    if sys.platform != "darwin" and not program("bwrap"):
        return Unusable(cause="bubblewrap is not installed", remedy=INSTALL)
    remedy = "report this to cafleet's developers" if sys.platform == "darwin" else PERMIT
    with TemporaryDirectory() as folder:
        os.mkdir(inside := os.path.join(os.path.realpath(folder), "inside"))
        os.mkdir(guarded := os.path.join(inside, "guarded/"))
        boundary = Boundary(writable=(inside,), read_only=(guarded,))
        trial = "echo >ran; (echo >guarded/file); (echo >../file); true"
        try:
            done = subprocess.run(
                argv(boundary, "/bin/sh", "-c", trial),
                cwd=inside,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=PROBE_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return Unusable(cause="the sandbox does not start", remedy=remedy)
        if [name for _, _, names in os.walk(folder) for name in names] == ["ran"]:
            return None
    said = os.fsdecode(done.stderr).strip() if done.returncode else "it let a write through"
    return Unusable(cause=f"the sandbox does not work here ({said})", remedy=remedy)


def _bubblewrap_script(boundary: Boundary) -> str:
    """What exists is looked up at each run. Later mounts cover earlier ones."""
    fixed = [program("bwrap") or "bwrap", *ISOLATION, "--die-with-parent", "--new-session"]
    fixed += ["--share-net"] if boundary.network else []
    fixed += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    for folder in sorted(boundary.writable):
        fixed += ["--bind-try", folder, folder]
    socket_filter = "".join(f"\\{byte:03o}" for byte in _no_unix_sockets())
    return f"""\
set -- -- "$@"
for p in {shlex.join(boundary.hidden)}; do
    if [ -d "$p" ]; then set -- --tmpfs "$p" --remount-ro "$p" "$@"
    elif [ -e "$p" ]; then set -- --ro-bind /dev/null "$p" "$@"; fi
done
for entry in {shlex.join(boundary.read_only)}; do
    p=${{entry%/}}
    if [ -e "$p" ]; then set -- --ro-bind-try "$p" "$p" "$@"
    elif [ -L "$p" ] || [ ! -d "${{p%/*}}" ]; then :
    elif [ "$p" = "$entry" ]; then set -- --ro-bind /dev/null "$p" "$@"
    else set -- --tmpfs "$p" --remount-ro "$p" "$@"; fi
done
exec 8<&0
printf '{socket_filter}' | {shlex.join(fixed)} --seccomp 9 "$@" 9<&0 <&8 8<&-
"""


class _Architecture(NamedTuple):
    """The kernel's number for a processor, and that of its `socket` call."""

    audit: int
    socket: int


ARCHITECTURES = {
    "x86_64": _Architecture(audit=0xC000003E, socket=41),
    "aarch64": _Architecture(audit=0xC00000B7, socket=198),
}


def _no_unix_sockets() -> bytes:
    """A seccomp program. No mount stops a connection to tmux, Docker or an ssh agent.

    On any other processor it refuses every call, so the probe fails.
    """
    load, if_equal, if_at_least, give = 0x20, 0x15, 0x35, 0x06
    allow, refuse = 0x7FFF0000, 0x00050001  # the second is EPERM
    io_uring_setup, x32_calls, af_unix = 425, 0x40000000, 1
    ours = ARCHITECTURES.get(os.uname().machine, _Architecture(audit=0, socket=0))
    # Each row has an operation, how many rows to skip if it holds and if not, and an operand.
    rows = [
        (load, 0, 0, 4),  # the architecture
        (if_equal, 0, 7, ours.audit),
        (load, 0, 0, 0),  # the call
        (if_at_least, 5, 0, x32_calls),
        (if_equal, 4, 0, io_uring_setup),  # which can open sockets too
        (if_equal, 0, 2, ours.socket),
        (load, 0, 0, 16),  # its first argument
        (if_equal, 1, 0, af_unix),
        (give, 0, 0, allow),
        (give, 0, 0, refuse),
    ]
    return b"".join(struct.pack("=HBBI", *row) for row in rows)


def seatbelt_profile(boundary: Boundary) -> str:
    """The macOS profile. The last rule that matches wins, and no rule names a path unquoted."""

    def each(rule: str, kind: str, values: Iterable[str]) -> list[str]:
        quoted = (json.dumps(value, ensure_ascii=False) for value in values)
        return [f"({rule} ({kind} {value}))" for value in quoted]

    guarded = [path.rstrip("/") for path in boundary.read_only]
    # Renaming a folder would take what it holds out from under its rule.
    parents = sorted({os.path.dirname(path) for path in (*guarded, *boundary.hidden)})
    services = ["system.opendirectoryd.libinfo", "system.opendirectoryd.membership"]
    services += ["bsd.dirhelper", "cfprefsd.daemon", "cfprefsd.agent"]
    rules = [
        "(version 1)",
        "(deny default)",
        "(allow process-exec process-fork file-read* sysctl-read user-preference-read)",
        "(allow signal process-info* (target same-sandbox))",
        "(allow ipc-posix-sem ipc-posix-shm pseudo-tty)",
        *each("allow file-write-data file-ioctl", "literal", ["/dev/null", "/dev/ptmx"]),
        *each("allow file-write-data", "subpath", ["/dev/fd"]),
        *each("allow file-write*", "subpath", boundary.writable),
        *each("deny file-write*", "subpath", guarded),
        *each("deny file-read* file-write*", "subpath", boundary.hidden),
        *each("deny file-write-unlink", "literal", parents),
    ]
    if boundary.network:
        services += ["trustd.agent", "networkd", "SystemConfiguration.DNSConfiguration"]
        services += ["SystemConfiguration.configd"]
        rules += [
            "(allow system-socket (socket-domain AF_SYSTEM))",
            *each("allow network-outbound", "remote ip", ["*:*"]),
            *each("allow network-bind network-inbound", "local ip", ["*:*"]),
            *each("allow network-outbound", "literal", ["/private/var/run/mDNSResponder"]),
        ]
    rules += each("allow mach-lookup", "global-name", (f"com.apple.{name}" for name in services))
    return "\n".join(rules)
