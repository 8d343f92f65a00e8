"""Run each side of each case in turn, and print the medians and the targets.

The exit status is 1 if a side crashed, hung or gave a wrong answer. A missed target does not change it.
"""

import argparse
import fnmatch
import resource
import signal
import sys
import time
from collections.abc import Callable, Collection
from dataclasses import replace

from ..arguments import library, positive
from .cases import CASES, Case, real
from .publish import publish
from .report import sections
from .results import Results, store, stored
from .runner import build, progress, run_case
from .servers import LOADS, USUAL, Loads
from .sides import ROOT, SIDES


def some_of(names: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        chosen: set[str] = set()
        for pattern in text.lower().replace(",", " ").split() or [text]:
            if not (matches := fnmatch.filter(names, pattern)):
                raise argparse.ArgumentTypeError(f"{pattern!r} matches none of: {', '.join(names)}")
            chosen.update(matches)
        return [name for name in names if name in chosen]

    return parse


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m scripts.bench", description=__doc__)
    add = parser.add_argument
    add("--only", type=some_of(CASES), metavar="CASES", help="names or globs, with commas")
    add("--skip", type=some_of(CASES), default=[], metavar="CASES", help="cases to leave out")
    add("--sides", type=some_of(SIDES), default=list(SIDES), help=", ".join(SIDES))
    add("--runs", type=positive, metavar="N", help="runs of each side (default 3, or 1 with --quick)")
    add(
        "--quick",
        action="store_true",
        help=f"for tuning: only real servers, only the closed loop at {USUAL} connections; prints their pids",
    )
    add("--seconds", type=positive, default=Loads.seconds, metavar="S", help="of each load on a real server")
    add("--library", default=str(ROOT / "target/release/libeastio.so"), help="what the eastio side preloads")
    add("--baseline", type=library, metavar="LIB", help="an earlier build, for the side of that name")
    add("--list", action="store_true", help="list the cases and their sides")
    add("--stored", action="store_true", help="measure nothing, and use the stored results")
    add("--publish", action="store_true", help="write all stored results into docs/")
    args = parser.parse_args()
    args.only = [name for name in args.only or (LOADS if args.quick else CASES) if name not in args.skip]
    args.runs = args.runs or (1 if args.quick else 3)
    args.is_trial = args.quick or args.seconds < Loads.seconds  # its results are not stored
    if args.quick and (others := [name for name in args.only if name not in LOADS]):
        parser.error(f"--quick measures only real servers, and {others[0]} is not one")
    if args.is_trial and args.publish:
        parser.error(f"--publish cannot go with --quick, or with loads of less than {Loads.seconds} s")
    if not args.baseline:
        args.sides = [side for side in args.sides if side != "baseline"]
    if "eastio" in args.sides and not (args.list or args.stored):
        try:
            args.library = library(args.library)
        except argparse.ArgumentTypeError as error:
            parser.error(str(error))
    return args


def adjusted(name: str, args: argparse.Namespace) -> Case:
    if name not in LOADS:
        return CASES[name]
    loads = Loads((USUAL,), open_loop=(), shows_pids=True) if args.quick else LOADS[name]
    return real(name, replace(loads, seconds=args.seconds))


def measure(args: argparse.Namespace) -> Results:
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    built = [
        side for side in args.sides if any(side in CASES[name].sides for name in args.only) and build(side)
    ]
    plan = {name: sides for name in args.only if (sides := [s for s in CASES[name].sides if s in built])}
    if not plan:
        sys.exit("none of these cases runs on these sides; see --list")
    results: Results = {}
    libraries = {"eastio": args.library, "baseline": args.baseline}
    for at, (name, sides) in enumerate(plan.items(), start=1):
        progress(f"[{at}/{len(plan)}] {name} ", end="")
        start = time.monotonic()
        results[name] = run_case(adjusted(name, args), sides, args.runs, libraries)
        if not args.is_trial:
            store(name, results[name])
        progress(f" {time.monotonic() - start:.1f} s")
    return results


def main() -> int:
    args = parse_args()
    if args.list:
        for name in args.only:
            print(f"{name:20} {CASES[name].about:46} {' '.join(CASES[name].sides)}")
        return 0
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # unwinding stops the running server
        signal.signal(number, lambda signum, _: sys.exit(128 + signum))
    results = (
        {name: got for name, got in stored().items() if name in args.only} if args.stored else measure(args)
    )
    if not results:
        sys.exit("no results are stored for these cases")
    for section in sections(results, complete=len(args.only) == len(CASES)):
        print(f"\n{section}")
    if args.publish:
        publish(stored())
    return int(any(outcome.failures for outcome in results.values()))


if __name__ == "__main__":
    sys.exit(main())
