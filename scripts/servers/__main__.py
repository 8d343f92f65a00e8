"""Run one real server, optionally under LD_PRELOAD; print one JSON line.

A run is: start, check, load, check again, stop. A check holds --conns
connections open at once and asks each for something different, so starved
connections and crossed replies fail it. The second check's connections stay
open during the stop, so shutdown has to wake threads that are blocked on them.

There is a closed-loop load for each number in --conns, and an open-loop load for
each in --open-loop. "loads" has the figures of all; the first's are at the top too.

Needs root. Everything runs in a private network namespace that has only
loopback. The server gets one CPU; the load, the backend and this program another.
Exit status: 0 ok, 1 failed, 2 bad usage, 77 packages missing.
"""

import argparse
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

from .. import debian
from ..arguments import assignment, library, not_negative, positive, positives
from .catalog import SERVERS
from .processes import workspace
from .run import run


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python3 -m scripts.servers", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("name", nargs="?", choices=SERVERS, metavar="NAME")
    parser.add_argument("--list", action="store_true", help="list servers and their packages")
    parser.add_argument("--preload", type=library, metavar="LIB", help="LD_PRELOAD, for the server only")
    parser.add_argument("--conns", type=positives, default=[200], metavar="N,N")
    parser.add_argument("--seconds", type=positive, default=5, metavar="S", help="of each measured load")
    parser.add_argument("--warm-up", type=not_negative, metavar="S", help="default: what the server needs")
    parser.add_argument(
        "--open-loop",
        type=positives,
        default=[],
        metavar="P,P",
        help="percentages of the capacity, on the first number of connections",
    )
    parser.add_argument(
        "--capacity", type=positive, metavar="RATE", help="requests a second; default: the first load's"
    )
    parser.add_argument("--show-pids", action="store_true", help="print them as each measured load starts")
    parser.add_argument(
        "--env",
        type=assignment,
        action="append",
        default=[],
        metavar="K=V",
        help="for the server only; repeatable",
    )
    parser.add_argument("--strace", type=Path, metavar="FILE", help="trace the server into FILE")
    parser.add_argument("--keep", action="store_true", help="keep the temp dir (config and logs)")
    args = parser.parse_args()
    if not args.list and not args.name:
        parser.error("give a NAME or --list")
    if args.name and args.open_loop and not SERVERS[args.name].has_open_loop:
        parser.error(f"{args.name} has no open loop")
    return args


def main() -> int:
    args = parse_args()
    if args.list:
        for name, kind in SERVERS.items():
            print(f"{name:14} {kind.__doc__}  [{kind.conda.package if kind.conda else kind.packages}]")
        return 0
    result: dict[str, Any] = dict(
        name=args.name,
        ok=False,
        reason="",
        req_per_s=None,
        p50_ms=None,
        p99_ms=None,
        errors=None,
        peak_threads=None,
        peak_pss_kb=None,
        cpu_s=None,
        clean_exit=False,
        cpu_us_per_req=None,
        busy_percent=None,
        stop_s=None,
        loads={},
    )
    kind = SERVERS[args.name]
    missing = debian.missing(kind.debian_packages())
    if kind.conda and not kind.conda.is_installed:
        missing.append(f"{kind.conda.package} (conda-forge)")
    if missing:
        print(json.dumps(result | {"reason": f"missing packages: {' '.join(missing)}"}))
        return 77
    if os.geteuid():
        sys.exit("a run needs root, for its private network namespace")
    with workspace(f"servers-{args.name}-", args.keep) as root:
        run(kind(root, max(args.conns)), args, result)
        if args.strace:
            time.sleep(0.3)  # let the tracer flush
    print(json.dumps(result))
    return 0 if result["ok"] else 1


if __name__ == "__main__":
    sys.exit(main())
