"""The few figures that a user needs in order to decide, each as a gain over kernel threads."""

import statistics
from collections.abc import Iterator

from .results import Results
from .servers import FEW, MANY, OPEN_LOOP, THREADED, USUAL, at
from .tables import number, table, times

MEAN = "geometric mean"
COLUMNS = {
    **{f"CPU, {count:,} connections": at(count, "cpu_us") for count in (USUAL, MANY)},
    **{
        f"{title} at {percent}%": at(f"{percent}%", figure)
        for percent in OPEN_LOOP
        for title, figure in (("CPU", "cpu_us"), ("p50", "p50_us"), ("p99", "p99_us"))
    },
}
OTHERS = [  # title, case, figure, the side that eastio is compared with
    (f"MariaDB point selects, {FEW} connections: CPU", "mariadb", at(FEW, "cpu_us"), "threads"),
    ("The same, against its own thread pool", "mariadb", at(FEW, "cpu_us"), "pool"),
    (f"Against its own thread pool at {MANY:,} connections", "mariadb", at(MANY, "cpu_us"), "pool"),
    ("MariaDB read-write transactions: CPU", "mariadb-rw", at(USUAL, "cpu_us"), "threads"),
    ("nginx, an event loop: CPU", "nginx", at(USUAL, "cpu_us"), "threads"),
    ("Echo, 10,000 connections: CPU", "echo-10000", "cpu_us", "threads"),
    ("The same, against an epoll loop", "echo-10000", "cpu_us", "epoll"),
    ("Echo, a connection per request: CPU", "short", "cpu_us", "threads"),
    ("Echo, one connection: p50", "echo-1", "p50_us", "threads"),
    ("Echo beside two spinning threads: p99", "spinners", "p99_us", "threads"),
    ("Create and join a thread: time", "create-join", "ns", "threads"),
    ("xz on two threads: time", "xz", "ms", "threads"),
]


def server_gains(results: Results, figure: str) -> dict[str, float]:
    """For each threaded server, the best at 200 connections first, and then their mean."""
    names = sorted(THREADED, key=lambda name: -results[name].gain(at(USUAL, "cpu_us")))
    gains = {name: results[name].gain(figure) for name in names}
    return gains | {MEAN: statistics.geometric_mean(gains.values())}


def summary(results: Results) -> Iterator[str]:
    """Raises KeyError if a figure was not measured."""
    columns = [server_gains(results, figure) for figure in COLUMNS.values()]
    yield (
        "Each figure is the kernel threads' cost over eastio's, so above 1x eastio is better. CPU is for each"
        " request. A percentage is an open-loop load at that share of the server's native capacity."
    )
    rows = [[name, *(times(column[name]) for column in columns)] for name in columns[0]]
    yield table([["server", *COLUMNS], *rows], text_columns=1)

    busy = {name: results[name].median("eastio", at(USUAL, "busy_percent")) for name in THREADED}
    if idle := [f"{name} ({number(percent)}% busy)" for name, percent in busy.items() if percent < 90]:
        yield f"On eastio, {USUAL} connections did not saturate {', '.join(idle)}."

    rows = [[title, times(results[case].gain(figure, against=side))] for title, case, figure, side in OTHERS]
    yield table([["other work", "gain"], *rows], text_columns=1)
