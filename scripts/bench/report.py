"""The full report: every figure, the targets, and what was not measured."""

from collections.abc import Iterator, Mapping

from .cases import FIGURE_TITLES, GROUPS, Case
from .results import Results
from .server_tables import server_sections
from .sides import SIDES
from .tables import cell, number, table
from .targets import TARGETS


def group_table(cases: Mapping[str, Case], results: Results, described: bool) -> str:
    sides = [s for s in SIDES if any(s in results[c].runs or s in results[c].failures for c in cases)]
    rows = [["case", "figure", *(SIDES[side].title for side in sides)]]
    for name, case in cases.items():
        label = f"`{name}`: {case.about}" if described else name
        for figure in case.shown.split():
            rows.append([label, FIGURE_TITLES[figure], *(cell(results[name], s, figure) for s in sides)])
            label = ""
    return table(rows, text_columns=2)


def target_rows(results: Results, complete: bool) -> Iterator[list[str]]:
    for target in TARGETS:
        goal = f"{'≤' if target.at_most else '≥'} {target.bound:g}{target.unit}"
        try:
            value, worst = target.worst(results)
        except KeyError:
            if complete:
                yield [target.about, goal, "", "not measured"]
        else:
            yield [
                target.about + (f" ({worst})" if worst else ""),
                goal,
                number(value) + target.unit,
                "met" if target.met_by(value) else "missed",
            ]


def sections(results: Results, complete: bool, described: bool = False) -> Iterator[str]:
    """A complete report also lists the targets that were not measured."""
    yield from server_sections(results)
    for title, group in GROUPS.items():
        if cases := {
            name: case for name, case in group.items() if name in results and not results[name].skipped
        }:
            yield f"### {title}\n\n{group_table(cases, results, described)}"
    if rows := list(target_rows(results, complete)):
        yield "### Targets\n\n" + table([["target", "goal", "figure", "verdict"], *rows], text_columns=1)
    notes = [
        f"- {name} was skipped: {outcome.skipped}" for name, outcome in results.items() if outcome.skipped
    ]
    for name, outcome in results.items():
        notes += [f"- {name} failed on {SIDES[side].title}: {why}" for side, why in outcome.failures.items()]
    if notes:
        yield "### Not measured\n\n" + "\n".join(notes)
