"""One run of one server: start, check, load, check again, stop."""

import argparse
import contextlib
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from .catalog import Nginx
from .contract import BACKEND_PORT, PORT, STOP_TIMEOUT, Failure, expect
from .processes import BASE_ENV, LOAD_CPU, SERVER_CPU, Daemon, Sampler
from .server import Server

# A supervisor can exit 0 after a worker crashed or had to be killed; only its log tells.
CRASH_LOG = re.compile(
    r".*(exit signal|exited on signal|still did not exit"
    r"|got signal \d+|cannot be preloaded|eastio: audit: |EASTIO_AUDIT needs).*"
)


def start(server: Server, args: argparse.Namespace) -> Daemon:
    server.write_pages()
    if server.needs_backend:
        backend = Nginx(server.root, server.conns).prepare(BACKEND_PORT).split()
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


def run(server: Server, args: argparse.Namespace, result: dict[str, Any]) -> None:
    """Fill in `result`; its `reason` names the phase that failed."""
    phase, daemon = "start", None
    try:
        daemon = start(server, args)
        daemon.wait_listening(PORT)
        if args.preload and args.preload.name not in Path(f"/proc/{daemon.proc.pid}/maps").read_text():
            raise Failure("the library was not loaded")
        server.populate()
        sampler = Sampler(daemon)
        sampler.start()

        phase = "first check"
        clients = server.connect()
        sampler.sample()
        server.check(clients)
        sampler.sample()
        for client in clients:
            client.close()

        phase, cpu_before = "load", daemon.cpu_s()
        load = server.load(args.seconds)
        cpu_s = daemon.cpu_s() - cpu_before
        result.update(
            req_per_s=round(load.requests / load.seconds),
            p99_ms=round(load.p99_ms, 2),
            errors=load.errors,
            cpu_s=round(cpu_s, 2),
            cpu_us_per_req=round(cpu_s * 1e6 / max(load.requests, 1), 1),
        )
        sampler.done.set()
        sampler.join()
        result.update(peak_threads=sampler.threads, peak_pss_kb=sampler.pss_kb)

        phase = "second check"
        server.audit()
        clients = server.connect()
        server.check(clients)
        time.sleep(0.3)  # let every thread block; a busy server can miss a SIGTERM even natively

        phase, stop_began = "stop", time.monotonic()
        stop(server, daemon)
        result.update(clean_exit=True, stop_s=round(time.monotonic() - stop_began, 2))

        phase = "load"
        if load.errors or not load.requests:
            raise Failure(f"{load.errors} errors in {load.requests} requests")
        result["ok"] = True
    except (Failure, OSError, subprocess.TimeoutExpired) as error:
        result["reason"] = f"{phase}: {error}"
        if daemon:
            with contextlib.suppress(subprocess.TimeoutExpired):
                if not result["clean_exit"]:
                    result["reason"] += f" (server exit status {daemon.proc.wait(0.2)})"
            print(daemon.log.read_text(errors="replace")[-1500:], file=sys.stderr)
