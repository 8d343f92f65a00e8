"""What to send to a server and what it must answer, in a form that both the checks and the load can play."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .contract import expect

# The kinds of record in a script's file, as in bench/tools/replay/script.h.
GREETING, REQUEST, EXACTLY, ANY, THROUGH = b"G", b"R", b"=", b"?", b"*"

Record = tuple[bytes, bytes]  # a kind and its bytes


def exactly(data: bytes) -> Record:
    return EXACTLY, data


def any_bytes(count: int) -> Record:
    return ANY, bytes(count)


def through(marker: bytes) -> Record:
    """Anything, up to and including the marker."""
    return THROUGH, marker


class Exchange:
    """A request, and the parts of the reply that it must get."""

    def __init__(self, request: bytes, *reply: Record) -> None:
        self.request, self.reply = request, reply

    def is_answered_by(self, got: bytes) -> bool:
        """False while the reply is incomplete. Raises Failure if it is wrong."""
        at = 0
        for kind, data in self.reply:
            if kind == THROUGH and (at := got.find(data, at)) < 0:
                return False
            if kind == EXACTLY:
                expect(f"wrong reply from byte {at}", got[at : at + len(data)], data[: len(got) - at])
            if (at := at + len(data)) > len(got):
                return False
        expect("bytes after the reply", got[at:], b"")
        return True


@dataclass(frozen=True)
class Script:
    requests: Sequence[Exchange]
    greetings: Sequence[Exchange] = ()  # each connection makes these first, in order
    certificate: Path | None = None  # use TLS, and trust this
    reconnects: bool = False  # a connection for each request
    acks_at_once: bool = False  # the load acknowledges the first piece of a reply without delay

    def records(self) -> Iterator[Record]:
        for kind, exchanges in ((GREETING, self.greetings), (REQUEST, self.requests)):
            for exchange in exchanges:
                yield kind, exchange.request
                yield from exchange.reply

    def save(self, path: Path) -> None:
        path.write_bytes(
            b"".join(struct.pack("<cI", kind, len(data)) + data for kind, data in self.records())
        )
