"""What a run needs to know about a server."""

import signal
import textwrap
from functools import cached_property
from pathlib import Path

from ..conda import Conda
from .clients import Client, ScriptedClient
from .contract import PAGES
from .load import REPLAY_PACKAGES, Interval, Load, Served, replay
from .processes import LOAD_CPU, SERVER_CPU
from .protocols import http_gets
from .script import Script

PROGRAMS = Path(__file__).resolve().parent / "programs"


class Server:
    name = ""
    packages = ""  # from Debian
    conda: Conda | None = None
    client: type[Client] | None = None  # for the checks, if they do not play the script
    needs_backend = False  # nginx on BACKEND_PORT, never preloaded
    relays = False  # each request reaches the backend, which shares the load's CPU
    has_short_backlog = False
    has_open_loop = True
    warm_up_s = 2
    stop_signal = signal.SIGTERM
    exit_status = 0
    farewell = ""  # must be in the log after a clean stop

    def __init__(self, root: Path, conns: int) -> None:
        self.root, self.www, self.conns = root, root / "www", conns
        self.capacity = conns + 32  # size of a fixed thread pool
        self.limit = 4 * conns + 100  # a connection limit that is never reached

    @classmethod
    def debian_packages(cls) -> list[str]:
        """With those of its load and its backend."""
        return [*cls.packages.split(), *REPLAY_PACKAGES, *(["nginx"] if cls.needs_backend else [])]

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

    @cached_property
    def script(self) -> Script:
        return Script(http_gets())

    def new_client(self, ident: int) -> Client:
        client = self.client(ident) if self.client else ScriptedClient(ident, self.script)
        if self.has_short_backlog:  # so it is served before the next one dials
            self.check([client], rounds=1)
        return client

    def connect(self, count: int = 0) -> list[Client]:
        return [self.new_client(ident) for ident in range(count or self.conns)]

    def check(self, clients: list[Client], rounds: int = 3) -> None:
        for _ in range(rounds):
            for client in reversed(clients):
                client.send()
            for client in clients:
                client.finish()

    def load(self, load: Load, interval: Interval) -> Served:
        has_own_cpu = LOAD_CPU != SERVER_CPU and not self.relays
        return replay(self.script, self.root / "load.script", load, has_own_cpu, interval)
