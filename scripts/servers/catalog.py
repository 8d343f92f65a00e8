"""The servers: how each is configured, started, loaded and stopped."""

import contextlib
import signal

from .clients import MemcachedClient, MysqlClient, PacedHttpClient, SocksClient, TlsClient
from .contract import BACKEND_PORT, HOST, PORT, READY_TIMEOUT, Failure, expect
from .load import Load, find
from .processes import tool
from .server import PROGRAMS, Server, WebServer


class MariaDb(Server):
    """Thread per connection; sysbench point selects."""

    name, packages, client = "mariadb", "mariadb-server sysbench", MysqlClient
    farewell = "Shutdown complete"
    workload, rows = "oltp_point_select", 20000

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
            f" --thread-handling=one-thread-per-connection --max-connections={self.limit}"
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

    def sysbench(self, *args: str, timeout: float) -> str:
        return tool(
            "sysbench",
            self.workload,
            f"--mysql-host={HOST}",
            f"--mysql-port={PORT}",
            "--mysql-user=root",
            f"--table-size={self.rows}",
            "--rand-type=uniform",
            *args,
            timeout=timeout,
        )

    def populate(self) -> None:
        self.sql("CREATE DATABASE sbtest")
        self.sysbench("prepare", timeout=READY_TIMEOUT)

    def load(self, seconds: int) -> Load:
        # sysbench retries deadlocks, which are normal, and exits non-zero on other errors.
        out = self.sysbench(
            f"--threads={self.conns}",
            f"--time={seconds}",
            "--percentile=99",
            "run",
            timeout=seconds + READY_TIMEOUT,
        )
        return Load(
            int(find(r"transactions: +(\d+)", out)),
            float(find(r"total time: +([\d.]+)", out)),
            float(find(r"99th percentile: +([\d.]+)", out)),
            int(find(r"reconnects: +(\d+)", out)),
        )

    def audit(self) -> None:
        expect(
            "rows",
            self.sql("SELECT COUNT(*), SUM(id) FROM sbtest.sbtest1"),
            f"{self.rows}\t{self.rows * (self.rows + 1) // 2}",
        )
        expect("CHECK TABLE", self.sql("CHECK TABLE sbtest.sbtest1").split()[-1], "OK")
        # KILL QUERY has to wake another connection's thread from a timed wait.
        with contextlib.closing(MysqlClient(0)) as sleeper:
            sleeper.tx.sendall(sleeper.packet(0, b"\3SELECT SLEEP(600)"))
            state = f"SELECT state FROM information_schema.processlist WHERE id={sleeper.connection_id}"
            if not any(self.sql(state) == "User sleep" for _ in range(100)):
                raise Failure("SLEEP() never started")
            self.sql(f"KILL QUERY {sleeper.connection_id}")
            sleeper.read_packet()


class MariaDbReadWrite(MariaDb):
    """Thread per connection; sysbench transactions (row locks, group commit, fdatasync)."""

    name, workload = "mariadb-rw", "oltp_read_write"


class Microsocks(Server):
    """Thread per connection on a tiny stack; SOCKS5 tunnels."""

    name, packages, client, needs_backend = "microsocks", "microsocks nginx", SocksClient, True
    exit_status = -signal.SIGTERM  # it has no handler

    def prepare(self) -> str:
        return f"microsocks -i {HOST} -p {PORT}"


class Stunnel(WebServer):
    """Thread per connection; TLS termination."""

    name, packages, client, needs_backend = "stunnel", "stunnel4 openssl nginx wrk", TlsClient, True
    scheme = "https"

    def prepare(self) -> str:
        key, cert = self.root / "key.pem", self.root / "cert.pem"
        tool(
            *"openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256".split(),
            "-subj",
            "/CN=test",
            "-addext",
            f"subjectAltName=IP:{HOST}",
            "-keyout",
            key,
            "-out",
            cert,
        )
        TlsClient.context.load_verify_locations(cert)
        return "stunnel4 %s" % self.write(
            "stunnel.conf",
            f"""
            foreground = yes
            syslog = no
            debug = warning
            setuid = nobody
            setgid = nogroup
            [web]
            accept = {HOST}:{PORT}
            connect = {HOST}:{BACKEND_PORT}
            cert = {cert}
            key = {key}
            """,
        )


class Apache(WebServer):
    """mpm_worker: a forked child whose pool gives each connection a thread."""

    name, packages, farewell = "apache-worker", "apache2-bin wrk", "caught SIGTERM, shutting down"

    def prepare(self) -> str:
        return "apache2 -DFOREGROUND -f %s" % self.write(
            "apache.conf",
            f"""
            LoadModule mpm_worker_module /usr/lib/apache2/modules/mod_mpm_worker.so
            LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
            ServerRoot {self.root}
            DefaultRuntimeDir {self.root}
            PidFile apache.pid
            ErrorLog server.log
            ServerName {HOST}
            Listen {HOST}:{PORT}
            ListenBacklog 4096
            HostnameLookups Off
            User www-data
            Group www-data
            DocumentRoot {self.www}
            KeepAliveTimeout 60
            MaxKeepAliveRequests 0
            StartServers 1
            ServerLimit 1
            ThreadLimit {self.capacity}
            ThreadsPerChild {self.capacity}
            MaxRequestWorkers {self.capacity}
            MinSpareThreads 1
            MaxSpareThreads {self.limit}
            """,
        )


class Microhttpd(WebServer):
    """libmicrohttpd with MHD_USE_THREAD_PER_CONNECTION, behind a small main()."""

    name, packages, farewell = "microhttpd", "libmicrohttpd-dev gcc wrk", "stopped"

    def prepare(self) -> str:
        tool(
            *"gcc -O2 -Wall -Wextra -Werror".split(),
            PROGRAMS / "microhttpd.c",
            "-o",
            self.root / "mhd",
            "-lmicrohttpd",
        )
        return f"{self.root}/mhd {PORT} {self.www} {self.limit}"


class PythonHttp(Server):
    """Debian's `python3 -m http.server`: thread per connection, listen backlog 5."""

    name, packages, client = "python", "python3", PacedHttpClient
    stop_signal, farewell = signal.SIGINT, "Keyboard interrupt received"

    def prepare(self) -> str:
        return f"/usr/bin/python3 -m http.server -b {HOST} -d {self.www} -p HTTP/1.1 {PORT}"


class Java(WebServer):
    """OpenJDK: a platform thread per connection; stopping closes sockets under their readers."""

    name, packages, exit_status, farewell = "java", "openjdk-17-jdk-headless wrk", 143, "stopped"

    def prepare(self) -> str:
        tool("javac", "-J-XX:-UsePerfData", "-d", self.root, PROGRAMS / "Web.java")
        return f"java -XX:-UsePerfData -Djava.net.preferIPv4Stack=true -cp {self.root} Web {PORT} {self.www}"


class Memcached(Server):
    """Control: a few libevent threads. A request is SET then GET."""

    name, packages, client = "memcached", "memcached", MemcachedClient

    def prepare(self) -> str:
        return f"memcached -u nobody -l {HOST} -p {PORT} -U 0 -c {self.limit}"


class Nginx(WebServer):
    """Control: a forked event loop with no threads. Also the proxies' backend."""

    name, packages, stop_signal = "nginx", "nginx wrk", signal.SIGQUIT

    def prepare(self, port: int = PORT) -> str:
        temp_paths = " ".join(
            f"{kind}_temp_path {self.root}/nginx-tmp;"
            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        return "nginx -e stderr -c %s" % self.write(
            "nginx.conf",
            f"""
            daemon off;
            user www-data;
            pid {self.root}/nginx.pid;
            error_log stderr;
            events {{ worker_connections {self.limit}; }}
            http {{
              access_log off;
              keepalive_requests 100000000;
              {temp_paths}
              server {{ listen {HOST}:{port} backlog=4096; root {self.www}; }}
            }}
            """,
        )


SERVERS: dict[str, type[Server]] = {
    kind.name: kind
    for kind in (
        Microsocks,
        Microhttpd,
        PythonHttp,
        Stunnel,
        Apache,
        MariaDb,
        MariaDbReadWrite,
        Java,
        Memcached,
        Nginx,
    )
}
