"""One run of one runtime: start, exercise, count the kernel threads, stop."""

import contextlib
import os
import resource
import signal
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..servers.contract import IO_TIMEOUT, Failure
from ..servers.processes import BASE_ENV, LOAD_CPU, SERVER_CPU, Daemon, workspace
from .runtime import Runtime, log_of

TIME_LIMIT = 120
SETTLING_TIME = 1.5  # a spare kernel thread retires a second after its last job
# No more than two, so that on any machine the workers are few beside the program's threads.
CPUS = {SERVER_CPU, LOAD_CPU}


@dataclass
class Trial:
    kernel_threads: int = 0
    failure: str = ""
    log: str = ""


@contextlib.contextmanager
def time_limit() -> Iterator[None]:
    def expire(*_: object) -> None:
        raise Failure(f"not done after {TIME_LIMIT} s")

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(TIME_LIMIT)
    try:
        yield
    finally:
        signal.alarm(0)


def environment(runtime: Runtime, library: Path | None) -> dict[str, str]:
    env = BASE_ENV | runtime.environment
    env["LD_PRELOAD"] = ":".join(runtime.preloads([str(library)] if library else []))
    if library:
        env |= {key: value for key, value in os.environ.items() if key.startswith("EASTIO_")}
        if env.get("EASTIO_LOG", "").strip().lower() != "debug":
            env["EASTIO_LOG"] = "info"  # the proof that fibers were used
    return env


def settled_thread_count(daemon: Daemon) -> int:
    """The count once it has stopped falling, read from outside, where only kernel threads show."""
    tasks = f"/proc/{daemon.proc.pid}/task"
    lowest, reached_at = len(os.listdir(tasks)), time.monotonic()
    while time.monotonic() < reached_at + SETTLING_TIME:
        time.sleep(0.05)
        if (count := len(os.listdir(tasks))) < lowest:
            lowest, reached_at = count, time.monotonic()
    if daemon.proc.poll() is not None:
        raise Failure("died while its threads were counted")
    return lowest


def run(kind: type[Runtime], library: Path | None, keep: bool) -> Trial:
    trial, daemon = Trial(), None
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Redis is made to crash
    with workspace(f"runtimes-{kind.name}-", keep) as root:
        try:
            with time_limit():
                runtime = kind(root, kind.connections)
                argv, env = runtime.prepare().split(), environment(runtime, library)
                daemon = Daemon(argv, env, CPUS, root / "program.log", stdin=subprocess.PIPE)
                runtime.exercise(daemon)
                trial.kernel_threads = settled_thread_count(daemon)
                runtime.finish(daemon)
        except TimeoutError:
            trial.failure = f"a client got no reply in {IO_TIMEOUT:g} s"
        except (Failure, OSError, subprocess.TimeoutExpired) as error:
            trial.failure = str(error)
            if daemon and daemon.proc.poll():
                trial.failure += f" (exit status {daemon.proc.returncode})"
        if daemon:
            trial.log = log_of(daemon)
    return trial
