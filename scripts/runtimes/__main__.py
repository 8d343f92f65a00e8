"""Run real runtimes and tools natively and preloaded, check their results, and count their kernel threads.

Installs them from Debian, conda-forge (with micromamba) and crates.io. Needs root: each run has a
private network namespace with only loopback. EASTIO_ variables reach the preloaded programs.
Exit status: 0 ok, 1 failed, 2 bad usage, 77 none failed but some could not be installed.
"""

import argparse
import os
import subprocess
import sys

from ..arguments import library
from . import trial, verdict
from .catalog import RUNTIMES
from .publish import Row, publish, surroundings
from .runtime import Runtime


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python3 -m scripts.runtimes", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all")
    parser.add_argument("--preload", type=library, metavar="LIB", help="without it, run only natively")
    parser.add_argument("--list", action="store_true", help="list the runtimes and what is checked")
    parser.add_argument("--publish", action="store_true", help="rewrite the table in docs/compatibility.md")
    parser.add_argument("--keep", action="store_true", help="keep each run's directory (config and logs)")
    args = parser.parse_intermixed_args()
    names = " ".join(args.names).lower().replace(",", " ").split() or list(RUNTIMES)
    if unknown := [name for name in names if name not in RUNTIMES]:
        parser.error(f"unknown runtime {unknown[0]!r}; choose from {', '.join(RUNTIMES)}")
    args.kinds = [kind for name, kind in RUNTIMES.items() if name in names]
    if args.publish and not (args.preload and len(args.kinds) == len(RUNTIMES)):
        parser.error("--publish needs --preload and every runtime")
    return args


def installs(kind: type[Runtime]) -> bool:
    try:
        for source in kind.sources:
            source.install()
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"skip {kind.name}: cannot install it: {error}", flush=True)
        return False
    return True


def report(kind: type[Runtime], side: str, outcome: trial.Trial, failure: str) -> None:
    details = [
        failure,
        f"{outcome.kernel_threads} kernel threads" if outcome.kernel_threads else "",
        f"bound {calls}" if (calls := verdict.binding_calls(outcome)) else "",
    ]
    print(
        f"{'FAIL' if failure else 'ok  '} {kind.name}, {side}: {'; '.join(filter(None, details))}", flush=True
    )
    if outcome.failure:
        own_lines = [line for line in outcome.log.splitlines() if not line.startswith("eastio: thread ")]
        for line in own_lines[-8:]:
            print(f"     | {line:.200}", flush=True)


def passing_row(kind: type[Runtime], args: argparse.Namespace) -> Row | None:
    native = trial.run(kind, None, args.keep)
    report(kind, "native", native, failure := verdict.native_failure(native))
    preloaded = trial.Trial()
    if args.preload and not failure:
        preloaded = trial.run(kind, args.preload, args.keep)
        report(kind, "preloaded", preloaded, failure := verdict.preloaded_failure(kind, native, preloaded))
    return None if failure else Row(kind, native.kernel_threads, preloaded.kernel_threads)


def main() -> int:
    args = parse_args()
    if args.list:
        for kind in args.kinds:
            print(f"{kind.name:15} {kind.checked}")
        return 0
    if os.geteuid():
        sys.exit("a run needs root, for its private network namespace")
    if args.publish:
        surroundings()  # fail now, not after the run
    installed = list(filter(installs, args.kinds))  # all first, since a trial leaves the network for good
    rows = [row for kind in installed if (row := passing_row(kind, args))]
    failed, skipped = len(installed) - len(rows), len(args.kinds) - len(installed)
    print(f"{len(rows)} passed, {failed} failed, {skipped} skipped")
    if args.publish:
        if failed or skipped:
            sys.exit("cannot publish: every runtime must pass")
        publish(rows)
    return 1 if failed else 77 if skipped else 0


if __name__ == "__main__":
    sys.exit(main())
