"""Starting and confining the processes of a run."""

import contextlib
import ctypes
import fcntl
import os
import resource
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from .contract import READY_TIMEOUT, STOP_TIMEOUT, Failure

SERVER_CPU, LOAD_CPU = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
BASE_ENV = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}


def isolate() -> None:
    """Enter a loopback-only network namespace and adopt orphaned children."""
    clone_newnet, set_child_subreaper, siocsifflags, iff_up = 0x40000000, 36, 0x8914, 1
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(clone_newnet) or libc.prctl(set_child_subreaper, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot make a network namespace (not root?)")
    with socket.socket() as sock:
        fcntl.ioctl(sock, siocsifflags, struct.pack("16sH22x", b"lo", iff_up))
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    os.sched_setaffinity(0, {LOAD_CPU})
    os.umask(0o022)


@dataclass
class Task:
    pid: int
    parent: int
    session: int
    threads: int
    reaped_ticks: int  # the CPU time of its children that have ended

    def cpu_s(self) -> float:
        """All its threads, ended ones too, by the clock that clock_getcpuclockid(3) names."""
        scheduler_clock = 2
        own = time.clock_gettime(~self.pid << 3 | scheduler_clock)
        return own + self.reaped_ticks / os.sysconf("SC_CLK_TCK")


def live_tasks() -> Iterator[Task]:
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            stat = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        except OSError:
            continue
        if stat[0] != "Z" or int(stat[17]) > 1:  # a zombie leader may have live threads
            yield Task(int(pid), int(stat[1]), int(stat[3]), int(stat[17]), int(stat[13]) + int(stat[14]))


def kill_children() -> None:
    """Kill and reap our children by pid; as subreaper we inherit theirs in turn."""
    deadline = time.monotonic() + STOP_TIMEOUT
    with contextlib.suppress(ChildProcessError):
        while time.monotonic() < deadline:
            for task in live_tasks():
                if task.parent == os.getpid():
                    os.kill(task.pid, signal.SIGKILL)
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                time.sleep(0.02)


@contextlib.contextmanager
def workspace(prefix: str, keep: bool) -> Iterator[Path]:
    """Isolate a run and give it a directory. However it ends, no child outlives it."""
    interrupts = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)

    def exit_on_interrupts() -> None:
        for number in interrupts:  # also keeps the server from inheriting them as ignored
            signal.signal(number, lambda signum, _: sys.exit(128 + signum))

    exit_on_interrupts()
    isolate()
    root = Path(tempfile.mkdtemp(prefix=prefix))
    try:
        root.chmod(0o755)
        yield root
    finally:
        for number in interrupts:
            signal.signal(number, signal.SIG_IGN)
        kill_children()
        if keep:
            print(f"kept {root}", file=sys.stderr)
        else:
            shutil.rmtree(root)
        exit_on_interrupts()


def tool(*argv: object, timeout: float = 60) -> str:
    """Run a helper to completion, never under the preload."""
    done = subprocess.run(
        list(map(str, argv)),
        env=BASE_ENV,
        timeout=timeout,
        text=True,
        errors="replace",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    if done.returncode:
        raise Failure(f"{argv[0]} exited {done.returncode}: {done.stdout[-300:].strip()}")
    return done.stdout


class Helper:
    """A helper that is followed line by line, never under the preload. It is killed at its time limit."""

    def __init__(self, argv: list[str], time_limit: float) -> None:
        pipe = subprocess.PIPE
        self.proc = subprocess.Popen(argv, env=BASE_ENV, stdin=pipe, stdout=pipe, text=True, errors="replace")
        assert self.proc.stdin and self.proc.stdout
        self.input, self.output, self.said = self.proc.stdin, self.proc.stdout, ""
        self.watchdog = threading.Timer(time_limit, self.proc.kill)

    def __enter__(self) -> Self:
        self.watchdog.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.watchdog.cancel()
        with self.proc:
            self.proc.kill()

    def wait_for(self, wanted: str) -> None:
        for line in self.output:
            self.said += line
            if line.strip() == wanted:
                return
        self.finish()
        raise Failure(f"the helper ended before it said {wanted!r}")

    def resume(self) -> None:
        print(file=self.input, flush=True)

    def finish(self) -> str:
        """Wait for its end, and return all that it said."""
        self.said += self.output.read()
        if status := self.proc.wait():
            raise Failure(f"the helper exited {status}: {self.said[-300:].strip()}")
        return self.said


class Daemon:
    """A foreground server and its children, in a session of their own."""

    def __init__(
        self, argv: list[str], env: dict[str, str], cpus: set[int], log: Path, stdin: int = subprocess.DEVNULL
    ) -> None:
        self.log = log
        with log.open("ab") as out:
            self.proc = subprocess.Popen(
                argv,
                env=env,
                cwd=log.parent,
                stdin=stdin,
                stdout=out,
                stderr=out,
                start_new_session=True,
                preexec_fn=lambda: os.sched_setaffinity(0, cpus),
            )

    def tasks(self) -> list[Task]:
        everyone = list(live_tasks())
        tree = [t for t in everyone if t.session == self.proc.pid]
        for member in tree:  # grows while we walk it
            tree += [t for t in everyone if t.parent == member.pid and t not in tree]
        return tree

    def cpu_s(self) -> float:
        return sum(task.cpu_s() for task in self.tasks())

    def wait_listening(self, port: int) -> None:
        deadline = time.monotonic() + READY_TIMEOUT
        while f"0100007F:{port:04X} 00000000:0000 0A" not in Path("/proc/net/tcp").read_text():
            if self.proc.poll() is not None:
                raise Failure("exited before listening")
            if time.monotonic() > deadline:
                raise Failure(f"not listening after {READY_TIMEOUT:g} s")
            time.sleep(0.05)
