"""Where programs come from: Debian and crates.io, besides conda-forge in scripts.conda."""

import subprocess
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from .. import debian

PROGRAMS = Path(__file__).resolve().parent / "programs"
REPOSITORY = PROGRAMS.parents[2]


class Source(Protocol):
    def install(self) -> None:
        """Raises OSError or CalledProcessError if it cannot."""

    def version(self) -> str: ...


@dataclass(frozen=True)
class Debian:
    package: str

    def install(self) -> None:
        debian.install([self.package])

    def version(self) -> str:
        return debian.version(self.package)


@dataclass(frozen=True)
class Crate:
    """A dependency of programs/echo, which has a binary of the same name."""

    name: str
    target = REPOSITORY / "target/runtimes"

    @property
    def binary(self) -> Path:
        return self.target / "release" / self.name

    def install(self) -> None:
        build = ["cargo", "build", "--quiet", "--release", "--locked", f"--target-dir={self.target}"]
        subprocess.run(build, cwd=PROGRAMS / "echo", check=True)

    def version(self) -> str:
        locked = tomllib.loads((PROGRAMS / "echo/Cargo.lock").read_text())["package"]
        return next(str(package["version"]) for package in locked if package["name"] == self.name)
