"""Machines made of network namespaces, on a private bridge that leads nowhere else. Needs Linux and root."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import asdict

from benchmarks.record import Figure

HEAD = "10.77.0.1"


def in_private_network(module: str, what: str, programs: tuple[str, ...] = ()) -> Iterator[Figure]:
    """Run a module in namespaces that end all its processes, and yield the figures that it prints."""
    programs = ("unshare", "ip", *programs)
    if os.geteuid() != 0 or not all(map(shutil.which, programs)):
        yield Figure(what, "not run", detail=f"needs root and {', '.join(programs)}")
        return
    private = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    # The shell stays as process 1, to reap orphans.
    command = [*private, "sh", "-c", '"$@"; exit $?', "sh", sys.executable, "-m", module]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=600).stdout
    for line in printed.splitlines():
        yield Figure(**json.loads(line))


def print_figure(figure: Figure) -> None:
    print(json.dumps(asdict(figure)), flush=True)


def make_machines(count: int) -> list[list[str]]:
    """Give this namespace the address HEAD and join `count` more to it. Gives the command that runs on each."""
    subprocess.run(["mount", "-t", "tmpfs", "private", "/run"], check=True)
    _ip("link set lo up", "link add name switch type bridge", f"addr add {HEAD}/24 dev switch", "link set switch up")
    for number in range(count):
        name = f"machine{number}"
        _ip(
            f"netns add {name}",
            f"link add name cable{number} type veth peer name eth0 netns {name}",
            f"link set cable{number} master switch up",
            f"-n {name} addr add {address(number)}/24 dev eth0",
            f"-n {name} link set eth0 up",
            f"-n {name} link set lo up",
        )
    return [["nsenter", f"--net=/run/netns/machine{number}"] for number in range(count)]


def address(number: int) -> str:
    return f"10.77.0.{number + 2}"


def cut_off(number: int) -> None:
    """Drop every packet to and from a machine. Its processes run on, and nobody is told."""
    _ip(f"link set cable{number} nomaster")


def _ip(*commands: str) -> None:
    for command in commands:
        subprocess.run(["ip", *command.split()], check=True)
