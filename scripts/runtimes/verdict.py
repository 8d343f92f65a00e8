"""Whether a runtime's threads were many natively, and fibers when preloaded."""

import re
from collections import Counter

from .runtime import Runtime
from .trial import Trial

FEWEST_THREADS = 30  # below this, eastio's own kernel threads would hide the bound ones
MONITOR_AND_SPARES = 3


def native_failure(native: Trial) -> str:
    if not native.failure and native.kernel_threads < FEWEST_THREADS:
        return f"only {native.kernel_threads} threads, too few to judge by"
    return native.failure


def preloaded_failure(kind: type[Runtime], native: Trial, preloaded: Trial) -> str:
    if preloaded.failure:
        return preloaded.failure
    refusals = r"eastio: ((.*running on kernel threads|giving every thread|audit: ).*)"
    if refusal := re.search(refusals, preloaded.log):
        return refusal[1]
    if not (workers := re.search(r"running threads as fibers on (\d+) worker", preloaded.log)):
        return "it never ran threads as fibers"
    held = preloaded.kernel_threads - int(workers[1]) - MONITOR_AND_SPARES
    if 2 * held > native.kernel_threads and not kind.why_bound:
        return "most of its threads hold a kernel thread"
    return ""


def binding_calls(preloaded: Trial) -> str:
    calls = Counter(re.findall(r"eastio: thread \d+ bound: (.+)", preloaded.log))
    return ", ".join(f"{count} by {call}" for call, count in calls.most_common())
