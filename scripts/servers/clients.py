"""One client for each protocol; each knows the right answer to what it asks."""

import os
import re
import socket
import ssl
import struct
import time

from .contract import BACKEND_PORT, HOST, IO_TIMEOUT, PAGES, PORT, Failure, expect


def dial() -> socket.socket:
    sock = socket.create_connection((HOST, PORT), IO_TIMEOUT)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock


def read_exactly(sock: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := sock.recv(size - len(data))):
            raise Failure("connection closed early")
        data += more
    return data


class Client:
    """One connection that knows the right answer to each request it makes."""

    def __init__(self, ident: int) -> None:
        self.ident, self.serial = ident, 0
        self.want = self.got = b""
        self.tx = self.rx = dial()
        self.handshake()

    def handshake(self) -> None:
        pass

    def exchange(self, page: int) -> tuple[bytes, bytes]:
        """Return a request and the reply that it must get."""
        raise NotImplementedError

    def payload(self) -> bytes | None:
        """Return what to compare with the wanted reply, or None if incomplete."""
        return self.got if len(self.got) >= len(self.want) else None

    def send(self) -> None:
        self.serial += 1
        request, self.want = self.exchange((self.ident + self.serial) % len(PAGES))
        self.got, self.sent_at = b"", time.monotonic()
        self.tx.sendall(request)

    def receive(self) -> bool:
        """Read once; true when the whole reply has come and is right."""
        if not (data := self.rx.recv(65536)):
            raise Failure("connection closed early")
        self.got += data
        if (payload := self.payload()) is not None and payload != self.want:
            at = len(os.path.commonprefix([payload, self.want]))
            expect(f"wrong reply from byte {at}", payload[at:], self.want[at:])
        return payload is not None

    def finish(self) -> None:
        while not self.receive():
            pass

    def close(self) -> None:
        self.tx.close()
        self.rx.close()


class HttpClient(Client):
    port, prefix = PORT, ""

    def exchange(self, page: int) -> tuple[bytes, bytes]:
        request = f"GET {self.prefix}/{page}.txt HTTP/1.1\r\nHost: {HOST}:{self.port}\r\n\r\n"
        return request.encode(), PAGES[page]

    def payload(self) -> bytes | None:
        head, blank, body = self.got.partition(b"\r\n\r\n")
        if blank:
            expect("HTTP status", head[9:12], b"200")
        return body if len(body) >= len(self.want) else None


class PacedHttpClient(HttpClient):
    """Waits to be served before the next one dials, to spare a short listen backlog."""

    def handshake(self) -> None:
        self.send()
        self.finish()


class TlsClient(HttpClient):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Stunnel.prepare adds its certificate

    def handshake(self) -> None:
        self.tx = self.rx = self.context.wrap_socket(self.tx, server_hostname=HOST)


class SocksClient(HttpClient):
    def handshake(self) -> None:
        self.tx.sendall(b"\5\1\0")
        expect("SOCKS greeting", read_exactly(self.rx, 2), b"\5\0")
        self.tx.sendall(b"\5\1\0\1" + socket.inet_aton(HOST) + struct.pack(">H", BACKEND_PORT))
        expect("SOCKS connect", read_exactly(self.rx, 10)[:2], b"\5\0")


class MemcachedClient(Client):
    def exchange(self, page: int) -> tuple[bytes, bytes]:
        key, value = self.ident, PAGES[page][:64]
        return (
            b"set k%d 0 0 64\r\n%s\r\nget k%d\r\n" % (key, value, key),
            b"STORED\r\nVALUE k%d 0 64\r\n%s\r\nEND\r\n" % (key, value),
        )


class MysqlClient(Client):
    """Checks CONNECTION_ID(), which the server finds through a thread-local."""

    login = struct.pack("<IIB23x", 0x8201, 1 << 24, 33) + b"root\0\0"

    @staticmethod
    def packet(sequence: int, body: bytes) -> bytes:
        return struct.pack("<I", len(body) | sequence << 24) + body

    def read_packet(self) -> bytes:
        return read_exactly(self.rx, int.from_bytes(read_exactly(self.rx, 4)[:3], "little"))

    def handshake(self) -> None:
        greeting = self.read_packet()
        expect("MySQL greeting", greeting[:1], b"\x0a")
        self.connection_id = struct.unpack_from("<I", greeting, greeting.index(0) + 1)[0]
        self.tx.sendall(self.packet(1, self.login))
        expect("MySQL login", self.read_packet()[:1], b"\0")

    def exchange(self, page: int) -> tuple[bytes, bytes]:
        query = b"\3SELECT CONCAT('<', CONNECTION_ID(), ':', SHA2('%d', 256), '>') AS v" % page
        return self.packet(0, query), b"<%d:%s>" % (self.connection_id, PAGES[page][:64])

    def payload(self) -> bytes | None:
        if self.got[4:5] == b"\xff":
            return self.got  # an error packet
        row = re.search(rb"(<\d+:\w+>)\x05\0\0.\xfe....\Z", self.got, re.S)
        return row[1] if row else None
