"""Building the peers, and running one case's sides in turn."""

import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from .cases import Case
from .processes import CPUS, Failure, Program, Skipped
from .results import Outcome
from .sides import PEER_SOURCES, SIDES


def progress(text: str, end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)


def build(name: str) -> bool:
    """Build a side if it is a peer. False if its toolchain is missing."""
    if not (command := SIDES[name].build):
        return True
    if not shutil.which(command[0]):
        progress(f"skipping {name}: there is no `{command[0]}` on PATH")
        return False
    progress(f"building {name}")
    if subprocess.run(command, cwd=PEER_SOURCES / name).returncode:
        raise SystemExit(f"cannot build {name}; --sides leaves it out")
    return True


def current_commit() -> str:
    return subprocess.getoutput("git describe --always --dirty 2>/dev/null") or "unknown"


def program_for(case: Case, side: str, libraries: Mapping[str, Path], so_far: Outcome) -> Program:
    if case.cpus > len(CPUS):
        raise Skipped(f"it needs {case.cpus} CPUs")
    preload = {"LD_PRELOAD": str(libraries[side])} if side in libraries else {}
    path = SIDES[side].programs[case.workload]
    settings, native = {**case.settings, **preload}, so_far.runs.get("threads", [{}])[0]
    return Program(path, CPUS[: case.cpus], [case.workload], settings, side == "threads", native)


def run_case(case: Case, sides: Sequence[str], runs: int, libraries: Mapping[str, Path]) -> Outcome:
    """`libraries` has what each preloaded side preloads."""
    outcome = Outcome(current_commit())
    for run in range(1 if case.once else runs):
        # Changing the order keeps a drift in the machine's speed from favouring one side.
        for side in reversed(sides) if run % 2 else sides:
            if side in outcome.failures:
                continue
            try:
                figures = case.measure(program_for(case, side, libraries, outcome))
            except Skipped as reason:
                progress(f" skipped: {reason}", end="")
                return Outcome(outcome.commit, skipped=str(reason))
            except (Failure, OSError, subprocess.SubprocessError) as error:
                progress(f" [{side} failed: {error}]", end="")
                outcome.failures[side] = str(error)
                outcome.runs.pop(side, None)
            else:
                progress(".", end="")
                outcome.runs.setdefault(side, []).append(figures)
    return outcome
