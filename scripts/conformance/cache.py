"""The cases that pass natively on this machine, built once and kept."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from .build import Builder
from .sandbox import Case, execute

HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "eastio-suites/glibc"
MANIFEST = HOME / "cases.json"
NATIVE_TRIALS = 2
NATIVE_LIMIT = 10.0  # seconds; a case that is slower natively is dropped


def prepare(jobs: int) -> None:
    print(f"building glibc's tests in {HOME}; this takes a few minutes, once", flush=True)
    shutil.rmtree(HOME, ignore_errors=True)
    builder = Builder(HOME)
    cases = builder.build()
    print(f"{len(cases)} cases built", flush=True)
    for trial in range(NATIVE_TRIALS):
        with ThreadPoolExecutor(jobs) as pool:
            results = list(pool.map(lambda case: execute(case, NATIVE_LIMIT, {}), cases))
        prefix = "flaky: " if trial else ""
        builder.dropped |= {r.case.name: prefix + r.failure for r in results if r.failure}
        cases = [result.case for result in results if not result.failure]
        print(f"{len(cases)} passed native trial {trial + 1}", flush=True)
    manifest = {"cases": [asdict(case) for case in cases], "dropped": builder.dropped}
    MANIFEST.write_text(json.dumps(manifest, indent=1))


def cases(jobs: int) -> list[Case]:
    if not MANIFEST.exists():
        prepare(jobs)
    return [Case(**entry) for entry in json.loads(MANIFEST.read_text())["cases"]]
