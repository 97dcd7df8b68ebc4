"""A real sshd with keys of its own, and an `ssh` on the world's PATH that knows only it."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.support.world import REPOSITORY, until

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin:{REPOSITORY}/.tools/bin")
SSHD = SSHD and os.path.realpath(SSHD)
# As root it wants an account and a folder that only its package makes. These stay its own.
PRIVATE_ACCOUNT = """
    (cat /etc/passwd; echo sshd:x:65533:65533::/run/sshd:/bin/false) > "$1.$$"
    mount --bind "$1.$$" /etc/passwd && mount -t tmpfs -o mode=755 none /run && mkdir /run/sshd
    shift; exec "$@"
"""


class Sshd:
    def __init__(self, world, name, address, port=22, prefix=(), env=None):
        folder = world.root / "ssh"
        self.client_config = folder / "config"
        if not folder.exists():
            folder.mkdir()
            for key in ("host", "user"):
                subprocess.run(
                    ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True
                )
            (folder / "known").write_text("* " + (folder / "host.pub").read_text())
            # ssh finds its config by the password database, not by HOME.
            script = f'#!/bin/sh\nexec {shutil.which("ssh")} -F {self.client_config} "$@"\n'
            (world.bin / "ssh").write_text(script)
            (world.bin / "ssh").chmod(0o755)
        with open(self.client_config, "a") as config:
            config.write(
                f"Host {name}\nHostName {address}\nPort {port}\nIdentityFile {folder}/user\n"
                f"IdentitiesOnly yes\nUserKnownHostsFile {folder}/known\nHostKeyAlias test\n"
            )
        variables = " ".join(f'"{k}={v}"' for k, v in (env or world.env).items())
        (folder / f"{name}.conf").write_text(
            f"ListenAddress {address}:{port}\nHostKey {folder}/host\nPidFile {folder}/{name}.pid\n"
            f"AuthorizedKeysFile {folder}/user.pub\nStrictModes no\nPasswordAuthentication no\n"
            f"Subsystem sftp internal-sftp\nSetEnv {variables}\n"
        )
        options = ["-D", "-f", folder / f"{name}.conf", "-E", folder / f"{name}.log"]
        # Newer releases run each session in a program of its own, which may not be installed.
        for helper in Path(SSHD).parents[1].glob("lib/openssh/*"):
            if helper.name in ("sshd-session", "sshd-auth"):
                options += ["-o", f"{helper.name.replace('-', '')}path={helper}"]
        private = ["unshare", "--mount", "sh", "-c", PRIVATE_ACCOUNT, "sh", folder / "passwd"]
        self.process = world.popen(
            [*prefix, *(private if os.geteuid() == 0 else ()), SSHD, *options]
        )
        until((folder / f"{name}.pid").exists)
