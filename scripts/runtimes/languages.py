"""Language runtimes, each under a small program."""

import json
import shutil
import signal

from ..conda import Conda
from ..servers.contract import HOST, PORT
from ..servers.processes import Daemon, tool
from ..servers.web import JAVA, JAVAC
from .clients import EchoClient
from .runtime import Runtime, SelfChecking
from .sources import PROGRAMS, Crate, Debian

JDK, MCS = Debian("openjdk-17-jdk-headless"), Debian("mono-mcs")


class EchoServer(Runtime):
    client = EchoClient
    exit_status = -signal.SIGTERM  # it has no handler

    def prepare(self) -> str:
        shutil.copy(Crate(self.name).binary, self.root)
        return f"./{self.name} {HOST}:{PORT}"

    def exercise(self, daemon: Daemon) -> None:
        super().exercise(daemon)
        for client in self.clients:  # so that the next connections reuse their descriptors
            client.close()
        super().exercise(daemon)


class Smol(EchoServer):
    name, title, sources = "smol", "smol {}", (Crate("smol"),)
    environment = {"SMOL_THREADS": "48"}
    checked = "48 executor threads echo on 64 sockets that async-io makes non-blocking inline"


class Rustix(EchoServer):
    name, title, sources = "rustix", "rustix {}", (Crate("rustix"),)
    checked = "A thread for each of 64 connections echoes, blocking in inline system calls"


class CSharp(SelfChecking):
    checked = "Locks, barriers, collections, and a null reference caught on each thread"

    def compile(self) -> None:
        tool("mcs", "-warnaserror", f"-out:{self.root}/Managed.exe", PROGRAMS / "Managed.cs")


class Mono(CSharp):
    name, title, sources = "mono", "Mono {}", (Debian("mono-runtime"), MCS)

    def prepare(self) -> str:
        self.compile()
        return "mono Managed.exe"


class Dotnet(CSharp):
    dotnet = Conda("dotnet-runtime", "8")
    name, title, sources = "dotnet", ".NET {}", (dotnet, MCS)
    environment = {"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1", "TMPDIR": "."}

    def prepare(self) -> str:
        self.compile()  # .NET runs what Mono's compiler makes, which spares its large SDK
        framework = {"name": "Microsoft.NETCore.App", "version": self.dotnet.version()}
        self.write("Managed.runtimeconfig.json", json.dumps({"runtimeOptions": {"framework": framework}}))
        (self.root / "dotnet").symlink_to(self.dotnet.prefix / "lib/dotnet/dotnet")
        return "./dotnet Managed.exe"


class Node(SelfChecking):
    name, title, sources = "node", "Node.js {}", (Debian("nodejs"),)
    environment = {"UV_THREADPOOL_SIZE": "32"}
    checked = (
        "16 workers with `Atomics.wait` and messages; crypto, zlib and files on the pool; a child process"
    )

    def prepare(self) -> str:
        shutil.copy(PROGRAMS / "workers.js", self.root)
        return "node workers.js"


class FlightRecorder(SelfChecking):
    name, title, sources = "jfr", "OpenJDK {} with JFR", (JDK,)
    checked = "A recording has the CPU load of each of 100 threads, and samples of their hot method"

    def prepare(self) -> str:
        tool(*JAVAC, "-d", self.root, PROGRAMS / "Recorded.java")
        return f"{JAVA} -Djava.io.tmpdir=. -cp . Recorded"
