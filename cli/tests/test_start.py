"""run and doctor."""

import ctypes
import os
import resource
import shutil
import signal
from pathlib import Path

from support import EASTIO, LIBRARY, SUBJECT, Case, output, run

PR_SET_MDWE = 65


class Run(Case):
    def test_the_status_is_the_programs_own(self) -> None:
        self.assertEqual(run(EASTIO, "run", "--", "sh", "-c", "exit 7").returncode, 7)
        self.assertEqual(run(EASTIO, "run", "sh", "-c", "kill $$").returncode, -signal.SIGTERM)
        self.assertEqual(run(EASTIO, "run", "no-such-program").returncode, 127)
        self.assertEqual(run(EASTIO, "run", self.directory).returncode, 126)

    def test_ignored_signals_are_inherited_and_no_others(self) -> None:
        for trap in ("", "trap '' PIPE;"):
            script = f'{trap} exec "$@" grep SigIgn /proc/self/status'
            self.assertEqual(output("sh", "-c", script, "sh", EASTIO, "run"), output("sh", "-c", script))

    def test_options_and_an_earlier_preload_reach_the_program(self) -> None:
        options = ("--workers", "3", "--hook", "on", "--stack-size", "256k")
        lines = output("env", "LD_PRELOAD=libm.so.6", EASTIO, "run", *options, EASTIO, "run", "env").split(
            "\n"
        )
        expected = {"EASTIO_WORKERS=3", "EASTIO_HOOK=on", "EASTIO_STACK_SIZE=256k"}
        self.assertLessEqual(expected | {f"LD_PRELOAD=libm.so.6:{LIBRARY}.0"}, set(lines))

    def test_a_library_that_cannot_be_preloaded_is_refused(self) -> None:
        spaced = self.directory / "a b.so"
        self.assertIn("no library at", run(EASTIO, "run", "--library", spaced, "true").stderr)
        shutil.copy(LIBRARY, spaced)
        self.assertIn("has a space", run(EASTIO, "run", "--library", spaced, "true").stderr)


class Doctor(Case):
    def build(self, *flags: str, extra: str = "") -> Path:
        source, program = self.directory / "program.c", self.directory / "program"
        source.write_text(extra + "int main(void) { return 0; }")
        output("gcc", source, "-o", program, *flags)
        return program

    def fails(self, program: Path, cause: str) -> None:
        result = run(EASTIO, "doctor", program)
        self.assertRegex(result.stdout, f"FAIL .*{cause}.*\n +[A-Z].*\n\nThreads will not run as fibers")
        self.assertEqual(result.returncode, 1)

    def test_an_ordinary_program_passes(self) -> None:
        self.assertIn("Threads will run as fibers", output(EASTIO, "doctor", SUBJECT, "--its-own-flag"))

    def test_a_static_program_and_a_script_for_it(self) -> None:
        program, script = self.build("-static"), self.directory / "script"
        script.write_text(f"#!/usr/bin/env {program}\n")
        script.chmod(0o755)
        self.fails(program, "statically linked")
        self.fails(script, "statically linked")
        self.assertIn("statically linked", run(EASTIO, "run", program).stderr)

    def test_musl_go_and_sanitizers(self) -> None:
        self.fails(self.build("-Wl,--dynamic-linker=/lib/ld-musl-x86_64.so.1"), "musl")
        self.fails(self.build(extra='__attribute__((section(".go.buildinfo"))) int info = 1;'), "Go runtime")
        self.fails(self.build("-fsanitize=address"), "sanitizer")

    def test_setuid(self) -> None:
        if os.geteuid() != 0:
            self.skipTest("needs a second user")
        program = self.build()
        os.chown(program, 65534, -1)
        program.chmod(0o4700)
        self.fails(program, "setuid")

    def test_a_policy_against_changing_code(self) -> None:
        prctl = ctypes.CDLL(None).prctl
        if prctl(PR_SET_MDWE + 1, 0, 0, 0, 0) < 0:
            self.skipTest("needs Linux 6.3")
        result = run(EASTIO, "doctor", preexec_fn=lambda: prctl(PR_SET_MDWE, 1, 0, 0, 0))
        self.assertRegex(result.stdout, "FAIL .*forbids changing code.*\n.*MemoryDenyWriteExecute")

    def test_limits_and_settings(self) -> None:
        result = run(
            EASTIO, "doctor", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 512))
        )
        self.assertIn("warn  the descriptor limit is 256 (hard limit 512)", result.stdout)
        self.assertRegex(run("env", "EASTIO_WORKERS=two", EASTIO, "doctor").stdout, "FAIL .*EASTIO_WORKERS")
        self.assertIn("no executable file", run(EASTIO, "doctor", "no-such-program").stderr)
