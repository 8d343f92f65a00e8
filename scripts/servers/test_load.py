"""The load generator and the meter must notice a server that misbehaves. Needs root."""

import contextlib
import itertools
import socketserver
import sys
import tempfile
import threading
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from subprocess import PIPE

from .contract import HOST, PORT, Failure
from .load import Load, Served, build_replay, replay
from .meter import Meter
from .processes import BASE_ENV, SERVER_CPU, Daemon, isolate, kill_children
from .script import Exchange, Script, any_bytes, exactly, through

EXCHANGE = Exchange(b"ask\n", exactly(b"head"), any_bytes(2), through(b";;"), exactly(b"body"))
RIGHT = b"head12 anything;;body"
WRONG = (b"heap12;;body", b"head12;;bodY", RIGHT + b"!")
CLOSED_LOOP = Load(conns=2, seconds=1, warm_up_s=0)


def setUpModule() -> None:
    build_replay()
    isolate()


class Listener(socketserver.ThreadingTCPServer):
    allow_reuse_address = True


def served_by(answer: Callable[[int], bytes], load: Load = CLOSED_LOOP) -> Served:
    """`answer` gets the number of the request. An empty answer closes the connection."""
    numbers = itertools.count()

    class Handler(socketserver.StreamRequestHandler):
        disable_nagle_algorithm = True

        def handle(self) -> None:
            with contextlib.suppress(ConnectionError):
                while self.rfile.readline() and (reply := answer(next(numbers))):
                    self.wfile.write(reply)

    with Listener((HOST, PORT), Handler) as listener, tempfile.NamedTemporaryFile() as file:
        threading.Thread(target=listener.serve_forever, args=[0.01]).start()
        try:
            return replay(Script([EXCHANGE]), Path(file.name), load, False, contextlib.nullcontext)
        finally:
            listener.shutdown()


class LoadTest(unittest.TestCase):
    def test_the_checks_tell_right_from_incomplete_and_wrong(self) -> None:
        self.assertTrue(EXCHANGE.is_answered_by(RIGHT))
        for size in range(len(RIGHT)):
            self.assertFalse(EXCHANGE.is_answered_by(RIGHT[:size]))
        for reply in WRONG:
            self.assertRaises(Failure, EXCHANGE.is_answered_by, reply)

    def test_each_wrong_reply_and_lost_connection_is_an_error(self) -> None:
        faults = dict(enumerate((*WRONG, b""), start=10))
        served = served_by(lambda number: faults.get(number, RIGHT))
        self.assertEqual(served.errors, len(faults))

    def test_an_open_loop_keeps_its_rate_and_charges_a_stall_to_all_that_it_delays(self) -> None:
        def stalls_once(number: int) -> bytes:
            if number == 100:
                time.sleep(0.4)
            return RIGHT

        served = served_by(stalls_once, Load(conns=1, seconds=1, warm_up_s=0, rate=1000))
        self.assertEqual(served.errors, 0)
        self.assertAlmostEqual(served.requests, 1000, delta=150)
        self.assertGreater(served.p99_ms, 300)  # timed from the send, only one request would be slow

    def test_the_meter_counts_a_child_and_only_the_interval(self) -> None:
        burn = "import time\nwhile time.process_time() < 0.2: pass"
        parent = (
            "import subprocess, sys\n"
            f"for _ in sys.stdin: subprocess.run([sys.executable, '-c', {burn!r}]); print(flush=True)"
        )
        self.addCleanup(kill_children)
        with tempfile.NamedTemporaryFile() as log:
            daemon = Daemon([sys.executable, "-c", parent], BASE_ENV, {SERVER_CPU}, Path(log.name), PIPE)
            meter = Meter(daemon, "")
            self.addCleanup(meter.stop)

            def run_a_child() -> None:
                assert daemon.proc.stdin
                daemon.proc.stdin.write(b"\n")
                daemon.proc.stdin.flush()
                while not log.read():
                    self.assertIsNone(daemon.proc.poll())
                    time.sleep(0.01)

            run_a_child()
            with meter.interval():
                run_a_child()
            daemon.proc.communicate()
        self.assertAlmostEqual(meter.cpu_s, 0.2, delta=0.08)
