"""The binary messages of MySQL, MongoDB and LDAP."""

import struct

MYSQL_LOGIN = struct.pack("<IIB23x", 0x8201, 1 << 24, 33) + b"root\0\0"
LDAP_SUFFIX = "o=test"


def mysql_packet(sequence: int, body: bytes) -> bytes:
    return struct.pack("<I", len(body) | sequence << 24) + body


class Int64(int):
    """BSON's long."""


def bson(**fields: float | str | bytes | list[bytes]) -> bytes:
    """A document; a value in bytes is itself a document."""
    body = b""
    for key, value in fields.items():
        if isinstance(value, Int64):
            tag, data = 0x12, struct.pack("<q", value)
        elif isinstance(value, int):
            tag, data = 0x10, struct.pack("<i", value)
        elif isinstance(value, float):
            tag, data = 0x01, struct.pack("<d", value)
        elif isinstance(value, str):
            tag, data = 0x02, struct.pack("<i", len(value) + 1) + value.encode() + b"\0"
        elif isinstance(value, bytes):
            tag, data = 0x03, value
        else:
            tag, data = 0x04, bson(**{str(index): item for index, item in enumerate(value)})
        body += b"%c%s\0%s" % (tag, key.encode(), data)
    return struct.pack("<i", len(body) + 5) + body + b"\0"


def mongo_message(serial: int, document: bytes, answers: int = 0) -> bytes:
    op_msg = 2013
    return struct.pack("<5iB", 21 + len(document), serial, answers, op_msg, 0, 0) + document


def ber(tag: int, *parts: bytes) -> bytes:
    """Only the short form of a length, which all of these messages fit."""
    body = b"".join(parts)
    assert len(body) < 128
    return bytes([tag, len(body)]) + body


def ldap_message(serial: int, tag: int, *parts: bytes) -> bytes:
    return ber(0x30, ber(0x02, bytes([serial])), ber(tag, *parts))


def ldap_text(string: str) -> bytes:
    return ber(0x04, string.encode())


def ldap_attribute(kind: str, value: str) -> bytes:
    return ber(0x30, ldap_text(kind), ber(0x31, ldap_text(value)))


LDAP_SUCCESS = ber(0x0A, b"\0") + 2 * ldap_text("")


def ldap_search(serial: int, name: str, kind: str, value: str) -> tuple[bytes, bytes]:
    """A search by name for one attribute of an entry, and the reply that has this value."""
    whole_subtree = ber(0x0A, b"\2") + ber(0x0A, b"\0") + 2 * ber(0x02, b"\0") + ber(0x01, b"\0")
    by_name, wanted = ber(0xA3, ldap_text("cn"), ldap_text(name)), ber(0x30, ldap_text(kind))
    entry = ldap_text(f"cn={name},{LDAP_SUFFIX}") + ber(0x30, ldap_attribute(kind, value))
    return (
        ldap_message(serial, 0x63, ldap_text(LDAP_SUFFIX), whole_subtree, by_name, wanted),
        ldap_message(serial, 0x64, entry) + ldap_message(serial, 0x65, LDAP_SUCCESS),
    )
