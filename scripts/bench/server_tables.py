"""The real servers' full tables: one for each load."""

import statistics
from collections.abc import Iterator

from .cases import FIGURE_TITLES
from .results import Results
from .servers import LOAD_TITLES, LOADS, THREADED, at
from .sides import SIDES
from .tables import cell, table, times

SHOWN = ("cpu_us", "per_second", "busy_percent", "p50_us", "p99_us", "kernel_threads")


def load_rows(results: Results, load: str) -> Iterator[list[str]]:
    cpu, gains = at(load, "cpu_us"), []
    for name in filter(results.__contains__, LOADS):
        outcome, label = results[name], name
        for side in (side for side in SIDES if outcome.has(side, cpu)):
            gain = outcome.gain(cpu, side) if side != "threads" and outcome.has("threads", cpu) else None
            if gain and side == "eastio" and name in THREADED:
                gains.append(gain)
            cells = (cell(outcome, side, at(load, figure)) for figure in SHOWN)
            yield [label, SIDES[side].title, times(gain) if gain else "", *cells]
            label = ""
    if len(gains) > 1:
        mean = times(statistics.geometric_mean(gains))
        yield [f"geometric mean of {len(gains)}", SIDES["eastio"].title, mean, *[""] * len(SHOWN)]


def server_sections(results: Results) -> Iterator[str]:
    heading = ["server", "side", "less CPU", *(FIGURE_TITLES[figure] for figure in SHOWN)]
    for load, title in LOAD_TITLES.items():
        if rows := list(load_rows(results, load)):
            yield f"### Real servers, {title}\n\n{table([heading, *rows], text_columns=2)}"
