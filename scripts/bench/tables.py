"""Markdown tables, aligned so that they also read well in a terminal."""

from .results import Outcome


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def times(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio < 10 else f"{number(ratio)}x"


def table(rows: list[list[str]], text_columns: int) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * (width - 1) + ("-" if at < text_columns else ":") for at, width in enumerate(widths)]

    def line(row: list[str]) -> str:
        cells = (f"{cell:{'<' if at < text_columns else '>'}{widths[at]}}" for at, cell in enumerate(row))
        return f"| {' | '.join(cells)} |"

    return "\n".join(map(line, [rows[0], rule, *rows[1:]]))


def cell(outcome: Outcome, side: str, figure: str) -> str:
    if not outcome.has(side, figure):
        return "FAILED" if side in outcome.failures else ""
    values, median = outcome.values(side, figure), outcome.median(side, figure)
    spread = (max(values) - min(values)) / 2 / abs(median or 1)
    return f"{number(median)} ±{spread:.0%}" if spread else number(median)
