"""Servers that stand in front of the backend."""

import signal
from functools import cached_property

from .contract import BACKEND_PORT, HOST, PORT
from .processes import tool
from .protocols import http_gets, socks_greetings
from .script import Script
from .server import Server


class Relay(Server):
    needs_backend = relays = True


class Microsocks(Relay):
    """Thread per connection on a tiny stack; SOCKS5 tunnels."""

    name, packages = "microsocks", "microsocks"
    exit_status = -signal.SIGTERM  # it has no handler

    def prepare(self) -> str:
        return f"microsocks -i {HOST} -p {PORT}"

    @cached_property
    def script(self) -> Script:
        return Script(http_gets(), socks_greetings())


class Stunnel(Relay):
    """Thread per connection; TLS termination."""

    name, packages = "stunnel", "stunnel4 openssl"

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

    @cached_property
    def script(self) -> Script:
        return Script(http_gets(), certificate=self.root / "cert.pem")


class Tinyproxy(Relay):
    """An HTTP proxy with a connection and a thread for each request."""

    name, packages = "tinyproxy", "tinyproxy-bin"

    def prepare(self) -> str:
        return "tinyproxy -d -c %s" % self.write(
            "tinyproxy.conf",
            f"""
            User nobody
            Group nogroup
            Listen {HOST}
            Port {PORT}
            Timeout 600
            LogLevel Warning
            MaxClients {self.limit}
            """,
        )

    @cached_property
    def script(self) -> Script:
        return Script(http_gets(via_proxy=True), reconnects=True)


class Privoxy(Relay):
    """Thread per connection; an HTTP proxy that tries its stock rules on each request."""

    name, packages = "privoxy", "privoxy"
    exit_status = signal.SIGTERM  # its handler exits with the number

    def prepare(self) -> str:
        return "privoxy --no-daemon --user privoxy %s" % self.write(
            "privoxy.conf",
            f"""
            confdir /etc/privoxy
            actionsfile match-all.action
            actionsfile default.action
            filterfile default.filter
            listen-address {HOST}:{PORT}
            listen-backlog 4096
            max-client-connections {self.limit}
            keep-alive-timeout 60
            default-server-timeout 60
            tolerate-pipelining 1
            """,
        )

    @cached_property
    def script(self) -> Script:
        return Script(http_gets(via_proxy=True))


class Varnish(Server):
    """A forked child with pools that grow, and a waiter for idle connections; cache hits."""

    name, packages, needs_backend, farewell = "varnish", "varnish", True, "Child dies"

    def prepare(self) -> str:
        return (
            f"varnishd -F -n {self.root}/varnish -a {HOST}:{PORT} -b {HOST}:{BACKEND_PORT} -T none"
            " -t 86400 -p timeout_idle=60"
        )
