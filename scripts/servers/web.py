"""Threaded web servers, each serving the pages from files."""

import shutil
import signal
from functools import cached_property

from .contract import HOST, PORT
from .processes import tool
from .protocols import http_gets
from .script import Script
from .server import PROGRAMS, Server

JAVA = "java -XX:-UsePerfData -Djava.net.preferIPv4Stack=true"
JAVAC = ("javac", "-J-XX:-UsePerfData")


class Apache(Server):
    """mpm_worker: a forked child whose pool gives each connection a thread."""

    name, packages, farewell = "apache-worker", "apache2-bin", "caught SIGTERM, shutting down"
    mpm = "worker"

    def prepare(self) -> str:
        return "apache2 -DFOREGROUND -f %s" % self.write(
            "apache.conf",
            f"""
            LoadModule mpm_{self.mpm}_module /usr/lib/apache2/modules/mod_mpm_{self.mpm}.so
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


class ApacheEvent(Apache):
    """mpm_event: a listener thread hands each request to a pool."""

    name, mpm = "apache-event", "event"


class Microhttpd(Server):
    """libmicrohttpd with MHD_USE_THREAD_PER_CONNECTION, behind a small main()."""

    name, packages, farewell = "microhttpd", "libmicrohttpd-dev", "stopped"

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

    name, packages, has_short_backlog = "python", "python3", True
    stop_signal, farewell = signal.SIGINT, "Keyboard interrupt received"

    def prepare(self) -> str:
        return f"/usr/bin/python3 -m http.server -b {HOST} -d {self.www} -p HTTP/1.1 {PORT}"

    @cached_property
    def script(self) -> Script:
        # It leaves Nagle's algorithm on, so each body would wait 40 ms for an ACK while the server idles.
        return Script(http_gets(), acks_at_once=True)


class Gunicorn(Server):
    """gthread: in a forked child, a selector hands each request to a pool of 8."""

    name, packages, farewell = "gunicorn", "gunicorn", "Shutting down: Master"

    def prepare(self) -> str:
        shutil.copy(PROGRAMS / "pages.py", self.root)
        return (
            f"gunicorn --bind {HOST}:{PORT} --worker-class gthread --threads 8 --keep-alive 60"
            f" --worker-connections {self.limit} --env PAGES={self.www} pages:application"
        )


class Jvm(Server):
    exit_status = 128 + signal.SIGTERM
    warm_up_s = 10  # the JIT compiler shares the one CPU


class Java(Jvm):
    """OpenJDK: a platform thread per connection; stopping closes sockets under their readers."""

    name, packages, farewell = "java", "openjdk-17-jdk-headless", "stopped"

    def prepare(self) -> str:
        tool(*JAVAC, "-d", self.root, PROGRAMS / "Web.java")
        return f"{JAVA} -cp {self.root} Web {PORT} {self.www}"


class Tomcat(Jvm):
    """A JVM whose poller hands each request to a pool of up to 200."""

    name, packages = "tomcat", "tomcat10-common openjdk-17-jdk-headless"
    farewell, home = "Destroying ProtocolHandler", "/usr/share/tomcat10"
    warm_up_s = 20  # it has far more code to compile

    def prepare(self) -> str:
        shutil.copytree(self.www, self.root / "webapps/ROOT")
        return self.command("org.apache.catalina.servlets.DefaultServlet")

    def command(self, servlet: str, pool_settings: str = "") -> str:
        for directory in ("conf", "webapps/ROOT/WEB-INF"):
            (self.root / directory).mkdir(parents=True, exist_ok=True)
        self.write(
            "webapps/ROOT/WEB-INF/web.xml",
            f"""
            <web-app metadata-complete="true">
              <servlet><servlet-name>s</servlet-name><servlet-class>{servlet}</servlet-class></servlet>
              <servlet-mapping><servlet-name>s</servlet-name><url-pattern>/*</url-pattern></servlet-mapping>
            </web-app>
            """,
        )
        self.write(
            "conf/server.xml",
            f"""
            <Server port="-1"><Service name="Catalina">
              <Connector address="{HOST}" port="{PORT}" bindOnInit="false" acceptCount="4096"
                         maxKeepAliveRequests="-1" {pool_settings}/>
              <Engine name="Catalina" defaultHost="localhost"><Host name="localhost"/></Engine>
            </Service></Server>
            """,
        )
        return (
            f"{JAVA} -Dcatalina.home={self.home} -Dcatalina.base={self.root}"
            " -Djava.util.logging.manager=org.apache.juli.ClassLoaderLogManager"
            " -Dtomcat.util.scan.StandardJarScanFilter.jarsToSkip=*"
            f" -cp {self.home}/bin/*:{self.home}/lib/* org.apache.catalina.startup.Bootstrap"
        )
