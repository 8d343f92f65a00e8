"""Run those of glibc's thread tests that pass natively, with the library preloaded.

The first call fetches and builds them. The summary also counts the cases in which a thread was
bound or the process stayed native, since such a pass says less about fibers.
"""

import argparse
import re
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..arguments import assignment, library, positive, positives
from . import cache
from .build import CPUS, matches
from .sandbox import Case, Result, execute

FALLBACKS = {
    "a bound thread": re.compile(r"eastio: thread \d+ bound: (.*)"),
    "a native process": re.compile(r"eastio: running on kernel threads: (.*)"),
}


def require_loadable(env: dict[str, str], timeout: int) -> None:
    """The loader only warns about a library that it cannot preload, and every case would pass."""
    probe = execute(Case("probe", ["/bin/cat", "/proc/self/maps"]), timeout, env)
    if probe.failure or "cannot be preloaded" in probe.output:
        sys.exit(f"cannot preload {env['LD_PRELOAD']}: {probe.failure} {probe.output:.300}")


def run_round(cases: list[Case], env: dict[str, str], timeout: int, jobs: int, logs: Path) -> list[Result]:
    def run(case: Case) -> Result:
        result = execute(case, timeout, env)
        if result.failure:
            logs.mkdir(exist_ok=True)
            (logs / f"{case.name.replace('/', '_')}.log").write_text(result.output)
            print(f"FAIL {case.name}: {result.failure}\n", end="", flush=True)
        return result

    with ThreadPoolExecutor(jobs) as pool:
        return list(pool.map(run, cases))


def print_fallbacks(results: list[Result]) -> None:
    for kind, pattern in FALLBACKS.items():
        cases = [set(found) for result in results if (found := pattern.findall(result.output))]
        print(f"  {len(cases)} of {len(results)} cases had {kind}")
        for reason, count in Counter(reason for case in cases for reason in case).most_common():
            print(f"  {count:5} {reason}")


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m scripts.conformance", description=__doc__)
    parser.add_argument("--preload", type=library, required=True, metavar="LIB")
    parser.add_argument("--workers", type=positives, default=[1, 4], metavar="N,N", help="default 1,4")
    parser.add_argument("--rounds", type=positive, default=1, metavar="N", help="runs for each worker count")
    parser.add_argument("--only", action="append", metavar="GLOB", help="may be repeated")
    parser.add_argument("--timeout", type=positive, default=30, metavar="S", help="default 30")
    parser.add_argument("--env", type=assignment, action="append", default=[], metavar="K=V")
    parser.add_argument("--jobs", type=positive, default=4 * CPUS, metavar="N", help="cases at once")
    return parser.parse_args()


def main() -> int:
    args = parse_args()
    globs = args.only or ["*"]
    if not (cases := [case for case in cache.cases(args.jobs) if matches(case.name, globs)]):
        sys.exit(f"no case in {cache.MANIFEST} matches {' '.join(globs)}")
    env = {"EASTIO_LOG": "info", **dict(args.env), "LD_PRELOAD": str(args.preload)}
    require_loadable(env, args.timeout)

    logs = Path(tempfile.mkdtemp(prefix="eastio-conformance-"))
    results: list[Result] = []
    for workers in args.workers:
        for number in range(1, args.rounds + 1):
            print(f"workers={workers}, round {number} of {args.rounds}", flush=True)
            latest = run_round(
                cases,
                env | {"EASTIO_WORKERS": str(workers)},
                args.timeout,
                args.jobs,
                logs / f"workers{workers}-round{number}",
            )
            print_fallbacks(latest)
            results += latest
    if failed := sum(bool(result.failure) for result in results):
        print(f"output of the failing cases: {logs}")
    else:
        logs.rmdir()
    print(f"{len(results) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
