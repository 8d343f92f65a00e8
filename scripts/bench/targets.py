"""The speed that eastio aims for. A figure raises KeyError when a side that it needs was not measured."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from .results import Results
from .sides import PEERS, SIDES

Figure = Callable[[Results], float]


@dataclass(frozen=True)
class Target:
    about: str
    figure: Figure
    bound: float
    unit: str = "x"
    at_most: bool = False

    def met_by(self, value: float) -> bool:
        return value <= self.bound if self.at_most else value >= self.bound


at_least, at_most = Target, partial(Target, at_most=True)


def own(case: str, figure: str, side: str = "eastio") -> Figure:
    return lambda results: results[case].median(side, figure)


def ratio(top: Figure, bottom: Figure) -> Figure:
    return lambda results: top(results) / bottom(results)


def gain(case: str, figure: str) -> Figure:
    return ratio(own(case, figure, "threads"), own(case, figure))


def cost(case: str, figure: str, against: str = "threads") -> Figure:
    return ratio(own(case, figure), own(case, figure, against))


def added_ms(case: str) -> Figure:
    return lambda results: own(case, "ms")(results) - own(case, "ms", "threads")(results)


def api_cost(case: str) -> Figure:
    return ratio(own(case, "ns", "api"), lambda results: min(own(case, "ns", p)(results) for p in PEERS))


BIG_SERVERS = ("microsocks", "microhttpd", "mariadb")


def mean_gain(figure: str) -> Figure:
    return lambda results: statistics.geometric_mean(gain(name, figure)(results) for name in BIG_SERVERS)


OPERATION_GAINS = {"create-join": 60, "handoff": 35, "yield": 25}
UNHARMED = {"echo-1": "p50_us", "memcached": "cpu_us", "nginx": "cpu_us", "xz": "ms", "openmp": "ns"}

TARGETS = [
    *(
        at_most(f"{case}: CPU against {SIDES[side].title}", cost(case, "cpu_us", side), bound)
        for case in ("echo-1000", "echo-10000")
        for side, bound in {"epoll": 1.05, **dict.fromkeys(PEERS, 1)}.items()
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
    at_least("servers at 2,000 connections: less CPU, geometric mean", mean_gain("cpu_us"), 1.7),
    at_least("servers at 2,000 connections: lower p99, geometric mean", mean_gain("p99_us"), 3),
    *(
        at_most(f"{case}: CPU against kernel threads", cost(case, "cpu_us"), 1)
        for case in (*BIG_SERVERS, "stunnel", "apache-worker", "mariadb-rw")
    ),
    *(at_most(f"{case}: cost against native", cost(case, figure), 1.03) for case, figure in UNHARMED.items()),
    at_most("start-threaded: time added", added_ms("start-threaded"), 2, " ms"),
    at_most("start-plain: time added", added_ms("start-plain"), 0.5, " ms"),
    at_most("idle: wake-ups", own("idle", "wakeups"), 0, "/s"),
]
