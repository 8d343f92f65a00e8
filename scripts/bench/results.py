"""What was measured, and its JSON file."""

import json
import statistics
from dataclasses import asdict, dataclass, field

from .processes import Figures
from .sides import ROOT

RESULTS_FILE = ROOT / "target/bench.json"


@dataclass
class Outcome:
    """One case, with all its sides from one run of the driver."""

    commit: str
    runs: dict[str, list[Figures]] = field(default_factory=dict)  # by side
    failures: dict[str, str] = field(default_factory=dict)  # by side; such a side has no runs
    skipped: str = ""

    def has(self, side: str, figure: str) -> bool:
        return side in self.runs and all(figure in run for run in self.runs[side])

    def values(self, side: str, figure: str) -> list[float]:
        return [run[figure] for run in self.runs[side]]

    def median(self, side: str, figure: str) -> float:
        return statistics.median(self.values(side, figure))

    def gain(self, figure: str, side: str = "eastio", against: str = "threads") -> float:
        return self.median(against, figure) / self.median(side, figure)


Results = dict[str, Outcome]  # by case


def stored() -> Results:
    if not RESULTS_FILE.exists():
        return {}
    return {name: Outcome(**fields) for name, fields in json.loads(RESULTS_FILE.read_text()).items()}


def store(name: str, outcome: Outcome) -> None:
    """Replace the whole case, so that no ratio is ever taken across two runs."""
    results = stored() | {name: outcome}
    RESULTS_FILE.parent.mkdir(exist_ok=True)
    RESULTS_FILE.write_text(json.dumps(results, default=asdict, indent=1))
