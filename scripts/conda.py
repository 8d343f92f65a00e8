"""Programs from conda-forge, each in a cached environment of its own."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "eastio-runtimes"


@dataclass(frozen=True)
class Conda:
    package: str
    series: str

    @property
    def prefix(self) -> Path:
        return CACHE / f"{self.package}-{self.series}"

    @property
    def is_installed(self) -> bool:
        return (self.prefix / ".complete").exists()

    def install(self) -> None:
        if self.is_installed:
            return
        print(f"installing {self.package} {self.series} in {self.prefix}", flush=True)
        shutil.rmtree(self.prefix, ignore_errors=True)
        create = "micromamba create --quiet --yes --override-channels --channel conda-forge".split()
        places = [f"--root-prefix={CACHE}/mamba", f"--prefix={self.prefix}"]
        subprocess.run([*create, *places, f"{self.package}={self.series}"], check=True)
        (self.prefix / ".complete").touch()

    def version(self) -> str:
        record = next(self.prefix.glob(f"conda-meta/{self.package}-{self.series}*.json"))
        return str(json.loads(record.read_text())["version"])
