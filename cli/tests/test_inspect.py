"""dump, stats and top, against live processes."""

import json
import os
import resource
import shutil
import signal
import socket
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from support import EASTIO, LIBRARY, SUBJECT, Case, lift, output, run, settle, stats, until


def groups(pid: int) -> list[dict[str, Any]]:
    return list(json.loads(output(EASTIO, "dump", "--json", pid))["groups"])


def fibers(pid: int) -> dict[int, dict[str, Any]]:
    return {fiber["id"]: group | fiber for group in groups(pid) for fiber in group["fibers"]}


def functions(group: dict[str, Any]) -> str:
    return " ".join(str(frame["function"]) for frame in group["backtrace"])


class Dump(Case):
    def test_a_deadlock_is_named_with_its_owners(self) -> None:
        process, ids = self.subject("left", "right")
        text = output(EASTIO, "dump", process.pid)
        self.assertRegex(text, f"deadlock: .* {ids['left']} -> {ids['right']} -> {ids['left']}\n")
        self.assertRegex(text, rf"{ids['left']} left .* mutex 0x\w+ held by fiber {ids['right']}\n")
        self.assertRegex(text, r"take_both\+0x\w+ \(subject\+0x\w+\)\n +#\d+ +right\+")

    def test_each_kind_of_wait(self) -> None:
        process, ids = self.subject("sleeper", "joiner", "poller", "bound", "signalled", "hostile")
        everyone = fibers(process.pid)
        seen = {name: everyone[number] for name, number in ids.items()}
        self.assertEqual(seen["sleeper"]["wait"], {"kind": "timer", "seconds": 600})
        self.assertEqual(seen["joiner"]["wait"], {"kind": "join", "fiber": ids["sleeper"]})
        self.assertRegex(seen["poller"]["wait"]["descriptors"][0]["target"], r"^pipe:\[")
        self.assertEqual(seen["hostile"]["wait"]["kind"], "futex")
        self.assertEqual(seen["bound"]["bound"], "called rt_sigtimedwait")
        self.assertEqual(everyone[process.pid]["bound"], "main thread")
        self.assertRegex(functions(seen["signalled"]), "in_handler .*raise signalled play_role")
        for name, fiber in seen.items():
            self.assertIn(f"{name} play_role", functions(fiber))

    def test_the_time_of_a_wait_starts_with_the_wait(self) -> None:
        process, clients = self.server(1)
        until(lambda: fibers(process.pid), lambda now: all(one["seconds"] > 0.3 for one in now.values()))
        start = time.monotonic()
        self.echo(clients[0])
        self.echo(self.enterContext(socket.create_connection(clients[0].getpeername())))
        settle(process.pid)
        longest = max(fiber["seconds"] for fiber in fibers(process.pid).values())
        self.assertLess(longest, 1.1 * (time.monotonic() - start))

    def test_control_characters_are_escaped(self) -> None:
        process, _ = self.subject("hostile")
        self.assertIn(r" \u{1b}[2J\nx ", output(EASTIO, "dump", process.pid))

    def test_running_and_blocked_threads_are_not_disturbed(self) -> None:
        process, ids = self.subject("spinner", "raw", "bound")
        for _ in range(20):
            seen = fibers(process.pid)
            self.assertRegex(functions(seen[ids["spinner"]]), "^spinner play_role")
            self.assertRegex(functions(seen[ids["raw"]]), "^raw play_role")
        self.assertEqual((seen[ids["raw"]]["state"], seen[ids["raw"]]["call"]), ("blocked", "epoll_wait"))
        self.assertIsNone(process.poll())

    def test_a_stopped_process_stays_stopped(self) -> None:
        process, ids = self.subject("spinner")
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        self.assertRegex(functions(fibers(process.pid)[ids["spinner"]]), "^spinner")
        self.assertEqual(stats(process.pid)["running"], 0)

    def test_ten_thousand_connections_are_one_group(self) -> None:
        count = min(10_000, lift(resource.RLIMIT_NOFILE) - 100)
        process, clients = self.server(count)
        readers, acceptor = groups(process.pid)
        self.assertEqual((readers["call"], acceptor["call"]), ("read", "accept"))
        peers = {fiber["wait"]["descriptors"][0]["target"].split()[1] for fiber in readers["fibers"]}
        self.assertEqual(peers, {"%s:%d" % client.getsockname() for client in clients})
        text = output(EASTIO, "dump", process.pid)
        self.assertIn(f"{count} fibers parked in read", text)
        self.assertLess(text.count("\n"), 40)
        self.assertGreater(output(EASTIO, "dump", "--all", process.pid).count("\n"), count)

    def test_a_server_under_load_keeps_its_answers_right(self) -> None:
        process, clients = self.server(20)
        with ThreadPoolExecutor() as pool:
            dumps = pool.submit(lambda: [len(fibers(process.pid)) for _ in range(20)])
            while not dumps.done():
                for client in clients:
                    self.echo(client)
        self.assertEqual(dumps.result(), [21] * 20)

    def test_a_stripped_debian_server_unwinds_to_its_thread_start(self) -> None:
        process = self.start("memcached", "--user=root", "--threads=4", "-s", self.directory / "socket")
        until((self.directory / "socket").exists, bool)
        settle(process.pid)
        workers = groups(process.pid)[0]
        self.assertEqual((len(workers["fibers"]), workers["call"]), (4, "epoll_wait"))
        self.assertIn("event_base_loop", functions(workers))
        modules = " ".join(os.path.basename(frame["module"]) for frame in workers["backtrace"])
        self.assertRegex(modules, "memcached libc.so.6 libc.so.6$")

    def test_a_library_that_was_replaced_is_still_read(self) -> None:
        copy = shutil.copy(LIBRARY, self.directory)
        process = self.start("--library", copy, SUBJECT, "sleeper")
        assert process.stdout
        process.stdout.readline()
        os.unlink(copy)
        self.assertEqual(stats(process.pid)["fibers"], 2)


class Stats(Case):
    def test_the_formats_agree_and_the_counters_count(self) -> None:
        process, clients = self.server(7)
        before = stats(process.pid)
        self.assertEqual([before[name] for name in ("fibers", "bound", "workers")], [8, 1, 2])
        for client in clients:
            self.echo(client)
        settle(process.pid)
        now = stats(process.pid)
        self.assertGreaterEqual(now["parks"] - before["parks"], 7)
        self.assertRegex(output(EASTIO, "stats", process.pid), f"\nswitches +{now['switches']}\n")
        metrics = output(EASTIO, "stats", process.pid, "--format", "Prometheus")
        self.assertIn(f'\neastio_fibers{{state="parked"}} {now["parked"]}\n', metrics)
        self.assertIn(f'\neastio_parks_total{{worker="1"}} {now["by_worker"][1]["parks"]}\n', metrics)
        self.assertIn("# TYPE eastio_parks_total counter\n", metrics)
        self.assertEqual(now["mean_batch"], now["batched_calls"] / max(now["batches"], 1))
        self.assertIn('\neastio_corks_wrong_total{worker="0"} 0\n', metrics)


class Top(Case):
    def test_both_sizes_show_the_busiest_and_the_bound(self) -> None:
        process, ids = self.subject("sleeper", "bound", "spinner", "hostile")
        for width, height in ((80, 24), (200, 50), (20, 3)):
            tmux = ("tmux", "-S", str(self.directory / f"tmux{width}"))
            command = f"{EASTIO} top {process.pid}; echo status $?; sleep 60"
            output(*tmux, "new-session", "-d", "-x", width, "-y", height, command)
            self.addCleanup(run, *tmux, "kill-server")

            def screen(tmux: tuple[str, ...] = tmux) -> str:
                return output(*tmux, "capture-pane", "-p")

            shown = until(screen, lambda text: "subject" in text)
            if height >= 24:
                shown = until(screen, lambda text: "q quits" in text)
                self.assertRegex(shown, rf"CALL\n +{ids['spinner']} spinner +[1-9][\d.]+ .* running")
                self.assertRegex(shown, f"{ids['bound']} bound +called rt_sigtimedwait")
                self.assertIn("HAND-OFFS/s", shown)
                self.assertIn(r"\u{1b}[2J\nx", shown)
            output(*tmux, "send-keys", "q")
            until(screen, lambda text: "status 0" in text)


class Refusals(Case):
    def refused(self, pid: int, cause: str) -> None:
        for command in ("dump", "stats", "top"):
            result = run(EASTIO, command, pid)
            self.assertEqual((result.returncode, result.stdout), (1, ""))
            self.assertRegex(result.stderr, f"^eastio: process {pid}: .*{cause}.*\n$")

    def test_a_process_that_has_ended(self) -> None:
        process = self.start("true")
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        self.refused(process.pid, "has ended")
        process.wait()
        self.refused(process.pid, "no such process")

    def test_a_process_without_the_library(self) -> None:
        self.refused(os.getpid(), "not running eastio")

    def test_a_process_without_threads(self) -> None:
        self.refused(self.subject()[0].pid, "not switched on")

    def test_another_version(self) -> None:
        magic, other = b"eastio\0\x01", self.directory / "libeastio.so"
        version = output(EASTIO, "--version").split()[1].encode()
        other.write_bytes(LIBRARY.read_bytes().replace(magic + version, magic + b"9" + version[1:]))
        process = self.start("--library", other, SUBJECT)
        assert process.stdout
        process.stdout.readline()
        self.refused(process.pid, "runs eastio 9")

    @unittest.skipUnless(os.geteuid() == 0, "needs a second user")
    def test_another_users_process(self) -> None:
        process, _ = self.subject("sleeper")
        self.directory.chmod(0o755)
        result = run(shutil.copy(EASTIO, self.directory), "dump", process.pid, user=65534)
        self.assertIn("not permitted", result.stderr)
