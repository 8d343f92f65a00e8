"""Measurements of real servers. scripts.servers starts one, checks it, and gives it all its loads."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass

from ..servers.catalog import SERVERS
from .network import need_descriptors
from .processes import Failure, Figures, Program, Skipped
from .sides import ROOT

MISSING_PACKAGES = 77  # an exit status of scripts.servers
USUAL, MANY, FEW = 200, 1000, 64  # connections
OPEN_LOOP = (20, 70)  # percentages of the native capacity

LOAD_TITLES = {
    **{str(count): f"{count:,} connections" for count in (USUAL, MANY, FEW)},
    **{f"{percent}%": f"open loop at {percent}% of native capacity" for percent in OPEN_LOOP},
}


def at(load: int | str, figure: str) -> str:
    """The name of a figure of one of a server's loads."""
    return f"{load}:{figure}"


@dataclass(frozen=True)
class Loads:
    connections: tuple[int, ...] = (USUAL, MANY)
    open_loop: tuple[int, ...] = OPEN_LOOP
    seconds: int = 5
    shows_pids: bool = False

    def options(self, program: Program) -> list[str]:
        options = [f"--conns={','.join(map(str, self.connections))}", f"--seconds={self.seconds}"]
        if self.shows_pids:
            options.append("--show-pids")
        capacity = program.native.get(at(USUAL, "per_second"))
        if self.open_loop and (capacity or program.is_native):
            options.append(f"--open-loop={','.join(map(str, self.open_loop))}")
            if capacity:  # so that every side and run gets the same rates
                options.append(f"--capacity={capacity:.0f}")
        if library := program.settings.get("LD_PRELOAD"):
            options.append(f"--preload={library}")
            options += [
                f"--env={key}={value}" for key, value in program.env.items() if key.startswith("EASTIO_")
            ]
        return options

    def __call__(self, program: Program) -> Figures:
        if os.geteuid():
            raise Skipped("real servers need root")
        need_descriptors(4 * max(self.connections))
        argv = [sys.executable, "-m", "scripts.servers", program.path.name, *self.options(program)]
        done = subprocess.run(argv, cwd=ROOT, stdout=subprocess.PIPE, text=True)  # it has its own time limits
        if not done.stdout:
            raise Failure(f"scripts.servers ended with status {done.returncode}")
        result = json.loads(done.stdout)
        if not result["ok"]:
            raise (Skipped if done.returncode == MISSING_PACKAGES else Failure)(result["reason"])
        return {
            at(load, figure): got[key] * scale
            for load, got in result["loads"].items()
            for figure, key, scale in (
                ("cpu_us", "cpu_us_per_req", 1),
                ("per_second", "req_per_s", 1),
                ("busy_percent", "busy_percent", 1),
                ("p50_us", "p50_ms", 1000),
                ("p99_us", "p99_ms", 1000),
                ("kernel_threads", "threads", 1),
            )
            if got[key] is not None
        }


# Event loops have nothing to gain, and MariaDB counts once. The means are over all the others.
CONTROLS = ("memcached", "nginx")
THREADED = tuple(name for name in SERVERS if name not in (*CONTROLS, "mariadb-rw", "mariadb-pool"))

LOADS = {
    **dict.fromkeys(THREADED, Loads()),
    "mariadb": Loads((USUAL, FEW, MANY)),
    **dict.fromkeys(("mariadb-rw", *CONTROLS), Loads((USUAL,), open_loop=())),
}
