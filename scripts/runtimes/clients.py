"""A client for each protocol that scripts.servers lacks; each knows the right answer to what it asks."""

import struct

from ..servers.clients import Client, MysqlClient
from ..servers.contract import PAGES

LDAP_SUFFIX, LDAP_ADMIN, LDAP_PASSWORD = "o=test", "cn=admin,o=test", "secret"


class EchoClient(Client):
    def exchange(self, page: int) -> tuple[bytes, bytes]:
        return PAGES[page], PAGES[page]


class RedisClient(Client):
    def exchange(self, page: int) -> tuple[bytes, bytes]:
        key, value = self.ident, PAGES[page][:64]
        return b"SET k%d %s\r\nGET k%d\r\n" % (key, value, key), b"+OK\r\n$64\r\n%s\r\n" % value


class Mysql9Client(MysqlClient):
    """MySQL 9 refuses a client that names no authentication plugin."""

    login = struct.pack("<IIB23x", 0x88201, 1 << 24, 33) + b"root\0\0caching_sha2_password\0"

    def select(self, number: bytes, word: bytes) -> bytes:
        return self.packet(0, b"\3SELECT CONCAT('<', %s, ':', %s, '>') AS v" % (number, word))


class MysqlWriter(Mysql9Client):
    """Stores a row, and learns how many this connection has stored."""

    def exchange(self, page: int) -> tuple[bytes, bytes]:
        request = self.select(b"CONNECTION_ID()", b"test.store(%d)" % self.ident)
        return request, b"<%d:%d>" % (self.connection_id, self.serial)


class MysqlAuditor(Mysql9Client):
    def __init__(self, rows: int, writers: int) -> None:
        super().__init__(0)
        self.totals = b"<%d:%d>" % (rows, writers)

    def exchange(self, page: int) -> tuple[bytes, bytes]:
        rows, writers = (b"(SELECT COUNT(%s) FROM test.stored)" % of for of in (b"*", b"DISTINCT writer"))
        return self.select(rows, writers), self.totals


def bson(**fields: int | str | bytes | list[bytes]) -> bytes:
    """A document; a value in bytes is itself a document."""
    body = b""
    for key, value in fields.items():
        if isinstance(value, int):
            tag, data = 0x10, struct.pack("<i", value)
        elif isinstance(value, str):
            tag, data = 0x02, struct.pack("<i", len(value) + 1) + value.encode() + b"\0"
        elif isinstance(value, bytes):
            tag, data = 0x03, value
        else:
            tag, data = 0x04, bson(**{str(index): item for index, item in enumerate(value)})
        body += b"%c%s\0%s" % (tag, key.encode(), data)
    return struct.pack("<i", len(body) + 5) + body + b"\0"


class MongoClient(Client):
    """Inserts two documents, waiting for the journal, and then finds both."""

    def exchange(self, page: int) -> tuple[bytes, bytes]:
        def document(serial: int) -> bytes:
            return bson(_id=f"{self.ident}.{serial}", writer=self.ident, lap=(serial - 1) // 3)

        database = {"$db": "test"}
        if self.serial % 3:
            command = bson(
                insert="stored", documents=[document(self.serial)], writeConcern=bson(j=1), **database
            )
            answer = bson(n=1)
        else:
            own_lap = bson(writer=self.ident, lap=(self.serial - 1) // 3)
            command = bson(find="stored", filter=own_lap, sort=bson(_id=1), **database)
            answer = bson(firstBatch=[document(self.serial - 2), document(self.serial - 1)])
        op_msg, first_field = 2013, answer[4:-1]
        return struct.pack("<5iB", 21 + len(command), self.serial, 0, op_msg, 0, 0) + command, first_field

    def payload(self) -> bytes | None:
        if len(self.got) < max(4, int.from_bytes(self.got[:4], "little")):
            return None
        return self.want if self.want in self.got and b"Error" not in self.got else self.got[21:]


def ber(tag: int, *parts: bytes) -> bytes:
    """Only the short form of a length, which all of these messages fit."""
    body = b"".join(parts)
    assert len(body) < 128
    return bytes([tag, len(body)]) + body


class LdapClient(Client):
    """Binds, adds an entry, and searches for it."""

    def exchange(self, page: int) -> tuple[bytes, bytes]:
        def message(tag: int, *parts: bytes) -> bytes:
            return ber(0x30, ber(0x02, bytes([self.serial])), ber(tag, *parts))

        def text(string: str) -> bytes:
            return ber(0x04, string.encode())

        def attribute(kind: str, value: str) -> bytes:
            return ber(0x30, text(kind), ber(0x31, text(value)))

        lap, step = divmod(self.serial - 1, 3)
        name = f"{self.ident}.{lap}"
        entry, success = text(f"cn={name},{LDAP_SUFFIX}"), ber(0x0A, b"\0") + text("") + text("")
        if step == 0:
            bind = message(0x60, ber(0x02, b"\3"), text(LDAP_ADMIN), ber(0x80, LDAP_PASSWORD.encode()))
            return bind, message(0x61, success)
        if step == 1:
            add = message(0x68, entry, ber(0x30, attribute("objectClass", "device"), attribute("cn", name)))
            return add, message(0x69, success)
        whole_subtree = ber(0x0A, b"\2") + ber(0x0A, b"\0") + 2 * ber(0x02, b"\0") + ber(0x01, b"\0")
        by_name, only_name = ber(0xA3, text("cn"), text(name)), ber(0x30, text("cn"))
        search = message(0x63, text(LDAP_SUFFIX), whole_subtree, by_name, only_name)
        return search, message(0x64, entry, ber(0x30, attribute("cn", name))) + message(0x65, success)
