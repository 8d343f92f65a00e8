"""What every server is asked to serve, where, and how a wrong answer is reported."""

import hashlib

HOST, PORT, BACKEND_PORT = "127.0.0.1", 18080, 18081
READY_TIMEOUT, IO_TIMEOUT, STOP_TIMEOUT = 20.0, 10.0, 10.0
PAGES = [hashlib.sha256(b"%d" % i).hexdigest().encode() * 8 for i in range(64)]
VALUES = [page[:64].decode() for page in PAGES]  # for servers of records


class Failure(Exception):
    """The server misbehaved; the message becomes the JSON `reason`."""


def expect(what: str, got: object, want: object) -> None:
    if got != want:
        raise Failure(f"{what}: got {got!r:.80}, want {want!r:.80}")
