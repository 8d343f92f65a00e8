"""Every server, by name."""

from .databases import MariaDb, MariaDbPool, MariaDbReadWrite, Mongod, Slapd
from .event_loops import Memcached, Nginx
from .proxies import Microsocks, Privoxy, Stunnel, Tinyproxy, Varnish
from .server import Server
from .web import Apache, ApacheEvent, Gunicorn, Java, Microhttpd, PythonHttp, Tomcat

SERVERS: dict[str, type[Server]] = {
    kind.name: kind
    for kind in (
        MariaDb,
        MariaDbPool,
        MariaDbReadWrite,
        Mongod,
        Slapd,
        Apache,
        ApacheEvent,
        Microhttpd,
        PythonHttp,
        Gunicorn,
        Java,
        Tomcat,
        Microsocks,
        Stunnel,
        Tinyproxy,
        Privoxy,
        Varnish,
        Memcached,
        Nginx,
    )
}
