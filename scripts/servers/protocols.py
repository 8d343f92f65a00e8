"""The exchanges that the servers' scripts are made of, for each protocol."""

import socket
import struct

from .contract import BACKEND_PORT, HOST, PAGES, PORT, VALUES
from .messages import MYSQL_LOGIN, Int64, bson, ldap_search, mongo_message, mysql_packet
from .script import Exchange, any_bytes, exactly, through


def http_gets(via_proxy: bool = False) -> list[Exchange]:
    host = f"{HOST}:{BACKEND_PORT if via_proxy else PORT}"
    origin = f"http://{host}" if via_proxy else ""
    head = exactly(b"HTTP/1."), any_bytes(1), exactly(b" 200"), through(b"\r\n\r\n")
    return [
        Exchange(f"GET {origin}/{number}.txt HTTP/1.1\r\nHost: {host}\r\n\r\n".encode(), *head, exactly(page))
        for number, page in enumerate(PAGES)
    ]


def socks_greetings() -> list[Exchange]:
    to_backend = b"\5\1\0\1" + socket.inet_aton(HOST) + struct.pack(">H", BACKEND_PORT)
    return [Exchange(b"\5\1\0", exactly(b"\5\0")), Exchange(to_backend, exactly(b"\5\0"), any_bytes(8))]


def memcached_sets_and_gets() -> list[Exchange]:
    return [
        Exchange(
            f"set k{key} 0 0 {len(value)}\r\n{value}\r\nget k{key}\r\n".encode(),
            exactly(f"STORED\r\nVALUE k{key} 0 {len(value)}\r\n{value}\r\nEND\r\n".encode()),
        )
        for key, value in enumerate(VALUES)
    ]


MYSQL_EOF = b"\xfe\0\0\2\0"  # no warnings, and autocommit is on


def mariadb_greetings(statement: bytes) -> list[Exchange]:
    """Log in, and prepare a statement that has one parameter and one column."""
    hello = any_bytes(4), exactly(b"\x0a"), through(b"mysql_native_password\0")
    prepared = any_bytes(4), exactly(b"\0"), through(MYSQL_EOF), through(MYSQL_EOF)
    return [
        Exchange(b"", *hello),
        Exchange(mysql_packet(1, MYSQL_LOGIN), exactly(mysql_packet(2, b"\0\0\0\2\0\0\0"))),
        Exchange(mysql_packet(0, b"\x16" + statement), *prepared),
    ]


def mariadb_execute(parameter: int, value: bytes) -> Exchange:
    """Execute the prepared statement, which must find one row with this value."""
    execute, last_prepared, type_long = 0x17, -1, 3
    request = struct.pack("<BiBIBBHi", execute, last_prepared, 0, 1, 0, 1, type_long, parameter)
    row = mysql_packet(4, b"\0\0%c%s" % (len(value), value)) + mysql_packet(5, MYSQL_EOF)
    return Exchange(
        mysql_packet(0, request), exactly(mysql_packet(1, b"\1")), through(MYSQL_EOF), exactly(row)
    )


def ldap_searches() -> list[Exchange]:
    pairs = (ldap_search(key + 1, str(key), "description", value) for key, value in enumerate(VALUES))
    return [Exchange(request, exactly(reply)) for request, reply in pairs]


MONGO_DATABASE = {"$db": "test"}
MONGO_DOCUMENTS = [bson(_id=key, value=value) for key, value in enumerate(VALUES)]


def mongo_command(serial: int, command: bytes, answer: bytes) -> Exchange:
    reply = mongo_message(0, answer, answers=serial)  # its own serial is the server's choice
    return Exchange(mongo_message(serial, command), exactly(reply[:4]), any_bytes(4), exactly(reply[8:]))


def mongo_insert() -> Exchange:
    command = bson(insert="values", documents=MONGO_DOCUMENTS, **MONGO_DATABASE)
    return mongo_command(1, command, bson(n=len(MONGO_DOCUMENTS), ok=1.0))


def mongo_finds() -> list[Exchange]:
    return [
        mongo_command(
            key + 1,
            bson(find="values", filter=bson(_id=key), **MONGO_DATABASE),
            bson(cursor=bson(firstBatch=[document], id=Int64(0), ns="test.values"), ok=1.0),
        )
        for key, document in enumerate(MONGO_DOCUMENTS)
    ]
