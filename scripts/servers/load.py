"""Load and its figures."""

import re
import select
import time
from dataclasses import dataclass

from .clients import Client
from .contract import IO_TIMEOUT, Failure


@dataclass
class Load:
    requests: int
    seconds: float
    p99_ms: float
    errors: int = 0


def closed_loop(clients: list[Client], seconds: float) -> Load:
    """Keep one checked request in flight per client, where wrk cannot be used."""
    busy: dict[int, Client] = {}
    latencies: list[float] = []
    start = time.monotonic()
    with select.epoll() as poller:

        def admit(client: Client) -> None:
            busy[client.rx.fileno()] = client
            poller.register(client.rx, select.EPOLLIN)
            client.send()

        for client in clients:
            admit(client)
        while busy:
            if not (events := poller.poll(IO_TIMEOUT)):
                raise Failure(f"{len(busy)} connections never got their reply")
            for fd, _ in events:
                if not (client := busy[fd]).receive():
                    continue
                now = time.monotonic()
                latencies.append(now - client.sent_at)
                if now - start >= seconds:
                    busy.pop(fd).close()
                else:
                    client.send()
    p99 = sorted(latencies)[len(latencies) * 99 // 100]
    return Load(len(latencies), time.monotonic() - start, p99 * 1e3)


def find(pattern: str, text: str) -> str:
    if not (match := re.search(pattern, text)):
        raise Failure(f"no {pattern!r} in tool output: {text[-200:]}")
    return match[1]
