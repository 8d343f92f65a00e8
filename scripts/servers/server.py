"""What a run needs to know about a server."""

import signal
import textwrap
from pathlib import Path

from .clients import Client, HttpClient
from .contract import HOST, IO_TIMEOUT, PAGES, PORT
from .load import Load, closed_loop, find
from .processes import tool

PROGRAMS = Path(__file__).resolve().parent / "programs"


class Server:
    name = ""
    packages = ""  # Debian packages, load tool included
    client: type[Client] = HttpClient
    needs_backend = False  # nginx on BACKEND_PORT, never preloaded
    stop_signal = signal.SIGTERM
    exit_status = 0
    farewell = ""  # must be in the log after a clean stop

    def __init__(self, root: Path, conns: int) -> None:
        self.root, self.www, self.conns = root, root / "www", conns
        self.capacity = conns + 32  # size of a fixed thread pool
        self.limit = 4 * conns + 100  # a connection limit that is never reached

    def write(self, name: str, text: str) -> Path:
        (self.root / name).write_text(textwrap.dedent(text).lstrip())
        return self.root / name

    def write_pages(self) -> None:
        self.www.mkdir()
        for number, page in enumerate(PAGES):
            (self.www / f"{number}.txt").write_bytes(page)

    def prepare(self) -> str:
        """Write config and data; return the command line (split on spaces)."""
        raise NotImplementedError

    def populate(self) -> None:
        """Runs once the server listens."""

    def audit(self) -> None:
        """Server-specific checks after the load."""

    def connect(self) -> list[Client]:
        return [self.client(ident) for ident in range(self.conns)]

    def check(self, clients: list[Client]) -> None:
        for _ in range(3):
            for client in reversed(clients):
                client.send()
            for client in clients:
                client.finish()

    def load(self, seconds: int) -> Load:
        return closed_loop(self.connect(), seconds)


class WebServer(Server):
    """Loaded with wrk; every body must be one of the known pages."""

    client: type[HttpClient] = HttpClient
    scheme = "http"

    def load(self, seconds: int) -> Load:
        out = tool(
            "wrk",
            "-t1",
            f"-c{self.conns}",
            f"-d{seconds}",
            f"--timeout={IO_TIMEOUT:g}",
            "-s",
            PROGRAMS / "pages.lua",
            f"{self.scheme}://{HOST}:{PORT}/",
            "--",
            self.www,
            len(PAGES),
            f"{HOST}:{self.client.port}",
            f"{self.client.prefix}/",
            timeout=seconds + IO_TIMEOUT,
        )
        requests, micros, p99, errors = map(int, find(r"RESULT(.*)", out).split())
        return Load(requests, micros / 1e6, p99 / 1e3, errors)
