"""A real sshd with keys of its own, and an `ssh` on the world's PATH that knows only it."""

import os
import shutil
import subprocess

from tests.support.world import until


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
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        sshd = shutil.which("sshd", path="/usr/sbin:/usr/bin")
        options = ["-D", "-f", folder / f"{name}.conf", "-E", folder / f"{name}.log"]
        self.process = subprocess.Popen([*prefix, sshd, *options], env=world.env)
        world.children.append(self.process)  # it overwrites the environment that would mark it
        until((folder / f"{name}.pid").exists)
