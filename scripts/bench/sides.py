"""The sides that are compared, and the program that runs each workload for them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..servers.catalog import SERVERS

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "target/c/bench"
PEER_SOURCES = ROOT / "bench/peers"
PEER_BUILD = ROOT / "target/peers"


@dataclass(frozen=True)
class Side:
    title: str
    programs: Mapping[str, Path]  # by workload
    build: tuple[str, ...] = ()  # a peer's, run in PEER_SOURCES / its name; make builds the other sides


def runs(program: Path, workloads: str) -> dict[str, Path]:
    return dict.fromkeys(workloads.split(), program)


OPERATIONS = runs(
    BUILD / "threads/operations", "create-join spawn handoff handoff-locked yield mutex rwlock queue"
)
PTHREADS = {
    **runs(BUILD / "servers/threads", "echo poll stdio timeout proxy udp spinners"),
    **OPERATIONS,
    **{name: BUILD / "threads" / name for name in ("park", "sleep", "start", "openmp")},
    "xz": Path("xz"),
    **{name: Path(name) for name in SERVERS},  # names in scripts.servers
}
PEER_WORKLOADS = "echo create-join spawn handoff yield park"


def rust_peer(name: str) -> Side:
    build = ("cargo", "build", "-q", "--release", "--locked", f"--target-dir={PEER_BUILD}")
    return Side(name, runs(PEER_BUILD / f"release/peer-{name}", PEER_WORKLOADS), build=build)


SIDES = {
    "threads": Side("kernel threads", PTHREADS),
    "eastio": Side("eastio", PTHREADS),
    "baseline": Side("earlier eastio", OPERATIONS),
    "pool": Side("own thread pool", {"mariadb": Path("mariadb-pool")}),
    # Each bench/api/NAME.c is linked with -leastio and runs the workload NAME.
    "api": Side("C API", {c.stem: BUILD / "api" / c.stem for c in ROOT.glob("bench/api/*.c")}),
    "epoll": Side("epoll loop", runs(BUILD / "servers/epoll", "echo proxy udp")),
    "tokio": rust_peer("tokio"),
    "may": rust_peer("may"),
    "go": Side(
        "Go",
        runs(PEER_BUILD / "peer-go", PEER_WORKLOADS),
        build=("go", "build", "-buildvcs=false", "-o", f"{PEER_BUILD}/peer-go"),
    ),
}
PEERS = ("tokio", "may", "go")
