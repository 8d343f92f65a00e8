"""Every runtime, in the order of the published table."""

from .daemons import Rsyslog, Slapd, Tomcat
from .databases import Mongod, Mysqld, MysqldOnJemalloc, Redis
from .languages import Dotnet, FlightRecorder, Mono, Node, Rustix, Smol
from .libraries import Gperftools, JemallocFirst, JemallocLast, Libgomp, Libpsx, Liburing
from .runtime import Runtime

RUNTIMES: dict[str, type[Runtime]] = {
    kind.name: kind
    for kind in (
        Smol,
        Rustix,
        Liburing,
        Libgomp,
        Libpsx,
        Gperftools,
        JemallocFirst,
        JemallocLast,
        Mongod,
        Mysqld,
        MysqldOnJemalloc,
        Redis,
        Mono,
        Dotnet,
        Node,
        FlightRecorder,
        Tomcat,
        Rsyslog,
        Slapd,
    )
}
