"""Runs one case in its own directory and PID, mount, IPC and network namespaces.

A case sees only loopback, resolves names from a two-line hosts file, and can neither set
the clock nor take a real-time priority.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

INIT = Path(__file__).resolve().with_name("init.py")


@dataclass(frozen=True)
class Case:
    name: str
    argv: list[str]
    env: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Result:
    case: Case
    failure: str  # empty for a pass
    output: str


def execute(case: Case, timeout: float, extra_env: dict[str, str]) -> Result:
    with tempfile.TemporaryDirectory(prefix="case-") as name:
        box = Path(name)
        home = box / "tmp"
        home.mkdir()
        (home / "Makefile").write_text("# tst-cancel4 opens and reads this file.\n")
        (box / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n::1 ip6-localhost\n")
        (box / "nsswitch.conf").write_text("hosts: files\n")
        env = {
            "PATH": "/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "HOME": str(home),
            "TMPDIR": str(home),
            **case.env,
            **extra_env,
        }
        command = [
            "unshare",
            *(["--map-root-user"] if os.geteuid() else []),
            *"--net --ipc --pid --mount-proc --kill-child".split(),
            sys.executable,
            "-IS",
            str(INIT),
            name,
            f"{timeout:g}",
            json.dumps(env),
            *case.argv,
        ]
        with (box / "output").open("w+", errors="replace") as file:
            subprocess.run(
                command,
                cwd=home,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
                check=False,
            )
            file.seek(0)
            output = file.read(1 << 20)
        if not (box / "verdict").exists():
            sys.exit(f"{case.name}: cannot set up the namespaces:\n{output}")
        return Result(case, (box / "verdict").read_text(), output)
