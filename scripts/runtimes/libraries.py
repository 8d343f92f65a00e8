"""Libraries, each behind a small C program."""

import struct
from collections.abc import Iterator

from ..conda import Conda
from ..servers.contract import Failure
from ..servers.load import find
from ..servers.processes import Daemon, tool
from .runtime import SelfChecking, log_of
from .sources import PROGRAMS, Debian

GCC = Debian("gcc")
JEMALLOC, JEMALLOC_FILE = Debian("libjemalloc2"), "libjemalloc.so.2"


class CProgram(SelfChecking):
    file = ""
    flags: tuple[str, ...] = ()

    def prepare(self) -> str:
        gcc = "gcc -O2 -Wall -Wextra -Werror -pthread -D_GNU_SOURCE".split()
        tool(*gcc, PROGRAMS / self.file, "-o", self.root / self.name, *self.flags)
        return f"./{self.name}"


class Liburing(CProgram):
    name, title, sources = "liburing", "liburing {}", (Debian("liburing-dev"), GCC)
    file, flags = "uring.c", ("-luring",)
    checked = "Four single-issuer rings echo for 60 blocking threads, then close their sockets"
    note = "A thread that submits to a ring keeps its kernel thread, which owns the requests"


class Libgomp(CProgram):
    name, title, sources = "libgomp", "libgomp {}", (Debian("libgomp1"), GCC)
    file, flags = "openmp.c", ("-fopenmp",)
    checked = "Reductions, ordered loops, tasks, critical sections and thread-private data"


class Libpsx(CProgram):
    libcap = Conda("libcap", "2.78")
    name, title, sources = "libpsx", "libpsx {}", (libcap, GCC)
    file = "psx.c"
    flags = (
        f"-I{libcap.prefix}/include",
        f"-L{libcap.prefix}/lib",
        f"-Wl,-rpath,{libcap.prefix}/lib",
        "-Wl,--no-as-needed",  # libcap uses libpsx only if it is loaded
        "-lpsx",
        "-lcap",
    )
    checked = "One thread drops `CAP_CHOWN`, and no thread can use it afterwards"
    why_bound = "Every thread calls `capset`, and capabilities belong to a kernel thread"


def profile_samples(profile: bytes) -> Iterator[tuple[int, int]]:
    """How often each stack was seen, and its innermost address."""
    offset = 5 * 8  # past the header
    while True:
        count, depth, address = struct.unpack_from("3Q", profile, offset)
        if not count:
            return
        yield count, address
        offset += (2 + depth) * 8


class Gperftools(CProgram):
    name, title, sources = "gperftools", "gperftools {}", (Debian("libgoogle-perftools-dev"), GCC)
    file, flags = "profiled.c", ("-lprofiler",)
    checked = "At least 80% of the profiler's samples are in the hot function"

    def exercise(self, daemon: Daemon) -> None:
        super().exercise(daemon)
        hot_code = range(*(int(end, 16) for end in find(r"hot code: (.*)", log_of(daemon)).split()))
        samples = list(profile_samples((self.root / "profile").read_bytes()))
        total = sum(count for count, _ in samples)
        hot = sum(count for count, address in samples if address in hot_code)
        if total < 100:
            raise Failure(f"{total} samples, where two seconds of CPU time should give 200")
        if hot < 0.8 * total:
            raise Failure(f"only {hot} of {total} samples are in the hot function")


class Jemalloc(CProgram):
    sources = (JEMALLOC, GCC)
    file, flags = "allocating.c", ("-ldl",)
    environment = {"MALLOC_CONF": "background_thread:true,dirty_decay_ms:200"}
    checked = "Threads free each other's blocks, and the background thread purges them"


class JemallocFirst(Jemalloc):
    name, title = "jemalloc-first", "jemalloc {}, loaded before eastio"

    def preloads(self, eastio: list[str]) -> list[str]:
        return [JEMALLOC_FILE, *eastio]


class JemallocLast(Jemalloc):
    name, title = "jemalloc-last", "jemalloc {}, loaded after eastio"

    def preloads(self, eastio: list[str]) -> list[str]:
        return [*eastio, JEMALLOC_FILE]
