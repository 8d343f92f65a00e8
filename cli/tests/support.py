"""Starting programs on fibers, and running the command against them."""

import json
import os
import resource
import socket
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

EASTIO = Path(os.environ["EASTIO"]).resolve()
LIBRARY = EASTIO.with_name("libeastio.so")
SUBJECT = Path(os.environ["PROGRAMS"]).resolve() / "cli/tests/subject"
SERVER = Path(os.environ["PROGRAMS"]).resolve() / "bench/servers/threads"
TIME_LIMIT = 60

Word = str | int | Path
Result = TypeVar("Result")


def run(*command: Word, **options: Any) -> subprocess.CompletedProcess[str]:  # noqa: ANN401
    words = [str(word) for word in command]
    return subprocess.run(words, capture_output=True, text=True, timeout=TIME_LIMIT, **options)


def output(*command: Word) -> str:
    result = run(*command)
    assert result.returncode == 0, f"{command} gave {result.returncode}: {result.stderr}"
    return result.stdout


def until(look: Callable[[], Result], is_done: Callable[[Result], object]) -> Result:
    deadline = time.monotonic() + TIME_LIMIT / 3
    while not is_done(result := look()):
        assert time.monotonic() < deadline, f"still {result}"
        time.sleep(0.02)
    return result


def stats(pid: int) -> dict[str, Any]:
    return dict(json.loads(output(EASTIO, "stats", pid, "--format", "json")))


def settle(pid: int, running: int = 0) -> None:
    until(lambda: stats(pid), lambda now: (now["running"], now["runnable"]) == (running, 0))


def lift(limit: int) -> int:
    hard = resource.getrlimit(limit)[1]
    resource.setrlimit(limit, (hard, hard))
    return hard


class Case(unittest.TestCase):
    def setUp(self) -> None:
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def start(self, *command: Word) -> subprocess.Popen[str]:
        words = [str(word) for word in (EASTIO, "run", "--workers", 2, *command)]
        pipe = subprocess.PIPE
        process = subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True, cwd=self.directory)
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def subject(self, *roles: str) -> tuple[subprocess.Popen[str], dict[str, int]]:
        """The process, and the id of the fiber in each role, once all have stopped."""
        process = self.start(SUBJECT, *roles)
        assert process.stdout
        ids = {name: int(number) for name, number in (process.stdout.readline().split() for _ in roles)}
        self.assertEqual(process.stdout.readline(), "ready\n")
        if roles:
            settle(process.pid, running=roles.count("spinner"))
        return process, ids

    def server(self, connections: int) -> tuple[subprocess.Popen[str], list[socket.socket]]:
        lift(resource.RLIMIT_NOFILE)
        process = self.start(SERVER, "echo", 64)
        assert process.stdout
        address, clients = ("127.0.0.1", int(process.stdout.readline())), []
        for _ in range(connections):
            clients.append(self.enterContext(socket.create_connection(address, TIME_LIMIT)))
            self.echo(clients[-1])
        settle(process.pid)
        return process, clients

    def echo(self, client: socket.socket) -> None:
        client.sendall(b"x")
        self.assertEqual(client.recv(1), b"x")
