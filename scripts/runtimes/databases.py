"""Databases from conda-forge."""

import json
import re
import shutil
import signal
import tempfile
from pathlib import Path

from ..conda import CACHE, Conda
from ..servers import databases
from ..servers.contract import HOST, PORT, Failure, expect
from ..servers.load import find
from ..servers.processes import Daemon, tool
from .clients import MongoClient, MysqlAuditor, MysqlWriter, RedisClient
from .libraries import JEMALLOC, JEMALLOC_FILE
from .runtime import Runtime, log_of, wait_for
from .sources import Source

MYSQL, REDIS = Conda("mysql-server", "9.6"), Conda("redis-server", "8.8")


class Mongod(Runtime, databases.Mongod):
    name, title, sources, client = "mongod", "MongoDB {}", (databases.MONGODB,), MongoClient
    checked = "Journalled inserts and finds on 64 connections; every thread answers `SIGUSR2` with its stack"

    def exercise(self, daemon: Daemon) -> None:
        super().exercise(daemon)
        daemon.proc.send_signal(signal.SIGUSR2)
        wait_for("the end of its stack dump", lambda: "stacktrace session end" in log_of(daemon), daemon)
        log = log_of(daemon)
        records = [json.loads(line)["attr"]["record"] for line in re.findall(r"\{.*Stacktrace Record.*", log)]
        names = [record["name"] for record in records if record["backtrace"]]
        listed = int(find(r"Preparing to dump thread stacks.*\"numThreads\":(\d+)", log))
        expect("threads that answered", len(names), listed)
        connection_threads = {name for name in names if re.fullmatch(r"conn\d+", name)}
        expect("connections' threads that answered", len(connection_threads), self.conns)
        self.check(self.clients)


class Mysqld(Runtime):
    name, title, client = "mysqld", "MySQL {}", MysqlWriter
    sources: tuple[Source, ...] = (MYSQL,)
    checked = "64 connections commit rows to InnoDB, and all are there"
    farewell = "Shutdown complete"

    def prepare(self) -> str:
        (self.root / "mysqld").symlink_to(MYSQL.prefix / "bin/mysqld")
        common = "--no-defaults --user=root --innodb-redo-log-capacity=8M"
        empty = CACHE / f"mysql-data-{MYSQL.version()}"  # kept, since making it takes longer than a trial
        if not empty.exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as tmp:
                tool(self.root / "mysqld", *common.split(), "--initialize-insecure", f"--datadir={tmp}/db")
                Path(tmp, "db").rename(empty)
        shutil.copytree(empty, self.root / "db")
        schema = self.write(
            "schema.sql",
            """
            CREATE DATABASE test;
            CREATE TABLE test.stored (id SERIAL, writer INT, KEY (writer));
            DELIMITER $$
            CREATE DEFINER=root@localhost FUNCTION test.store(who INT) RETURNS INT BEGIN
              INSERT INTO test.stored (writer) VALUES (who);
              RETURN (SELECT COUNT(*) FROM test.stored WHERE writer = who);
            END$$
            """,
        )
        return (
            f"./mysqld {common} --datadir={self.root}/db --init-file={schema} --bind-address={HOST}"
            f" --port={PORT} --socket={self.root}/sock --mysqlx=off --skip-log-bin"
        )

    def audit(self) -> None:
        self.check([MysqlAuditor(sum(client.serial for client in self.clients), self.conns)])


class MysqldOnJemalloc(Mysqld):
    name, title, sources = "mysqld-jemalloc", "MySQL {} on jemalloc", (MYSQL, JEMALLOC)
    environment = {"MALLOC_CONF": "background_thread:true"}
    checked = "The same, with jemalloc's background thread"

    def preloads(self, eastio: list[str]) -> list[str]:
        return [*eastio, JEMALLOC_FILE]


class Redis(Runtime):
    name, title, sources, client = "redis", "Redis {}", (REDIS,), RedisClient
    checked = "Sets and gets on 32 IO threads; the crash report has the stack of each"
    io_threads = 32  # the report has room for 50 threads
    stop_signal, exit_status, farewell = signal.SIGSEGV, -signal.SIGSEGV, "REDIS BUG REPORT END"

    def prepare(self) -> str:
        (self.root / "redis-server").symlink_to(REDIS.prefix / "bin/redis-server")
        return (
            f"./redis-server --bind {HOST} --port {PORT} --io-threads {self.io_threads}"
            " --crash-memcheck-enabled no"
        )

    def finish(self, daemon: Daemon) -> None:
        super().finish(daemon)
        log = log_of(daemon)
        written, expected = find(r"(\d+/\d+) expected stacktraces", log).split("/")
        if written != expected:
            raise Failure(f"the crash report has {written} of {expected} stacks")
        named = set(re.findall(r"^\d+ (io_thd_\d+)", log, re.M))
        expect("IO threads in the crash report", len(named), self.io_threads - 1)  # one is the main thread
