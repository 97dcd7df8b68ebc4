"""Hosts as network namespaces, joined by a bridge in a namespace of its own. None has a way out."""

import os
import subprocess
import sys

import pytest

from tests.support.ssh import SSHD, Sshd
from tests.support.world import CAFLEET, World


class Network:
    def __init__(self, world):
        if sys.platform != "linux" or os.geteuid() or not SSHD:
            pytest.skip("several hosts need Linux, root and sshd")
        self.world, self.hosts, self.worlds = world, 0, []
        self.switch = self._namespace()
        self.ip(self.switch, "link add name bridge0 type bridge", "link set bridge0 up")

    def _namespace(self):
        holder = self.world.popen(
            ["unshare", "--net", "sh", "-c", "echo; exec sleep 3600"],
            env=self.world.env,
            stdout=subprocess.PIPE,
        )
        assert holder.stdout.readline()
        return entering(holder.pid)

    def ip(self, prefix, *commands):
        subprocess.run(
            [*prefix, "ip", "-batch", "-"], input="\n".join(commands) + "\n", text=True, check=True
        )

    def host(self, prefix=None):
        """A new namespace, or one that exists, with an address."""
        self.hosts += 1
        host = Host(self, prefix or self._namespace(), self.hosts)
        veth = f"link add {host.port} type veth peer name eth0 netns {host.prefix[2]}"
        self.ip(self.switch, veth, f"link set {host.port} master bridge0 up")
        self.ip(
            host.prefix,
            f"addr add {host.address}/24 dev eth0",
            "link set eth0 up",
            "link set lo up",
        )
        return host

    def other_world(self):
        """A user on another machine, who has installed cafleet and run nothing."""
        self.worlds.append(world := World(self.world.command))
        (world.bin / "cafleet").symlink_to(self.world.command or CAFLEET)
        return world

    def ssh_host(self, name, world=None):
        if not world:
            (world := self.other_world()).install_puppets()
        host = self.host(world.server_prefix)
        host.world = world
        Sshd(self.world, name, host.address, prefix=host.prefix, env=world.env)
        return host

    def close(self):
        for world in self.worlds:
            world.close()


def entering(pid):
    return ["nsenter", "--target", str(pid), "--net"]


class Host:
    def __init__(self, network, prefix, number):
        self.network, self.prefix = network, prefix
        self.address, self.port = f"10.77.0.{number}", f"port{number}"

    def plugged(self, plugged):
        """Unplugged, its packets vanish and nobody is told."""
        setting = "master bridge0" if plugged else "nomaster"
        self.network.ip(self.network.switch, f"link set {self.port} {setting}")


def home(world):
    """Fleet 1, with its Director on the first host of a new network."""
    network = Network(world)
    world.prefix = world.server_prefix = network.host().prefix
    world.install_puppets()
    world.ok("setup")
    world.start_tmux("claude", "")
    world.found()
    return network
