"""The runtimes' own clients; each knows the right answer to what it asks."""

import struct

from ..servers.clients import Client, MysqlClient
from ..servers.contract import PAGES
from ..servers.messages import (
    LDAP_SUCCESS,
    LDAP_SUFFIX,
    ber,
    bson,
    ldap_attribute,
    ldap_message,
    ldap_search,
    ldap_text,
    mongo_message,
    mysql_packet,
)

LDAP_ADMIN, LDAP_PASSWORD = f"cn=admin,{LDAP_SUFFIX}", "secret"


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
        return mysql_packet(0, b"\3SELECT CONCAT('<', %s, ':', %s, '>') AS v" % (number, word))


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
        first_field = answer[4:-1]
        return mongo_message(self.serial, command), first_field

    def payload(self) -> bytes | None:
        if len(self.got) < max(4, int.from_bytes(self.got[:4], "little")):
            return None
        return self.want if self.want in self.got and b"Error" not in self.got else self.got[21:]


class LdapClient(Client):
    """Binds, adds an entry, and searches for it."""

    def exchange(self, page: int) -> tuple[bytes, bytes]:
        lap, step = divmod(self.serial - 1, 3)
        name = f"{self.ident}.{lap}"
        if step == 0:
            credentials = ber(0x02, b"\3"), ldap_text(LDAP_ADMIN), ber(0x80, LDAP_PASSWORD.encode())
            return ldap_message(self.serial, 0x60, *credentials), ldap_message(
                self.serial, 0x61, LDAP_SUCCESS
            )
        if step == 1:
            attributes = ber(0x30, ldap_attribute("objectClass", "device"), ldap_attribute("cn", name))
            add = ldap_message(self.serial, 0x68, ldap_text(f"cn={name},{LDAP_SUFFIX}"), attributes)
            return add, ldap_message(self.serial, 0x69, LDAP_SUCCESS)
        return ldap_search(self.serial, name, "cn", name)
