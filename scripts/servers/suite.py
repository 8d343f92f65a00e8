"""Run every server preloaded, and check that it stays on few kernel threads.

Installs the servers from Debian and conda-forge (with micromamba). Needs root.
Exit status: 0 ok, 1 failed, 2 bad usage, 77 none failed but some could not be installed.
"""

import argparse
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from .. import debian
from ..arguments import library, positives
from .catalog import SERVERS


@dataclass(frozen=True)
class Trial:
    server: str
    conns: int
    thread_limit: int


# These three block only where eastio can park, so they have no reason to need spare threads.
LEAN = ("microsocks", "microhttpd", "python")
TRIALS = [
    *(Trial(name, 200, 16 if name in LEAN else 64) for name in SERVERS),
    Trial("microsocks", 2000, 16),
    Trial("microhttpd", 2000, 16),
]


def passes(trial: Trial, preload: Path, workers: int, audits: bool) -> bool:
    # A process of its own, since a run enters a network namespace and kills all its children.
    command = [
        sys.executable,
        "-m",
        "scripts.servers",
        trial.server,
        f"--conns={trial.conns}",
        # Threads are counted throughout the warm-up, but only at the end of the measured load.
        "--warm-up=2",
        "--seconds=1",
        f"--preload={preload}",
        f"--env=EASTIO_WORKERS={workers}",
        f"--env=EASTIO_AUDIT={audits}",
    ]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if not done.stdout:
        sys.exit(f"{trial.server}: the run gave no result (exit status {done.returncode})")
    result = json.loads(done.stdout)
    threads = result["peak_threads"]
    ok = bool(result["ok"] and threads <= trial.thread_limit)
    detail = result["reason"] or f"{threads} kernel threads (limit {trial.thread_limit})"
    title = f"{trial.server}, {trial.conns} connections, workers={workers}"
    print(f"{'ok  ' if ok else 'FAIL'} {title}: {detail}", flush=True)
    return ok


def load_passes() -> bool:
    command = [sys.executable, "-m", "unittest", "scripts.servers.test_load"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    verdict = f"FAIL {done.stderr}" if done.returncode else "ok   the load notices a faulty server"
    print(verdict, flush=True)
    return not done.returncode


def installs_from_conda(name: str) -> bool:
    try:
        if conda := SERVERS[name].conda:
            conda.install()
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"skip {name}: cannot install it: {error}", flush=True)
        return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m scripts.servers.suite", description=__doc__)
    parser.add_argument("servers", nargs="*", metavar="NAME", help="default: all")
    parser.add_argument("--preload", type=library, required=True, metavar="LIB")
    parser.add_argument("--workers", type=positives, default=[1, 4], metavar="N,N")
    parser.add_argument("--audit", action="store_true", help="fail if a system call escapes the patches")
    args = parser.parse_args()
    names = " ".join(args.servers).lower().replace(",", " ").split() or list(SERVERS)
    if unknown := [name for name in names if name not in SERVERS]:
        parser.error(f"unknown server {unknown[0]!r}; choose from {', '.join(SERVERS)}")

    debian.install(sorted({package for name in names for package in SERVERS[name].debian_packages()}))
    installed = list(filter(installs_from_conda, names))
    outcomes = [load_passes()] + [
        passes(trial, args.preload, workers, args.audit)
        for trial in TRIALS
        if trial.server in installed
        for workers in args.workers
    ]
    print(f"{outcomes.count(True)} passed, {outcomes.count(False)} failed")
    lacks_a_named_server = bool(args.servers) and installed != names
    return 1 if not all(outcomes) else 77 if lacks_a_named_server else 0


if __name__ == "__main__":
    sys.exit(main())
