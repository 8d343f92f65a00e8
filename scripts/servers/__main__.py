"""Run one real server, optionally under LD_PRELOAD; print one JSON line.

A run is: start, check, load, check again, stop. A check holds --conns
connections open at once and asks each for something different, so starved
connections and crossed replies fail it. The second check's connections stay
open during the stop, so shutdown has to wake threads that are blocked on them.

Needs root. Everything runs in a private network namespace that has only
loopback. The server gets one CPU; the load, the backend and this program another.
Exit status: 0 ok, 1 failed, 2 bad usage, 77 Debian packages missing.
"""

import argparse
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

from .. import debian
from ..arguments import assignment, library, positive
from .catalog import SERVERS
from .processes import workspace
from .run import run


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python3 -m scripts.servers", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("name", nargs="?", choices=SERVERS, metavar="NAME")
    parser.add_argument("--list", action="store_true", help="list servers and their Debian packages")
    parser.add_argument("--preload", type=library, metavar="LIB", help="LD_PRELOAD, for the server only")
    parser.add_argument("--conns", type=positive, default=200, metavar="N")
    parser.add_argument("--seconds", type=positive, default=3, metavar="S")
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
    return args


def main() -> int:
    args = parse_args()
    if args.list:
        for name, kind in SERVERS.items():
            print(f"{name:14} {kind.__doc__}  [{kind.packages}]")
        return 0
    result: dict[str, Any] = dict(
        name=args.name,
        ok=False,
        reason="",
        req_per_s=None,
        p99_ms=None,
        errors=None,
        peak_threads=None,
        peak_pss_kb=None,
        cpu_s=None,
        clean_exit=False,
        cpu_us_per_req=None,
        stop_s=None,
    )
    if missing := debian.missing(SERVERS[args.name].packages.split()):
        print(json.dumps(result | {"reason": f"missing packages: {' '.join(missing)}"}))
        return 77
    if os.geteuid():
        sys.exit("a run needs root, for its private network namespace")
    with workspace(f"servers-{args.name}-", args.keep) as root:
        run(SERVERS[args.name](root, args.conns), args, result)
        if args.strace:
            time.sleep(0.3)  # let the tracer flush
    print(json.dumps(result))
    return 0 if result["ok"] else 1


if __name__ == "__main__":
    sys.exit(main())
