"""One run of one server: start, check, load, check again, stop."""

import argparse
import contextlib
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .contract import BACKEND_PORT, PORT, STOP_TIMEOUT, Failure, expect
from .event_loops import Backend
from .load import Load, build_replay
from .meter import Meter
from .processes import BASE_ENV, LOAD_CPU, SERVER_CPU, Daemon
from .server import Server

# A supervisor can exit 0 after a worker crashed or had to be killed; only its log tells.
CRASH_LOG = re.compile(
    r".*(exit signal|exited on signal|still did not exit"
    r"|got signal \d+|cannot be preloaded|eastio: audit: |EASTIO_AUDIT needs).*"
)


def start(server: Server, args: argparse.Namespace) -> Daemon:
    server.write_pages()
    if server.needs_backend:
        backend = Backend(server.root, server.conns).prepare().split()
        Daemon(backend, BASE_ENV, {LOAD_CPU}, server.root / "backend.log").wait_listening(BACKEND_PORT)
    argv, extra = server.prepare().split(), dict(args.env)
    if args.preload:  # a copy, so that children can still load it after dropping root
        library = Path(shutil.copyfile(args.preload, server.root / args.preload.name))
        extra["LD_PRELOAD"] = str(library)
    if args.strace:  # -DDD leaves the server as our direct child; -E spares strace the preload
        argv = [
            "strace",
            "-DDD",
            "-f",
            "-s80",
            f"-o{args.strace.resolve()}",
            *(f"-E{key}={value}" for key, value in extra.items()),
            *argv,
        ]
        extra = {}
    return Daemon(argv, BASE_ENV | extra, {SERVER_CPU}, server.root / "server.log")


def stop(server: Server, daemon: Daemon) -> None:
    if daemon.proc.poll() is not None:
        raise Failure("died before it was told to stop")
    daemon.proc.send_signal(server.stop_signal)
    expect_clean_exit(server, daemon, server.stop_signal.name)


def expect_clean_exit(server: Server, daemon: Daemon, cause: str) -> None:
    deadline = time.monotonic() + STOP_TIMEOUT
    while daemon.proc.poll() is None or daemon.tasks():
        if time.monotonic() > deadline:
            raise Failure(f"still running {STOP_TIMEOUT:g} s after {cause}")
        time.sleep(0.02)
    expect("exit status", daemon.proc.returncode, int(server.exit_status))
    log = daemon.log.read_text(errors="replace")
    if crash := next(filter(None, map(CRASH_LOG.match, log.splitlines())), None):
        raise Failure(f"log says: {crash[0]:.200}")
    if server.farewell not in log:
        raise Failure(f"log lacks {server.farewell!r}")


def take_load(server: Server, load: Load, meter: Meter) -> dict[str, Any]:
    served = server.load(load, meter.interval)
    if served.errors or not served.requests:
        raise Failure(f"{served.errors} errors beside {served.requests} right replies")
    return dict(
        req_per_s=round(served.requests / served.seconds),
        p50_ms=served.p50_ms and round(served.p50_ms, 4),
        p99_ms=round(served.p99_ms, 4),
        errors=served.errors,
        cpu_s=round(meter.cpu_s, 3),
        cpu_us_per_req=round(meter.cpu_s * 1e6 / served.requests, 2),
        busy_percent=round(meter.cpu_s * 100 / served.seconds, 1),
        threads=meter.threads,
    )


def plan(server: Server, args: argparse.Namespace, loads: dict[str, Any]) -> Iterator[tuple[str, Load]]:
    """Each load with its name. `loads` must have the figures of one before the next is asked for."""
    first, *others = args.conns
    warm_up_s = server.warm_up_s if args.warm_up is None else args.warm_up
    yield str(first), Load(first, args.seconds, warm_up_s)
    warm_up_s = min(warm_up_s, 1)  # now only the connections are new
    capacity = args.capacity or loads[str(first)]["req_per_s"]
    for percent in args.open_loop:
        yield f"{percent}%", Load(first, args.seconds, warm_up_s, rate=max(1, capacity * percent // 100))
    for conns in others:
        yield str(conns), Load(conns, args.seconds, warm_up_s)


def run(server: Server, args: argparse.Namespace, result: dict[str, Any]) -> None:
    """Fill in `result`; its `reason` names the phase that failed."""
    phase, daemon = "start", None
    try:
        build_replay()
        daemon = start(server, args)
        daemon.wait_listening(PORT)
        if args.preload and args.preload.name not in Path(f"/proc/{daemon.proc.pid}/maps").read_text():
            raise Failure("the library was not loaded")
        server.populate()
        side = "preloaded" if args.preload else "native"
        meter = Meter(daemon, f"measuring {server.name}, {side}" if args.show_pids else "")

        phase = "first check"
        clients = server.connect(args.conns[0])
        meter.sample()
        server.check(clients)
        meter.sample()
        for client in clients:
            client.close()

        for name, load in plan(server, args, result["loads"]):
            phase = f"load {name}"
            result["loads"][name] = take_load(server, load, meter)
        meter.stop()
        result.update(result["loads"][str(args.conns[0])])
        result.update(peak_threads=meter.peak_threads, peak_pss_kb=meter.peak_pss_kb)

        phase = "second check"
        server.audit()
        clients = server.connect(args.conns[0])
        server.check(clients)
        time.sleep(0.3)  # let every thread block; a busy server can miss a SIGTERM even natively

        phase, stop_began = "stop", time.monotonic()
        stop(server, daemon)
        result.update(clean_exit=True, stop_s=round(time.monotonic() - stop_began, 2))
        result["ok"] = True
    except (Failure, OSError, subprocess.TimeoutExpired) as error:
        result["reason"] = f"{phase}: {error}"
        if daemon:
            with contextlib.suppress(subprocess.TimeoutExpired):
                if not result["clean_exit"]:
                    result["reason"] += f" (server exit status {daemon.proc.wait(0.2)})"
            print(daemon.log.read_text(errors="replace")[-1500:], file=sys.stderr)
