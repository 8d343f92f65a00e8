"""Servers built on event loops: two controls with nothing to gain, and the proxies' backend."""

import signal
from functools import cached_property

from .contract import BACKEND_PORT, HOST, PAGES, PORT
from .protocols import memcached_sets_and_gets
from .script import Script
from .server import Server


class Memcached(Server):
    """Control: a few libevent threads. A request is SET then GET."""

    name, packages = "memcached", "memcached"

    def prepare(self) -> str:
        return f"memcached -u nobody -l {HOST} -p {PORT} -U 0 -c {self.limit}"

    @cached_property
    def script(self) -> Script:
        return Script(memcached_sets_and_gets())


class Nginx(Server):
    """Control: a forked event loop with no threads."""

    name, packages, stop_signal = "nginx", "nginx", signal.SIGQUIT
    port = PORT

    def site(self) -> str:
        return f"root {self.www};"

    def prepare(self) -> str:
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
              server {{ listen {HOST}:{self.port} backlog=4096; {self.site()} }}
            }}
            """,
        )


class Backend(Nginx):
    """It shares the load's CPU, so it answers from memory, which is cheaper than from files."""

    port = BACKEND_PORT

    def site(self) -> str:
        return " ".join(
            f'location = /{number}.txt {{ return 200 "{page.decode()}"; }}'
            for number, page in enumerate(PAGES)
        )
