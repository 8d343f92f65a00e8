"""The headline chart, as SVG: a panel of bars for each of a few figures."""

from collections.abc import Iterator

from .report import number
from .results import Outcome, Results
from .sides import SIDES

PANELS = [  # title, case, figure, the divisor that gives the title's unit
    ("CPU per echo, 10,000 connections (µs)", "echo-10000", "cpu_us", 1),
    ("p99 latency, 10,000 connections (ms)", "echo-10000", "p99_us", 1000),
    ("CPU per short connection (µs)", "short", "cpu_us", 1),
    ("Create and join a thread (ns)", "create-join", "ns", 1),
    ("Hand-off between two threads (ns)", "handoff", "ns", 1),
    ("Memory per parked thread (KB)", "park-10000", "kb_each", 1),
]
COLOURS = {"threads": "#c2571a", "eastio": "#1769c4", "api": "#74a9e6"}
PEER_COLOUR = "#aab1ba"
CAPTION = (
    "Lower is better. Kernel threads and eastio run the same binary; each other side has its own program."
)
COLUMNS, PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, ROW, MARGIN = 3, 320, 100, 150, 21, 16


def panel(title: str, outcome: Outcome, figure: str, divisor: int) -> Iterator[str]:
    values = {side: outcome.median(side, figure) / divisor for side in SIDES if side in outcome.runs}
    yield f'<text y="12" font-weight="bold">{title}</text>'
    for row, (side, value) in enumerate(values.items(), start=1):
        top, width = row * ROW + 4, max(1, BAR_WIDTH * value / max(values.values()))
        colour = COLOURS.get(side, PEER_COLOUR)
        yield f'<text x="{LABEL_WIDTH - 6}" y="{top + 12}" text-anchor="end">{SIDES[side].title}</text>'
        yield f'<rect x="{LABEL_WIDTH}" y="{top}" width="{width:.1f}" height="15" fill="{colour}"/>'
        yield f'<text x="{LABEL_WIDTH + width + 5:.1f}" y="{top + 12}">{number(value)}</text>'


def chart(results: Results) -> str:
    panel_height = (max(len(results[case].runs) for _, case, _, _ in PANELS) + 2) * ROW
    width, height = COLUMNS * PANEL_WIDTH + MARGIN, len(PANELS) // COLUMNS * panel_height + 3 * MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"'
        ' font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{MARGIN}" y="{height - MARGIN}" fill="#59636e">{CAPTION}</text>',
    ]
    for at, (title, case, figure, divisor) in enumerate(PANELS):
        x, y = MARGIN + at % COLUMNS * PANEL_WIDTH, MARGIN + at // COLUMNS * panel_height
        parts += [
            f'<g transform="translate({x} {y})">',
            *panel(title, results[case], figure, divisor),
            "</g>",
        ]
    return "\n".join([*parts, "</svg>\n"])
