"""The speed that eastio aims for. A figure raises KeyError when a side that it needs was not measured."""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from .cases import GROUPS
from .results import Results
from .servers import FEW, MANY, OPEN_LOOP, THREADED, USUAL, at
from .sides import PEERS, SIDES

Figure = Callable[[Results], float]


@dataclass(frozen=True)
class Target:
    about: str
    figure: Figure | Mapping[str, Figure]  # of several, each must meet the bound
    bound: float
    unit: str = "x"
    at_most: bool = False

    def worst(self, results: Results) -> tuple[float, str]:
        """The figure, and its name if there are several."""
        figures = self.figure if isinstance(self.figure, Mapping) else {"": self.figure}
        return (max if self.at_most else min)((figure(results), name) for name, figure in figures.items())

    def met_by(self, value: float) -> bool:
        return value <= self.bound if self.at_most else value >= self.bound


at_least, at_most = Target, partial(Target, at_most=True)


def own(case: str, figure: str, side: str = "eastio") -> Figure:
    return lambda results: results[case].median(side, figure)


def ratio(top: Figure, bottom: Figure) -> Figure:
    return lambda results: top(results) / bottom(results)


def gain(case: str, figure: str, against: str = "threads") -> Figure:
    return lambda results: results[case].gain(figure, against=against)


def cost(case: str, figure: str, against: str = "threads") -> Figure:
    return ratio(own(case, figure), own(case, figure, against))


def added_ms(case: str) -> Figure:
    return lambda results: own(case, "ms")(results) - own(case, "ms", "threads")(results)


def api_cost(case: str) -> Figure:
    return ratio(own(case, "ns", "api"), lambda results: min(own(case, "ns", p)(results) for p in PEERS))


def mean_gain(figure: str) -> Figure:
    return lambda results: statistics.geometric_mean(gain(name, figure)(results) for name in THREADED)


def cpu(load: int) -> str:
    return at(load, "cpu_us")


REAL_SERVERS = [
    at_least(f"servers, {USUAL} connections: less CPU, geometric mean", mean_gain(cpu(USUAL)), 1.8),
    at_least(
        f"servers, {USUAL} connections: less CPU, the worst",
        {name: gain(name, cpu(USUAL)) for name in THREADED},
        1.15,
    ),
    at_least(f"servers, {MANY:,} connections: less CPU, geometric mean", mean_gain(cpu(MANY)), 1.6),
    *(
        at_least(
            f"mariadb, {count:,} connections: less CPU than {SIDES[side].title}",
            gain("mariadb", cpu(count), side),
            bound,
        )
        for side, count, bound in (
            ("threads", FEW, 2),
            ("threads", MANY, 1.8),
            ("pool", FEW, 1.3),
            ("pool", MANY, 1.3),
        )
    ),
    at_least("mariadb-rw: less CPU than kernel threads", gain("mariadb-rw", cpu(USUAL)), 1.5),
    *(
        at_most(
            f"open loop at {percent}%: {title} against native, the worst",
            {name: cost(name, at(f"{percent}%", figure)) for name in THREADED},
            bound,
        )
        for percent in OPEN_LOOP
        for title, figure, bound in (("p99", "p99_us", 1), ("CPU", "cpu_us", 1), ("p50", "p50_us", 1.1))
    ),
]

TOLERANCE = 1.03  # for "no worse than"
OPERATION_GAINS = {"create-join": 60, "handoff": 35, "yield": 25}
OPERATIONS = [name for name, case in GROUPS["Thread operations"].items() if "baseline" in case.sides]
UNHARMED = {
    "udp": "cpu_us",
    "echo-1": "p50_us",
    "memcached": cpu(USUAL),
    "nginx": cpu(USUAL),
    "xz": "ms",
    "openmp": "ns",
}

TARGETS = [
    *REAL_SERVERS,
    *(
        at_most(f"{case}: CPU against {SIDES[side].title}", cost(case, "cpu_us", side), bound)
        for case in ("echo-1000", "echo-10000")
        for side, bound in {"epoll": TOLERANCE, "tokio": TOLERANCE, "may": 1, "go": 1}.items()
    ),
    at_least("echo-10000: less CPU than kernel threads", gain("echo-10000", "cpu_us"), 1.4),
    at_least("echo-10000: lower p99 than kernel threads", gain("echo-10000", "p99_us"), 5),
    at_least("short: less CPU than kernel threads", gain("short", "cpu_us"), 2.2),
    at_most("spinners: p99 against kernel threads", cost("spinners", "p99_us"), 1),
    *(
        at_least(f"{case}: faster than kernel threads", gain(case, "ns"), bound)
        for operation, bound in OPERATION_GAINS.items()
        for case in (operation, f"{operation}-main")
    ),
    at_most(
        "thread operations: cost against an earlier eastio, the worst",
        {case: cost(case, "ns", "baseline") for case in OPERATIONS},
        TOLERANCE,
    ),
    at_least("handoff-locked: faster than kernel threads", gain("handoff-locked", "ns"), 35),
    *(
        at_most(
            f"{case}-crowded: cost against {case}", ratio(own(f"{case}-crowded", "ns"), own(case, "ns")), 1.1
        )
        for case in OPERATION_GAINS
    ),
    *(
        at_most(f"{case}: C API against the fastest peer", api_cost(case), bound)
        for case, bound in {"spawn": 0.5, "handoff": 1, "yield": 1}.items()
    ),
    *(
        at_most(f"{case}: memory per thread", own(case, "kb_each"), bound, " KB")
        for case, bound in {"park-10000": 13, "park-million": 13, "park-million-64k": 9}.items()
    ),
    at_most("burst: memory kept", own("burst", "kept_percent"), 10, "%"),
    *(
        at_most(f"{case}: cost against native", cost(case, figure), TOLERANCE)
        for case, figure in UNHARMED.items()
    ),
    at_most("start-threaded: time added", added_ms("start-threaded"), 2, " ms"),
    at_most("start-plain: time added", added_ms("start-plain"), 0.5, " ms"),
    at_most("idle: wake-ups", own("idle", "wakeups"), 0, "/s"),
]
