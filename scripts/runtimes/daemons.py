"""Daemons from Debian, kept in the foreground so that their standard error is seen."""

import re

from ..servers import databases, web
from ..servers.clients import dial
from ..servers.contract import HOST, PORT, expect
from ..servers.processes import Daemon, tool
from .clients import LDAP_ADMIN, LDAP_PASSWORD, LdapClient
from .languages import JDK
from .runtime import Runtime, log_of, wait_for
from .sources import PROGRAMS, Debian


class Tomcat(Runtime, web.Tomcat):
    name, title, sources = "tomcat", "Tomcat {}", (Debian("tomcat10-common"), JDK)
    checked = "Each request, on a pool of 100 threads, answers with the output of a `ProcessBuilder` child"
    # The pool's threads take turns, so all of them spawn. More connections would only add reapers.
    connections, laps = 4, 25

    def prepare(self) -> str:
        self.write_pages()
        classes = self.root / "webapps/ROOT/WEB-INF/classes"
        tool(*web.JAVAC, "-cp", f"{self.home}/lib/servlet-api.jar", "-d", classes, PROGRAMS / "Spawning.java")
        return self.command("Spawning", 'minSpareThreads="100" maxThreads="100"')

    def exercise(self, daemon: Daemon) -> None:
        wait_for("its start", lambda: "Server startup" in log_of(daemon), daemon)
        super().exercise(daemon)


class Rsyslog(Runtime):
    name, title, sources = "rsyslog", "rsyslog {}", (Debian("rsyslog"),)
    checked = "Lines from 48 connections go through a queue each, and all arrive in order"
    connections, lines = 48, 200

    def prepare(self) -> str:
        rules = "\n".join(
            f'if $programname == "sender{sender}" then action(type="omfile" template="bare"'
            f' file="{self.root}/{sender}.out" queue.type="LinkedList"'
            ' queue.timeoutWorkerthreadShutdown="-1")'
            for sender in range(self.conns)
        )
        inputs = f"""
            module(load="imptcp" threads="4")
            input(type="imptcp" address="{HOST}" port="{PORT}" socketBacklog="128")
            template(name="bare" type="string" string="%msg%\\n")
            """
        return f"rsyslogd -n -iNONE -f {self.write('rsyslog.conf', inputs + rules)}"

    def received(self, sender: int) -> list[str]:
        file = self.root / f"{sender}.out"
        return file.read_text().splitlines() if file.exists() else []

    def exercise(self, daemon: Daemon) -> None:
        daemon.wait_listening(PORT)
        self.sockets = [dial() for _ in range(self.conns)]
        senders = range(self.conns)
        sent = [[f"line {line} of {sender}" for line in range(self.lines)] for sender in senders]
        for line in range(self.lines):
            for sender, sock in enumerate(self.sockets):
                sock.sendall(f"<14>1 - host sender{sender} - - - {sent[sender][line]}\n".encode())
        wait_for("the last lines", lambda: all(sent[s][-1] in self.received(s) for s in senders), daemon)
        for sender in senders:
            expect(f"lines of sender {sender}", self.received(sender), sent[sender])


class Slapd(Runtime, databases.Slapd):
    name, title, sources, client = "slapd", "OpenLDAP slapd {}", (Debian("slapd"),), LdapClient
    checked = "64 connections bind, add and search at once on LMDB, and another process finds every entry"

    def prepare(self) -> str:
        # A costly hash makes the binds overlap, which grows the pool to its limit.
        password = tool("slappasswd", "-s", LDAP_PASSWORD, "-c", "$6$rounds=20000$%.16s").strip()
        return self.command([], 32, f"rootdn {LDAP_ADMIN}\nrootpw {password}\n")

    def audit(self) -> None:
        entries = re.findall(r"^dn: cn=", tool("slapcat", "-f", self.config), re.M)
        expect("entries", len(entries), self.conns * self.laps)
