"""Builds glibc's tests, from Debian's source package, against the system's libc."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path

from .. import debian
from .sandbox import Case
from .selection import ARGUMENTS, EXCLUDED, FLAGS, SHIMS, SOURCES, SUPPORT_PATHS

CPUS = len(os.sched_getaffinity(0))
INCLUDES = ". support include nptl sysdeps/pthread sysdeps/x86_64 sysdeps/unix/sysv/linux sysdeps/generic"
NOT_SUPPORT = "tst-* test-* *-container *time64 links-* README* *_blob_main *_string_main"

Command = list[str | Path]


def matches(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


class Builder:
    def __init__(self, home: Path) -> None:
        self.src, self.shim, self.bin = home / "src", home / "shim", home / "bin"
        self.dropped: dict[str, str] = {}  # name -> why it is not a case
        # -idirafter: the system's headers win, and the tree supplies only what they lack.
        self.flags = [
            "-O2",
            "-g1",
            "-w",
            "-pthread",
            f"-I{self.shim}",
            "-include",
            "prelude.h",
            *(f"-idirafter{self.src / path}" for path in INCLUDES.split()),
        ]
        self.link = ["-L.", "-lsupport", "-lm", f"-Wl,--disable-new-dtags,-rpath,{self.bin}"]

    def build(self) -> list[Case]:
        debian.install(["util-linux", "gcc", "g++", "libc6-dev", "xz-utils"])
        for directory in self.src, self.shim, self.bin:
            directory.mkdir(parents=True)
        for header, text in SHIMS.items():
            (self.shim / header).write_text(text + "\n")
        self.fetch()
        self.build_support()
        paths = [path for glob in SOURCES.split() for path in sorted(self.src.glob(glob))]
        self.build_modules(path for path in paths if matches(path.stem, ["*mod", "*mod[0-9a-f]"]))
        return self.build_cases(paths)

    def fetch(self) -> None:
        with tempfile.TemporaryDirectory() as tmp:
            debian.unpack("glibc-source", Path(tmp))
            archive = next(Path(tmp).glob("usr/src/glibc/glibc-*.tar.xz"))
            subprocess.run(
                ["tar", "-xf", archive, "--strip-components=1", "--exclude=localedata"],
                cwd=self.src,
                check=True,
            )

    def compile(self, commands: dict[str, Command]) -> list[str]:
        """Run the compiler commands and return the names of those that worked."""

        def work(name: str) -> bool:
            done = subprocess.run(commands[name], cwd=self.bin, capture_output=True, text=True, check=False)
            if done.returncode:
                error = re.search(r"(error:|undefined reference).*", done.stderr)
                self.dropped[name] = f"does not build: {error[0] if error else done.stderr}"
            return done.returncode == 0

        with ThreadPoolExecutor(CPUS) as pool:
            return [name for name, ok in zip(commands, pool.map(work, commands), strict=True) if ok]

    def build_support(self) -> None:
        defines = [f'-D{name}_PATH="{self.bin}"' for name in SUPPORT_PATHS.split()]
        objects = self.compile(
            {
                f"{path.stem}.o": ["gcc", *self.flags, *defines, "-fPIC", "-c", path]
                for path in sorted(self.src.glob("support/*.c"))
                if not matches(path.stem, NOT_SUPPORT.split())
            }
        )
        subprocess.run(["ar", "rcs", "libsupport.a", *objects], cwd=self.bin, check=True)
        for name in objects:
            (self.bin / name).unlink()

    def build_modules(self, paths: Iterable[Path]) -> None:
        shared = ["gcc", *self.flags, "-fPIC", "-shared"]
        self.compile(
            {f"{path.stem}.so": [*shared, path, "-o", f"{path.stem}.so", *self.link] for path in paths}
        )

    def build_cases(self, paths: Iterable[Path]) -> list[Case]:
        commands: dict[str, Command] = {}
        for path in paths:
            name = f"{path.parent.name}/{path.stem}"
            if reasons := [why for why, globs in EXCLUDED.items() if matches(name, globs.split())]:
                self.dropped[name] = f"excluded: {reasons[0]}"
                continue
            (self.bin / name).parent.mkdir(exist_ok=True)
            extra = [
                flag
                for globs, flags in FLAGS.items()
                if matches(path.stem, globs.split())
                for flag in flags.split()
            ]
            compiler = "g++" if path.suffix == ".cc" else "gcc"
            commands[name] = [compiler, *self.flags, "-rdynamic", path, "-o", name, *self.link, *extra]
        programs = {name: self.bin / name for name in self.compile(commands)}
        return [
            Case(name, [str(path), *(word.format(path) for word in ARGUMENTS.get(path.name, []))])
            for name, path in programs.items()
        ]
