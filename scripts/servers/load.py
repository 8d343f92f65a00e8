"""A load on a server, made by bench/tools/replay or by sysbench, and its figures."""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from .contract import PORT, READY_TIMEOUT, Failure
from .processes import Helper, tool
from .script import Script

REPOSITORY = Path(__file__).resolve().parents[2]
REPLAY = "target/c/bench/tools/replay"
REPLAY_PACKAGES = ("gcc", "make", "libssl-dev")
SPARE_SECONDS = 3 * READY_TIMEOUT  # to connect before a load, and to drain after it

Interval = Callable[[], AbstractContextManager[None]]  # encloses the part of a load that is measured


@dataclass(frozen=True)
class Load:
    conns: int
    seconds: int
    warm_up_s: int
    rate: int = 0  # requests a second in an open loop; 0 is a closed loop

    @property
    def time_limit(self) -> float:
        return self.warm_up_s + self.seconds + SPARE_SECONDS


@dataclass(frozen=True)
class Served:
    requests: int
    seconds: float
    errors: int
    p99_ms: float
    p50_ms: float | None = None


def find(pattern: str, text: str) -> str:
    if not (match := re.search(pattern, text)):
        raise Failure(f"no {pattern!r} in tool output: {text[-200:]}")
    return match[1]


def build_replay() -> None:
    tool("make", "-C", REPOSITORY, REPLAY)


def replay(script: Script, file: Path, load: Load, spins: bool, interval: Interval) -> Served:
    script.save(file)
    options = {
        "warm-up-ms": load.warm_up_s * 1000,
        "ms": load.seconds * 1000,
        "connections": load.conns,
        "port": PORT,
        "rate": load.rate,
        "tls": script.certificate,
    }
    flags = {"reconnect": script.reconnects, "ack-at-once": script.acks_at_once, "spin": spins}
    argv = [
        str(REPOSITORY / REPLAY),
        *(f"--{name}={value}" for name, value in options.items() if value),
        *(f"--{name}" for name, is_set in flags.items() if is_set),
        str(file),
    ]
    with Helper(argv, load.time_limit) as generator:
        generator.wait_for("warm")
        with interval():
            generator.resume()
            generator.wait_for("loaded")
        generator.resume()
        out = generator.finish()
    requests, seconds, errors, p99_us, p50_us = (
        float(find(rf"{name}=(.+)", out)) for name in ("requests", "seconds", "errors", "p99_us", "p50_us")
    )
    return Served(int(requests), seconds, int(errors), p99_us / 1e3, p50_us / 1e3)


def sysbench(command: Sequence[str], load: Load, interval: Interval) -> Served:
    """A closed loop. sysbench retries deadlocks, which are normal, and exits non-zero on other errors."""
    run = [*command, f"--threads={load.conns}", "--percentile=99", "run"]
    if load.warm_up_s:
        tool(*run, f"--time={load.warm_up_s}", timeout=load.time_limit)
    with Helper(["stdbuf", "-oL", *run, f"--time={load.seconds}"], load.time_limit) as generator:
        generator.wait_for("Threads started!")
        with interval():
            out = generator.finish()
    return Served(
        int(find(r"transactions: +(\d+)", out)),
        float(find(r"total time: +([\d.]+)", out)),
        int(find(r"reconnects: +(\d+)", out)),
        float(find(r"99th percentile: +([\d.]+)", out)),
    )
