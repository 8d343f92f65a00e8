"""What a server's process tree uses: CPU in a measured interval, and threads and memory outside it."""

import contextlib
import re
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from .processes import Daemon

SAMPLE_EVERY_S = 0.25


class Meter:
    """Reading /proc takes the server's locks and the load's CPU, so sampling pauses for an interval."""

    def __init__(self, target: Daemon, announcement: str) -> None:
        """If there is an announcement, each interval begins by printing it with the pids."""
        self.target, self.announcement = target, announcement
        self.peak_threads = self.peak_pss_kb = 0
        self.cpu_s, self.threads = 0.0, 0  # in the last interval, and at its end
        self.turn, self.done = threading.Lock(), threading.Event()
        self.sampler = threading.Thread(target=self.keep_sampling, daemon=True)
        self.sampler.start()

    def keep_sampling(self) -> None:
        while not self.done.wait(SAMPLE_EVERY_S):
            self.sample()

    def sample(self) -> int:
        """Return the count of kernel threads."""
        with self.turn:
            tasks, pss_kb = self.target.tasks(), 0
            for task in tasks:
                with contextlib.suppress(OSError):
                    rollup = Path(f"/proc/{task.pid}/smaps_rollup").read_text()
                    pss_kb += sum(map(int, re.findall(r"^Pss: +(\d+)", rollup, re.M)))
            threads = sum(task.threads for task in tasks)
            self.peak_threads = max(self.peak_threads, threads)
            self.peak_pss_kb = max(self.peak_pss_kb, pss_kb)
        return threads

    @contextlib.contextmanager
    def interval(self) -> Iterator[None]:
        with self.turn:
            if self.announcement:
                pids = ",".join(str(task.pid) for task in self.target.tasks())
                print(f"{self.announcement}: pid {pids}", file=sys.stderr, flush=True)
            before = self.target.cpu_s()
            yield
            self.cpu_s = self.target.cpu_s() - before
        self.threads = self.sample()

    def stop(self) -> None:
        self.done.set()
        self.sampler.join()
