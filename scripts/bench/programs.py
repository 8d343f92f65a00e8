"""Measurements of programs that serve nothing: thread operations, memory, start-up and xz."""

import lzma
import random
import re
import shutil
import statistics
import subprocess
import time
from functools import cache
from pathlib import Path

from .processes import CPUS, TIME_LIMIT_S, Child, Failure, Figures, Program, Skipped, pinned, time_limit
from .sides import BUILD

FOOTPRINT = Program(BUILD / "tools/footprint", CPUS)
KB_NEEDED_PER_THREAD = 16


def timed(program: Program, *extra: object, ms: int = 80) -> Figures:
    """The program times itself."""
    return program.figures(ms, *extra)


def footprint_at(checkpoint: str, child: Child, settle_s: float = 0) -> Figures:
    if (reached := child.line()) != checkpoint:
        raise Failure(f"{child.name} said {reached!r}, not {checkpoint!r}")
    time.sleep(settle_s)
    figures = FOOTPRINT.figures(child.pid)
    child.resume()
    return figures


def need_memory(kb: int) -> None:
    available = int(re.findall(r"MemAvailable: +(\d+)", Path("/proc/meminfo").read_text())[0])
    if available < kb:
        raise Skipped(f"it needs {kb // 1024} MB, and {available // 1024} MB are available")


def parked(program: Program, count: int, settle_s: float = 0) -> Figures:
    """Memory per parked thread, and how much of it is still held `settle_s` after they end."""
    need_memory(count * KB_NEEDED_PER_THREAD)
    with program.start(count) as child:
        empty = footprint_at("empty", child)["memory_kb"]
        start = time.perf_counter()
        full = footprint_at("parked", child)
        seconds = time.perf_counter() - start
        kept = footprint_at("released", child, settle_s)["memory_kb"] - empty
        child.figures()
    grown = full["memory_kb"] - empty
    return {
        "kb_each": grown / count,
        "kept_percent": 100 * kept / grown,
        "seconds": seconds,
        "kernel_threads": full["kernel_threads"],
    }


def start_up(program: Program, kind: str, starts: int = 100) -> Figures:
    argv, env, seconds = [str(program.path), *program.leading, kind], program.env, []
    with pinned(program.cpus):
        for _ in range(starts):
            start = time.perf_counter()
            with subprocess.Popen(argv, env=env) as process, time_limit(process):
                status = process.wait()  # a wait with its own timeout polls, which would be timed too
                seconds.append(time.perf_counter() - start)
            if status:
                raise Failure(f"{program.path.name} ended with status {status}")
    return {"ms": statistics.median(seconds) * 1000}


@cache
def sample_text() -> bytes:
    chance = random.Random(1)
    words = [chance.randbytes(chance.randint(1, 5)).hex() for _ in range(5000)]
    return " ".join(chance.choices(words, k=1_000_000)).encode()


def xz(program: Program) -> Figures:
    if not shutil.which(program.path):
        raise Skipped("xz is not installed")
    argv, text = [str(program.path), "-T2", "-3", "--block-size=512KiB"], sample_text()
    with pinned(program.cpus):
        start = time.perf_counter()
        packed = subprocess.check_output(argv, input=text, env=program.env, timeout=TIME_LIMIT_S)
        seconds = time.perf_counter() - start
    if lzma.decompress(packed) != text:
        raise Failure("xz's output does not unpack to its input")
    return {"ms": seconds * 1000}
