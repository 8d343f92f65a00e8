"""The table of cases. A case runs on every side that has a program for its workload."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from .network import idle_wakeups, load
from .processes import Figures, Program
from .programs import parked, start_up, timed, xz
from .servers import LOADS, Loads
from .sides import SIDES

FIGURE_TITLES = {
    "cpu_us": "CPU µs/request",
    "per_second": "requests/s",
    "busy_percent": "server busy, %",
    "p50_us": "p50 µs",
    "p99_us": "p99 µs",
    "kernel_threads": "kernel threads",
    "ns": "ns each",
    "ms": "ms",
    "seconds": "s to start all",
    "kb_each": "KB each",
    "kept_percent": "memory kept, %",
    "wakeups": "wake-ups/s",
}


@dataclass(frozen=True)
class Case:
    about: str
    workload: str
    measure: Callable[[Program], Figures]
    shown: str  # the figures that the table shows
    cpus: int = 1
    only: str = " ".join(SIDES)
    once: bool = False  # a count that barely varies, and is slow to take
    settings: Mapping[str, str] = field(default_factory=dict)

    @property
    def sides(self) -> list[str]:
        return [name for name in self.only.split() if self.workload in SIDES[name].programs]


def echo(about: str, measure: Callable[[Program], Figures], style: str = "echo", more: str = "") -> Case:
    return Case(about, style, measure, f"cpu_us {more}")


def real(name: str, loads: Loads) -> Case:
    about = ", ".join(map(str, loads.connections)) + " connections" + "; open loop" * bool(loads.open_loop)
    return Case(about, name, loads, shown="")  # real servers have tables of their own


def park(count: int, only: str = " ".join(SIDES)) -> Case:
    measure, many = partial(parked, count=count), count > 10_000
    shown = "kb_each seconds kernel_threads" if many else "kb_each"
    return Case(f"{count:,} parked threads", "park", measure, shown, only=only, once=many)


def with_argument(argument: object) -> Callable[[Program], Figures]:
    return lambda program: timed(program, argument)


def on_one_and_two_cpus(case: Case) -> dict[str, Case]:
    return {case.workload: case, f"{case.workload}-2cpu": replace(case, about="on two CPUs", cpus=2)}


def variants(workload: str, about: str) -> dict[str, Case]:
    """An operation done by a created thread, by the main thread, and beside many parked threads."""
    case = Case(about, workload, timed, "ns")
    return {
        **on_one_and_two_cpus(case),
        f"{workload}-main": replace(
            case, about="from the main thread", measure=with_argument("main"), only="threads eastio baseline"
        ),
        f"{workload}-crowded": replace(
            case, about="beside 50,000 parked threads", measure=with_argument(50_000), only="eastio baseline"
        ),
    }


def contended(workload: str, about: str) -> dict[str, Case]:
    return on_one_and_two_cpus(Case(f"64 threads {about}", workload, timed, "ns"))


THOUSAND = partial(load, connections=1000)
MANY_THREADS = "eastio api tokio go"  # kernel threads run out of process ids, and may of mappings

GROUPS: dict[str, dict[str, Case]] = {
    "Echo servers": {
        "echo-1": echo("1 connection", partial(load, connections=1, ms=400), more="p50_us"),
        "echo-100": echo("100 connections", partial(load, connections=100, ms=400)),
        "echo-1000": echo("1,000 connections", THOUSAND, more="p99_us"),
        "echo-10000": echo(
            "10,000 connections",
            partial(load, connections=10_000, ms=1000),
            more="p99_us per_second busy_percent kernel_threads",
        ),
        "echo-4k": echo("100 connections, 4 KiB", partial(load, connections=100, size=4096, ms=400)),
        "echo-1m": echo("10 connections, 1 MiB", partial(load, connections=10, size=1 << 20, ms=400)),
        "echo-2cpu": replace(echo("1,000 connections, two CPUs", THOUSAND), cpus=2),
        "short": echo(
            "a connection per request",
            partial(load, connections=64, flags="--reconnect"),
            more="busy_percent",
        ),
    },
    "Other styles of server": {
        "poll": echo("1,000 connections, poll then read", THOUSAND, "poll"),
        "stdio": echo("1,000 connections, fgets and fputs", THOUSAND, "stdio"),
        "channel": echo("1,000 connections, a channel for each", THOUSAND, "channel"),
        "proxy": echo("1,000 connections, relayed", partial(THOUSAND, proxy=True), "proxy"),
        "udp": echo("64 UDP clients", partial(load, connections=64, flags="--udp", ms=400), "udp"),
        "mostly-idle": echo(
            "100 busy connections, 9,900 with 1 s timeouts",
            partial(load, connections=100, idle=9900, ms=1000),
            "timeout",
            "p99_us",
        ),
        "spinners": Case(
            "100 connections beside 2 spinning threads",
            "spinners",
            partial(load, connections=100, ms=1000),
            "p99_us per_second",
        ),
    },
    "Thread operations": {
        **variants("create-join", "create a thread and join it"),
        **variants("handoff", "one thread wakes another and waits"),
        "handoff-locked": Case("it signals before it unlocks", "handoff-locked", timed, "ns"),
        **variants("yield", "two threads yield in turn"),
        "spawn": Case("create 1,024 threads, then join them", "spawn", timed, "ns"),
        "add-event": Case("add an event that is ready, and wait for it", "add-event", timed, "ns"),
        "timers": Case("add and cancel a timer among a million", "timers", timed, "ns"),
        **contended("mutex", "share a mutex"),
        **contended("rwlock", "share a rwlock, 1 write in 16"),
        **contended("queue", "share a bounded queue"),
        "sleep": Case(
            "lateness of 100 threads' 2 ms sleeps", "sleep", partial(timed, ms=300), "p50_us p99_us"
        ),
    },
    "Memory": {
        "park-1000": park(1000),
        "park-10000": park(10_000),
        "park-100000": park(100_000, MANY_THREADS),
        "park-million": park(1_000_000, MANY_THREADS),
        "park-million-64k": replace(
            park(1_000_000, "eastio"),
            about="on 64 KiB stacks",
            settings={"EASTIO_STACK_SIZE": "64k"},
        ),
        "burst": Case(
            "2 s after 10,000 threads end",
            "park",
            partial(parked, count=10_000, settle_s=2),
            "kept_percent",
            once=True,
        ),
    },
    "Programs with nothing to gain": {
        "xz": Case("xz -T2 on 7 MB of text", "xz", xz, "ms", cpus=2),
        "openmp": Case("a parallel loop on two CPUs", "openmp", partial(timed, ms=300), "ns", cpus=2),
        "start-threaded": Case(
            "a process with one thread made", "start", partial(start_up, kind="threaded"), "ms"
        ),
        "start-plain": Case("a process with no thread made", "start", partial(start_up, kind="plain"), "ms"),
        "idle": Case("100 silent connections", "echo", idle_wakeups, "wakeups", once=True),
    },
}
CASES = {
    **{name: real(name, loads) for name, loads in LOADS.items()},
    **{name: case for group in GROUPS.values() for name, case in group.items()},
}
