"""Databases and a directory."""

import contextlib
from functools import cached_property

from ..conda import Conda
from .clients import MysqlClient, ScriptedClient
from .contract import HOST, PORT, READY_TIMEOUT, VALUES, Failure, expect
from .load import Interval, Load, Served, sysbench
from .messages import LDAP_SUFFIX, mysql_packet
from .processes import tool
from .protocols import ldap_searches, mariadb_execute, mariadb_greetings, mongo_finds, mongo_insert
from .script import Script
from .server import Server

MONGODB = Conda("mongodb", "8.0")


class MariaDb(Server):
    """Thread per connection; point selects on sysbench's table, as prepared statements."""

    name, packages, client = "mariadb", "mariadb-server sysbench", MysqlClient
    farewell = "Shutdown complete"
    thread_handling, rows = "one-thread-per-connection", 20000

    def prepare(self) -> str:
        common = (
            f"--no-defaults --user=mysql --datadir={self.root}/db --skip-name-resolve"
            " --innodb-log-file-size=32M"
        )
        tool(
            "mariadb-install-db",
            *common.split(),
            "--skip-test-db",
            "--auth-root-authentication-method=normal",
        )
        return (
            f"mariadbd {common} --bind-address={HOST} --port={PORT} --socket={self.root}/db/sock"
            f" --thread-handling={self.thread_handling} --max-connections={self.limit}"
            " --max-prepared-stmt-count=1000000"
        )

    def sql(self, query: str) -> str:
        return tool(
            "mariadb",
            "--no-defaults",
            f"-h{HOST}",
            f"-P{PORT}",
            "-uroot",
            "-NBe",
            query,
            timeout=READY_TIMEOUT,
        ).strip()

    def sysbench_command(self) -> list[str]:
        return (
            f"sysbench oltp_read_write --mysql-host={HOST} --mysql-port={PORT} --mysql-user=root"
            f" --table-size={self.rows} --rand-type=uniform"
        ).split()

    def populate(self) -> None:
        self.sql("CREATE DATABASE sbtest")
        tool(*self.sysbench_command(), "prepare", timeout=READY_TIMEOUT)

    @cached_property
    def script(self) -> Script:
        rows = map(str.split, self.sql("SELECT id, c FROM sbtest.sbtest1").splitlines())
        selects = [mariadb_execute(int(key), value.encode()) for key, value in rows]
        return Script(selects, mariadb_greetings(b"SELECT c FROM sbtest.sbtest1 WHERE id=?"))

    def audit(self) -> None:
        expect(
            "rows",
            self.sql("SELECT COUNT(*), SUM(id) FROM sbtest.sbtest1"),
            f"{self.rows}\t{self.rows * (self.rows + 1) // 2}",
        )
        expect("CHECK TABLE", self.sql("CHECK TABLE sbtest.sbtest1").split()[-1], "OK")
        # KILL QUERY has to wake another connection's thread from a timed wait.
        with contextlib.closing(MysqlClient(0)) as sleeper:
            sleeper.tx.sendall(mysql_packet(0, b"\3SELECT SLEEP(600)"))
            state = f"SELECT state FROM information_schema.processlist WHERE id={sleeper.connection_id}"
            if not any(self.sql(state) == "User sleep" for _ in range(100)):
                raise Failure("SLEEP() never started")
            self.sql(f"KILL QUERY {sleeper.connection_id}")
            sleeper.read_packet()


class MariaDbPool(MariaDb):
    """The same point selects, on MariaDB's own thread pool."""

    name, thread_handling = "mariadb-pool", "pool-of-threads"


class MariaDbReadWrite(MariaDb):
    """Thread per connection; sysbench transactions (row locks, group commit, fdatasync)."""

    name, has_open_loop = "mariadb-rw", False

    def load(self, load: Load, interval: Interval) -> Served:
        return sysbench(self.sysbench_command(), load, interval)


class Mongod(Server):
    """Thread per connection; finds by id."""

    name, conda, farewell = "mongod", MONGODB, "mongod shutdown complete"

    def prepare(self) -> str:
        (self.root / "db").mkdir()
        (self.root / "mongod").symlink_to(MONGODB.prefix / "bin/mongod")
        return (
            f"./mongod --dbpath db --bind_ip {HOST} --port {PORT} --nounixsocket --wiredTigerCacheSizeGB 0.25"
        )

    def populate(self) -> None:
        with contextlib.closing(ScriptedClient(0, Script([mongo_insert()]))) as client:
            self.check([client], rounds=1)

    @cached_property
    def script(self) -> Script:
        return Script(mongo_finds())


class Slapd(Server):
    """OpenLDAP: a listener thread feeds a pool of 16; searches by name on LMDB."""

    name, packages = "slapd", "slapd"

    def prepare(self) -> str:
        entries = [
            f"dn: cn={key},{LDAP_SUFFIX}\nobjectClass: device\ncn: {key}\ndescription: {value}\n"
            for key, value in enumerate(VALUES)
        ]
        return self.command(entries)

    def command(self, entries: list[str], threads: int = 16, database_settings: str = "") -> str:
        (self.root / "db").mkdir()
        self.config = self.write(
            "slapd.conf",
            f"""
            include /etc/ldap/schema/core.schema
            moduleload /usr/lib/ldap/back_mdb.so
            threads {threads}
            database mdb
            directory {self.root}/db
            suffix {LDAP_SUFFIX}
            index objectClass,cn eq
            """,
        )
        self.config.write_text(self.config.read_text() + database_settings)
        top = f"dn: {LDAP_SUFFIX}\nobjectClass: organization\n"
        tool("slapadd", "-f", self.config, "-l", self.write("entries.ldif", "\n".join([top, *entries])))
        return f"slapd -d none -s 0 -f {self.config} -h ldap://{HOST}:{PORT}"

    @cached_property
    def script(self) -> Script:
        return Script(ldap_searches())
