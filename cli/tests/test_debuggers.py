"""gdb, core files, strace and perf."""

import resource
import signal
from pathlib import Path

from support import EASTIO, SUBJECT, Case, Word, lift, output, run

SCRIPT = Path(__file__).parent.parent / "gdb/eastio_gdb.py"


def gdb(target: list[Word], *commands: str) -> str:
    steps = [word for command in commands for word in ("-ex", command)]
    result = run("gdb", "-nx", "-batch", "-x", SCRIPT, *steps, *target)
    assert "Python" not in result.stderr, result.stderr
    return result.stdout + result.stderr


class Gdb(Case):
    def check_fibers(self, target: list[Word], ids: dict[str, int]) -> None:
        listing = gdb(target, "info fibers", "fiber 1 bt", "fiber")
        self.assertRegex(listing, f"{ids['sleeper']} +sleeper +parked +- +\\w*clock_nanosleep")
        self.assertRegex(listing, f"{ids['spinner']} +spinner +running +\\d+ +spinner")
        self.assertIn(r"\x1b[2J\nx", listing)
        self.assertIn("There is no fiber 1", listing)
        self.assertIn("Usage: fiber ID", listing)
        for role in ("left", "right", "sleeper", "spinner", "bound"):
            self.assertRegex(
                gdb(target, f"fiber {ids[role]} bt"), rf"#\d+ .* {role} \(\).*\n#\d+ .* play_role "
            )
        self.assertRegex(gdb(target, f"fiber {ids['right']} bt"), r"take_both \(first=(first@entry=)?1\)")

    def test_a_live_process(self) -> None:
        process, ids = self.subject("left", "right", "sleeper", "spinner", "bound", "hostile")
        self.check_fibers(["-p", process.pid], ids)
        self.assertIn("$1 = 77", gdb(["-p", process.pid], f"fiber {ids['spinner']} print own_number"))
        after = gdb(["-p", process.pid], f"fiber {ids['left']} bt", "echo after\\n", "bt").split("after\n")[1]
        self.assertRegex(after, r"(?s)^#0 .* main \(")

    def test_a_crash_leaves_the_fibers_stack_and_thread_locals(self) -> None:
        pattern = Path("/proc/sys/kernel/core_pattern").read_text()
        if "/" in pattern or lift(resource.RLIMIT_CORE) == 0:
            self.skipTest(f"core files go to {pattern.strip()}, or are forbidden")
        process, ids = self.subject("left", "right", "sleeper", "spinner", "bound", "hostile", "crasher")
        process.communicate("\n")
        self.assertEqual(process.returncode, -signal.SIGSEGV)
        target: list[Word] = [SUBJECT, *self.directory.iterdir()]
        crash = gdb(target, "bt", "print own_number", "info fibers")
        self.assertRegex(crash, r"#0 .*crasher \(\).*\n#1 .* play_role ")
        self.assertIn("$1 = 4242", crash)
        self.assertRegex(crash, rf"\* {ids['crasher']} +crasher +running")
        self.check_fibers(target, ids)

    def test_a_crash_under_gdb_shows_the_fibers_thread_locals(self) -> None:
        crash = gdb([EASTIO], f"run run {SUBJECT} sleeper crasher </dev/null", "print own_number")
        self.assertRegex(crash, r"(?s)SIGSEGV.* crasher \(\).*\$1 = 4242")

    def test_stepping_with_hooks_off(self) -> None:
        target: list[Word] = ["--args", EASTIO, "run", "--hook", "off", SUBJECT, "sleeper"]
        steps = gdb(
            target, "set breakpoint pending on", "break play_role", "run", "next", "next", "info threads"
        )
        self.assertRegex(steps, r'\* 2 .*"sleeper" +play_role')


class Tracers(Case):
    def test_strace_shows_a_fibers_calls_with_their_stack(self) -> None:
        log = self.directory / "log"
        run(
            "strace",
            "-f",
            "-k",
            "-e",
            "read",
            "-o",
            log,
            EASTIO,
            "run",
            SUBJECT,
            "crasher",
            input="",
            cwd=self.directory,
        )
        self.assertRegex(log.read_text(), r"SIGSEGV .*si_addr=0x8.*\n > .*subject\(crasher\+")

    def test_perf_unwinds_a_running_fiber(self) -> None:
        process, _ = self.subject("spinner")
        data = self.directory / "perf.data"
        record = ("perf", "record", "-N", "-e", "cpu-clock:u", "-F", "200", "--call-graph", "dwarf")
        output(*record, "-o", data, "-p", process.pid, "sleep", "0.5")
        self.assertRegex(output("perf", "script", "-i", data), r"spinner\+.*\n.* play_role\+")
