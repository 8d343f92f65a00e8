"""Measurements of the benchmark's own servers."""

import re
import resource
import socket
import time
from contextlib import ExitStack
from pathlib import Path

from .processes import LOAD_CPUS, TIME_LIMIT_S, Failure, Figures, Program, Skipped
from .sides import BUILD

LOAD = Program(BUILD / "tools/load", LOAD_CPUS)
BACKEND = Program(BUILD / "servers/epoll", LOAD_CPUS, ["echo"])
SMALL_BUFFER, LARGE_BUFFER = 1024, 65536
SPARE_DESCRIPTORS = 100


def need_descriptors(count: int) -> None:
    if (limit := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) < count + SPARE_DESCRIPTORS:
        raise Skipped(f"the descriptor limit is {limit}")


def load(
    server: Program,
    connections: int,
    size: int = 64,
    idle: int = 0,
    ms: int = 600,
    flags: str = "",
    proxy: bool = False,
) -> Figures:
    need_descriptors((connections + idle) * (2 if proxy else 1))
    buffer = min(max(2 * size, SMALL_BUFFER), LARGE_BUFFER)
    options = [f"--connections={connections}", f"--bytes={size}", f"--ms={ms}", *flags.split()]
    if idle:
        options.append(f"--idle={idle}")
    if not proxy and LOAD_CPUS[0] not in server.cpus:  # the load has its CPU to itself
        options.append("--spin")
    with ExitStack() as running:
        upstream = [running.enter_context(BACKEND.start(buffer)).line()] if proxy else []
        child = running.enter_context(server.start(buffer, *upstream))
        try:
            return LOAD.figures(f"--port={child.line()}", f"--pid={child.pid}", *options)
        except Failure as failure:
            if (status := child.process.poll()) is not None:
                raise Failure(f"the server ended with status {status}") from failure
            raise


def context_switches(pid: int) -> dict[str, int]:
    """By kernel thread."""
    return {
        status.parent.name: sum(map(int, re.findall(r"ctxt_switches:\s+(\d+)", status.read_text())))
        for status in Path(f"/proc/{pid}/task").glob("*/status")
    }


def idle_wakeups(server: Program, connections: int = 100, settle_s: float = 0.5, watch_s: int = 1) -> Figures:
    with server.start(SMALL_BUFFER) as child, ExitStack() as clients:
        address = "127.0.0.1", int(child.line())
        for _ in range(connections):
            client = clients.enter_context(socket.create_connection(address, TIME_LIMIT_S))
            client.sendall(b"!")
            if client.recv(1) != b"!":
                raise Failure("the server sent a wrong reply")
        time.sleep(settle_s)
        before = context_switches(child.pid)
        time.sleep(watch_s)
        after = context_switches(child.pid)
    ended = len(before.keys() - after.keys())  # each woke in order to end
    woken = sum(count - before.get(thread, 0) for thread, count in after.items())
    return {"wakeups": (ended + woken) / watch_s}
