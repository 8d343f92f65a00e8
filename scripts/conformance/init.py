"""Process 1 of a case's namespaces: init.py BOX TIMEOUT ENV_JSON PROGRAM [ARGUMENT...]

Confines the case, starts it, and writes how it ended to BOX/verdict (empty for a pass).
When this process exits, the kernel ends whatever the case left behind.
"""

import ctypes
import fcntl
import json
import os
import resource
import signal
import socket
import struct
import sys
from pathlib import Path
from typing import NoReturn

SIOCSIFFLAGS, IFF_UP, MS_BIND, PR_CAPBSET_DROP = 0x8914, 1, 0x1000, 24
KEPT_CAPS = {0, 1, 3, 5, 6, 7}  # chown, dac_override, fowner, kill, setgid, setuid
libc = ctypes.CDLL(None, use_errno=True)


def mount(source: str, target: str, kind: bytes | None, flags: int) -> None:
    if libc.mount(os.fsencode(source), target.encode(), kind, ctypes.c_ulong(flags), None):
        raise OSError(ctypes.get_errno(), "cannot mount", target)


def confine(box: str) -> None:
    with socket.socket() as sock:
        fcntl.ioctl(sock, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    mount("tmpfs", "/dev/shm", b"tmpfs", 0)
    for name in "hosts", "nsswitch.conf":
        mount(f"{box}/{name}", f"/etc/{name}", None, MS_BIND)
    for cap in set(range(int(Path("/proc/sys/kernel/cap_last_cap").read_text()) + 1)) - KEPT_CAPS:
        if libc.prctl(PR_CAPBSET_DROP, ctypes.c_ulong(cap), 0, 0, 0):
            raise OSError(ctypes.get_errno(), "cannot drop capabilities")
    for limit in resource.RLIMIT_RTPRIO, resource.RLIMIT_CORE:
        resource.setrlimit(limit, (0, 0))
    os.setsid()


def start(argv: list[str], env: dict[str, str]) -> int:
    if case := os.fork():
        return case
    os.setpgid(0, 0)
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    os.execve(argv[0], argv, env)


def left_loopback() -> bool:
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    return values[names.index("OutNoRoutes")] != "0"


def main(box: str, timeout: str, env: str, *argv: str) -> NoReturn:
    def finish(verdict: str) -> NoReturn:
        Path(box, "verdict").write_text(verdict)
        os._exit(0)

    confine(box)
    case = start(list(argv), json.loads(env))
    signal.signal(signal.SIGALRM, lambda *_: finish(f"timeout after {timeout} s"))
    signal.setitimer(signal.ITIMER_REAL, float(timeout))
    while (ended := os.wait())[0] != case:
        pass
    if code := os.waitstatus_to_exitcode(ended[1]):
        finish(f"exit code {code}" if code > 0 else f"signal {-code} ({signal.strsignal(-code)})")
    finish("tried a non-loopback address" if left_loopback() else "")


if __name__ == "__main__":
    main(*sys.argv[1:])
