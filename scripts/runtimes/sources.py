"""Where programs come from: Debian, conda-forge and crates.io."""

import json
import os
import shutil
import subprocess
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from .. import debian

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "eastio-runtimes"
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
class Conda:
    package: str
    series: str

    @property
    def prefix(self) -> Path:
        return CACHE / f"{self.package}-{self.series}"

    def install(self) -> None:
        if (complete := self.prefix / ".complete").exists():
            return
        print(f"installing {self.package} {self.series} in {self.prefix}", flush=True)
        shutil.rmtree(self.prefix, ignore_errors=True)
        create = "micromamba create --quiet --yes --override-channels --channel conda-forge".split()
        places = [f"--root-prefix={CACHE}/mamba", f"--prefix={self.prefix}"]
        subprocess.run([*create, *places, f"{self.package}={self.series}"], check=True)
        complete.touch()

    def version(self) -> str:
        record = next(self.prefix.glob(f"conda-meta/{self.package}-{self.series}*.json"))
        return str(json.loads(record.read_text())["version"])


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
