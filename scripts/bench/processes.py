"""Starting a measured program on chosen CPUs, with a time limit, and reading its figures."""

import os
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import AnyStr

TIME_LIMIT_S = 120
CPUS = sorted(os.sched_getaffinity(0))
LOAD_CPUS = CPUS[-1:]

Figures = dict[str, float]


class Failure(Exception):
    """A side crashed, hung or gave a wrong answer."""


class Skipped(Exception):
    """This machine cannot run the case."""


@contextmanager
def pinned(cpus: Sequence[int]) -> Iterator[None]:
    """Processes started inside inherit the CPUs, so their runtimes size themselves to them."""
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, CPUS)


@contextmanager
def time_limit(process: subprocess.Popen[AnyStr]) -> Iterator[None]:
    """Kill the process at the end of the block, or when its time is up."""
    watchdog = threading.Timer(TIME_LIMIT_S, process.kill)
    watchdog.start()
    try:
        yield
    except Failure as failure:
        if watchdog.finished.is_set():
            raise Failure(f"still running after {TIME_LIMIT_S} s") from failure
        raise
    finally:
        watchdog.cancel()
        process.kill()


class Child:
    def __init__(self, process: subprocess.Popen[str], name: str) -> None:
        assert process.stdin and process.stdout
        self.process, self.name, self.pid = process, name, process.pid
        self.input, self.output = process.stdin, process.stdout

    def line(self) -> str:
        if not (line := self.output.readline()):
            raise Failure(f"{self.name} ended early with status {self.process.wait()}")
        return line.strip()

    def resume(self) -> None:
        """Let the program go on from a checkpoint."""
        print(file=self.input, flush=True)

    def figures(self) -> Figures:
        """Wait for the end, and parse the NAME=NUMBER lines."""
        lines = self.output.read().split()
        if status := self.process.wait():
            raise Failure(f"{self.name} ended with status {status}")
        return {name: float(value) for name, value in (line.split("=") for line in lines)}


@dataclass(frozen=True)
class Program:
    path: Path
    cpus: Sequence[int]
    leading: Sequence[str] = ()  # arguments that come before the caller's
    settings: Mapping[str, str] = field(default_factory=dict)
    is_native: bool = False  # this is the side of kernel threads
    native: Mapping[str, float] = field(default_factory=dict)  # that side's first figures, once it has run

    @property
    def env(self) -> dict[str, str]:
        return {**os.environ, **self.settings}

    @contextmanager
    def start(self, *arguments: object) -> Iterator[Child]:
        argv = list(map(str, (self.path, *self.leading, *arguments)))
        with pinned(self.cpus):
            pipe = subprocess.PIPE
            process = subprocess.Popen(argv, env=self.env, stdin=pipe, stdout=pipe, text=True)
        with process, time_limit(process):
            yield Child(process, self.path.name)

    def figures(self, *arguments: object) -> Figures:
        with self.start(*arguments) as child:
            return child.figures()
