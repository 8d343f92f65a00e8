"""The headline chart, as SVG: the real servers' gains, and below them a few figures against the peers."""

from collections.abc import Iterator

from .results import Results
from .servers import MANY, OPEN_LOOP, USUAL, at
from .sides import SIDES
from .summary import MEAN, server_gains
from .tables import number, times

GAIN_PANELS = {
    f"Less CPU per request, {USUAL} connections": at(USUAL, "cpu_us"),
    f"Less CPU per request, {MANY:,} connections": at(MANY, "cpu_us"),
    f"Lower p99 at {OPEN_LOOP[-1]}% of native capacity": at(f"{OPEN_LOOP[-1]}%", "p99_us"),
}
PEER_PANELS = {  # case and figure
    "CPU per echo, 10,000 connections (µs)": ("echo-10000", "cpu_us"),
    "Create and join a thread (ns)": ("create-join", "ns"),
    "Memory per parked thread (KB)": ("park-10000", "kb_each"),
}
DRAWN = [side for side in SIDES if side != "baseline"]
GAIN_CAPTION = "Unmodified servers on one core. The line is kernel threads, and longer is better."
PEER_CAPTION = "Shorter is better. Kernel threads and eastio run the same binary; the others have their own."
COLOURS = {"threads": "#c2571a", "eastio": "#1769c4", "api": "#74a9e6"}
PEER_COLOUR, MEAN_COLOUR = "#aab1ba", "#0b3d78"
PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, ROW, MARGIN = 320, 104, 150, 21, 16
LONGEST_GAIN = 4  # a larger one is cut off, so that it does not flatten the rest


def bar(row: int, label: str, share: float, colour: str, value: str) -> Iterator[str]:
    top, width = row * ROW + 4, max(1, BAR_WIDTH * min(share, 1))
    yield f'<text x="{LABEL_WIDTH - 6}" y="{top + 12}" text-anchor="end">{label}</text>'
    yield f'<rect x="{LABEL_WIDTH}" y="{top}" width="{width:.1f}" height="15" fill="{colour}"/>'
    yield f'<text x="{LABEL_WIDTH + width + 5:.1f}" y="{top + 12}">{"» " * (share > 1)}{value}</text>'


def gain_panel(gains: dict[str, float]) -> Iterator[str]:
    full = min(max(1, *gains.values()), LONGEST_GAIN)
    x, bottom = LABEL_WIDTH + BAR_WIDTH / full, (len(gains) + 1) * ROW + 2
    yield f'<path d="M{x:.1f} {ROW}V{bottom}" stroke="{COLOURS["threads"]}" stroke-width="1.5"/>'
    for row, (name, gain) in enumerate(gains.items(), start=1):
        yield from bar(
            row, name, gain / full, MEAN_COLOUR if name == MEAN else COLOURS["eastio"], times(gain)
        )


def peer_panel(values: dict[str, float]) -> Iterator[str]:
    for row, (side, value) in enumerate(values.items(), start=1):
        share = value / max(values.values())
        yield from bar(row, SIDES[side].title, share, COLOURS.get(side, PEER_COLOUR), number(value))


def chart(results: Results) -> str:
    """Raises KeyError if a figure was not measured."""
    gains = {title: server_gains(results, figure) for title, figure in GAIN_PANELS.items()}
    peers = {
        title: {side: results[case].median(side, figure) for side in DRAWN if side in results[case].runs}
        for title, (case, figure) in PEER_PANELS.items()
    }
    parts, top = [], MARGIN
    for panels, draw, caption in ((gains, gain_panel, GAIN_CAPTION), (peers, peer_panel, PEER_CAPTION)):
        for column, (title, values) in enumerate(panels.items()):
            parts += [
                f'<g transform="translate({MARGIN + column * PANEL_WIDTH} {top})">',
                f'<text y="12" font-weight="bold">{title}</text>',
                *draw(values),
                "</g>",
            ]
        top += (max(map(len, panels.values())) + 2) * ROW
        parts.append(f'<text x="{MARGIN}" y="{top}" fill="#59636e">{caption}</text>')
        top += ROW
    width = len(gains) * PANEL_WIDTH + MARGIN
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {top}" width="{width}"'
        ' font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328">'
    )
    return "\n".join([opening, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])
