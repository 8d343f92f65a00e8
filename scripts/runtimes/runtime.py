"""What a trial needs to know about a runtime."""

import time
from collections.abc import Callable

from ..servers.contract import PORT, READY_TIMEOUT, Failure
from ..servers.processes import Daemon
from ..servers.run import expect_clean_exit, stop
from ..servers.server import Server
from .sources import Source


def log_of(daemon: Daemon) -> str:
    return daemon.log.read_text(errors="replace")


def wait_for(what: str, has_happened: Callable[[], bool], daemon: Daemon) -> None:
    deadline = time.monotonic() + READY_TIMEOUT
    while not has_happened():
        if daemon.proc.poll() is not None:
            raise Failure(f"exited before {what}")
        if time.monotonic() > deadline:
            raise Failure(f"still waiting for {what} after {READY_TIMEOUT:g} s")
        time.sleep(0.05)


class Runtime(Server):
    """By default a server, whose clients stay connected while its threads are counted.

    It starts in its own directory, so `prepare` gives relative paths, which have no spaces.
    """

    title = ""  # {} stands for the version of the first source
    sources: tuple[Source, ...] = ()
    checked = ""
    note = ""
    why_bound = ""  # set only if most of its threads must hold a kernel thread
    environment: dict[str, str] = {}
    connections = 64
    laps = 2  # of three requests on each connection

    def preloads(self, eastio: list[str]) -> list[str]:
        """LD_PRELOAD in order. `eastio` is empty in a native trial."""
        return eastio

    def exercise(self, daemon: Daemon) -> None:
        """Load and check the program, and leave its threads alive."""
        daemon.wait_listening(PORT)
        self.clients = self.connect()
        for _ in range(self.laps):
            self.check(self.clients)
        self.audit()

    def finish(self, daemon: Daemon) -> None:
        stop(self, daemon)


class SelfChecking(Runtime):
    """One of programs/ that checks its own results, says "settled", and waits for its input to end."""

    farewell = "finished"

    def exercise(self, daemon: Daemon) -> None:
        wait_for("its results", lambda: "settled\n" in log_of(daemon), daemon)

    def finish(self, daemon: Daemon) -> None:
        assert daemon.proc.stdin
        daemon.proc.stdin.close()
        expect_clean_exit(self, daemon, "the end of its input")
