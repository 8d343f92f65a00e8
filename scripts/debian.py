"""Debian packages that the drivers need."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

SERVICE_POLICY = Path("/usr/sbin/policy-rc.d")


def missing(packages: Sequence[str]) -> list[str]:
    query = ["dpkg-query", "-Wf", "${db:Status-Status} ${Package}\n"]
    status = subprocess.check_output(query, text=True).splitlines()
    return [name for name in packages if f"installed {name}" not in status]


def version(package: str) -> str:
    """The upstream version of an installed package."""
    full = subprocess.check_output(["dpkg-query", "-Wf", "${source:Upstream-Version}", package], text=True)
    return full.partition("+")[0]


@contextlib.contextmanager
def services_held_back() -> Iterator[None]:
    """Keep packages from starting their daemons, unless the system has a policy of its own."""
    if SERVICE_POLICY.exists():
        yield
        return
    SERVICE_POLICY.write_text("#!/bin/sh\nexit 101\n")
    try:
        SERVICE_POLICY.chmod(0o755)
        yield
    finally:
        SERVICE_POLICY.unlink()


def install(packages: Sequence[str]) -> None:
    """Install those of the packages that are missing."""
    if not (wanted := missing(packages)):
        return
    if os.geteuid():
        raise SystemExit(f"packages are missing; as root, run: apt-get install {' '.join(wanted)}")
    apt = ["apt-get", "-qy", "-oDPkg::Lock::Timeout=600", "--no-install-recommends"]
    env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    subprocess.run([*apt, "update"], env=env, check=True)
    with services_held_back():
        subprocess.run([*apt, "install", *wanted], env=env, check=True)


def unpack(package: str, into: Path) -> None:
    """Unpack a package without installing it, since that could upgrade the system's libc."""
    with tempfile.TemporaryDirectory() as tmp:
        subprocess.run(["apt-get", "-qq", "download", package], cwd=tmp, check=True)
        subprocess.run(["dpkg-deb", "-x", next(Path(tmp).glob("*.deb")), into], check=True)
