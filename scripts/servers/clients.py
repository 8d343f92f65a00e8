"""The clients of the checks; each knows the right answer to what it asks."""

import os
import re
import socket
import ssl
import struct

from .contract import HOST, IO_TIMEOUT, PAGES, PORT, Failure, expect
from .messages import MYSQL_LOGIN, mysql_packet
from .script import Exchange, Script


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
        self.got = b""
        self.tx.sendall(request)

    def is_answered(self) -> bool:
        """False while the reply is incomplete. Raises Failure if it is wrong."""
        if (payload := self.payload()) is not None and payload != self.want:
            at = len(os.path.commonprefix([payload, self.want]))
            expect(f"wrong reply from byte {at}", payload[at:], self.want[at:])
        return payload is not None

    def finish(self) -> None:
        while not self.is_answered():
            if not (data := self.rx.recv(65536)):
                raise Failure("connection closed early")
            self.got += data

    def close(self) -> None:
        self.tx.close()
        self.rx.close()


class ScriptedClient(Client):
    def __init__(self, ident: int, script: Script) -> None:
        self.script = script
        super().__init__(ident)

    def handshake(self) -> None:
        if self.script.certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.load_verify_locations(self.script.certificate)
            self.tx = self.rx = context.wrap_socket(self.tx, server_hostname=HOST)
        for greeting in self.script.greetings:
            self.begin(greeting)
            super().finish()

    def begin(self, exchange: Exchange) -> None:
        self.current, self.got = exchange, b""
        self.tx.sendall(exchange.request)

    def send(self) -> None:
        self.serial += 1
        self.begin(self.script.requests[(self.ident + self.serial) % len(self.script.requests)])

    def is_answered(self) -> bool:
        return self.current.is_answered_by(self.got)

    def finish(self) -> None:
        super().finish()
        if self.script.reconnects:
            self.close()
            self.tx = self.rx = dial()
            self.handshake()


class MysqlClient(Client):
    """Checks CONNECTION_ID(), which the server finds through a thread-local."""

    login = MYSQL_LOGIN

    def read_packet(self) -> bytes:
        return read_exactly(self.rx, int.from_bytes(read_exactly(self.rx, 4)[:3], "little"))

    def handshake(self) -> None:
        greeting = self.read_packet()
        expect("MySQL greeting", greeting[:1], b"\x0a")
        self.connection_id = struct.unpack_from("<I", greeting, greeting.index(0) + 1)[0]
        self.tx.sendall(mysql_packet(1, self.login))
        expect("MySQL login", self.read_packet()[:1], b"\0")

    def exchange(self, page: int) -> tuple[bytes, bytes]:
        query = b"\3SELECT CONCAT('<', CONNECTION_ID(), ':', SHA2('%d', 256), '>') AS v" % page
        return mysql_packet(0, query), b"<%d:%s>" % (self.connection_id, PAGES[page][:64])

    def payload(self) -> bytes | None:
        if self.got[4:5] == b"\xff":
            return self.got  # an error packet
        row = re.search(rb"(<\d+:\w+>)\x05\0\0.\xfe....\Z", self.got, re.S)
        return row[1] if row else None
