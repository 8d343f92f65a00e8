"""Adds `info fibers` and `fiber ID COMMAND` to gdb, for live processes and core files.

The layout comes from the descriptor that the library's `.note.eastio` section points at.
"""

import itertools
import re
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import gdb
import gdb.unwinder

MAGIC = b"eastio\0\x01"
HEADER = struct.Struct("<8s24sQ")
ENTRY = struct.Struct("<24sQ")
NOTE_CONTENTS = 20
MOST_ENTRIES = 256
MOST_SLOTS = 1 << 22
GATE_ORDER = "r8 r9 r10 r11 r12 r13 r14 r15 rdi rsi rbp rbx rdx rax rcx rsp rip".split()


def read(address: int, length: int) -> bytes:
    return bytes(gdb.selected_inferior().read_memory(address, length))


def integer(address: int, size: int = 8) -> int:
    return int.from_bytes(read(address, size), "little")


def text(padded: bytes) -> str:
    """The text before the first NUL, with control characters escaped."""
    return repr(padded.split(b"\0")[0].decode(errors="replace"))[1:-1]


def output(command: str) -> str:
    return gdb.execute(command, to_string=True) or ""


def read_layout() -> dict[str, int]:
    section = re.search(r"(0x\w+) - 0x\w+ is \.note\.eastio\b", output("info files"))
    if not section or not gdb.selected_inferior().threads():
        raise gdb.GdbError("There is no process or core file with eastio loaded.")
    note = int(section[1], 16) + NOTE_CONTENTS
    descriptor = (note + integer(note)) % (1 << 64)
    magic, _, count = HEADER.unpack(read(descriptor, HEADER.size))
    if magic != MAGIC or count > MOST_ENTRIES:
        raise gdb.GdbError("The process ran another version of libeastio.so than gdb has loaded.")
    entries = ENTRY.iter_unpack(read(descriptor + HEADER.size, count * ENTRY.size))
    return {text(name): value for name, value in entries}


class Fiber(NamedTuple):
    address: int
    layout: dict[str, int]

    def field(self, name: str, size: int = 8) -> int:
        return integer(self.address + self.layout["fiber_" + name], size)

    def thread(self) -> gdb.InferiorThread | None:
        tid = self.field("running_on", 4)
        threads = gdb.selected_inferior().threads() if tid else ()
        return next((thread for thread in threads if thread.ptid[1] == tid), None)

    def state(self) -> str:
        if self.field("flags", 4) & self.layout["flag_bound"]:
            return "bound"
        if self.field("running_on", 4):
            return "running"
        return "parked" if self.field("park", 4) >= self.layout["least_parked"] else "runnable"

    def saved_registers(self) -> dict[str, int] | None:
        """Those of the program at its system call, or else of the last switch, unless it has moved on."""
        frame = self.field("frame")
        if frame and frame % 2 == 0 and self.field("in_runtime", 1):
            start = frame + self.layout["frame_registers"]
            return {name: integer(start + 8 * index) for index, name in enumerate(GATE_ORDER)}
        if not frame or self.field("running_on", 4):
            return None
        sp = self.field("saved_sp")
        return {"rip": integer(sp), "rbx": integer(sp + 8), "rbp": integer(sp + 16), "rsp": sp + 24}

    def place(self) -> str:
        if registers := self.saved_registers():
            return function_at(registers["rip"])
        if thread := self.thread():
            thread.switch()
            return function_at(gdb.newest_frame().pc())
        return "about to start " + function_at(self.field("start_routine"))


def function_at(address: int) -> str:
    name, found, _ = output(f"info symbol {address}").partition(" in section ")
    return text(name.encode()) if found else hex(address)


def fibers() -> Iterator[Fiber]:
    layout = read_layout()
    left, length = min(integer(layout["slots_in_use"]), MOST_SLOTS), max(layout["first_segment"], 1)
    if not left:
        raise gdb.GdbError("eastio is loaded but not switched on: use `info threads`.")
    for segment in itertools.count():
        if left <= 0:
            return
        base = integer(layout["fibers"] + 8 * segment)
        slots = (Fiber(base + index * layout["fiber_size"], layout) for index in range(min(left, length)))
        yield from (fiber for fiber in slots if fiber.field("id", 4))
        left, length = left - length, 2 * length


class FrameId(NamedTuple):
    sp: gdb.Value
    pc: gdb.Value


class HideHost:
    """The frame filter that leaves out the frames of the thread that a fiber is grafted on."""

    name, priority, enabled = "eastio", 1000, True

    def filter(self, frames: Iterator[Any]) -> Iterator[Any]:
        return (frame for frame in frames if frame.inferior_frame().level() >= GRAFT.first_level)


class Graft(gdb.unwinder.Unwinder):
    """Makes a fiber the caller of the newest frame, since a core file's registers cannot be written."""

    def __init__(self) -> None:
        super().__init__("eastio")
        self.enabled = False
        self.registers: dict[str, int] = {}
        self.host_sp = 0
        self.first_level = 0

    def __call__(self, pending_frame: gdb.PendingFrame) -> gdb.UnwindInfo | None:
        if (
            pending_frame.level() >= self.first_level
            or int(pending_frame.read_register("rsp")) != self.host_sp
        ):
            return None
        word = pending_frame.read_register("rsp").type
        # gdb stops at a caller whose stack lies below its callee's, so the callee claims the lowest.
        info = pending_frame.create_unwind_info(
            FrameId(gdb.Value(8).cast(word), pending_frame.read_register("rip"))
        )
        for name in GATE_ORDER:
            info.add_saved_register(name, gdb.Value(self.registers.get(name, 0)).cast(word))
        return info

    def execute(self, registers: dict[str, int], command: str) -> None:
        host = gdb.newest_frame()
        while host.type() == gdb.INLINE_FRAME and (older := host.older()):
            host = older
        self.registers, self.host_sp, self.first_level = (
            registers,
            int(host.read_register("rsp")),
            host.level() + 1,
        )
        self.enabled = True
        gdb.frame_filters[HideHost.name] = HideHost()
        gdb.invalidate_cached_frames()
        try:
            frame = gdb.newest_frame()
            while frame.level() < self.first_level and (older := frame.older()):
                frame = older
            frame.select()
            gdb.execute(command)
        finally:
            self.enabled = False
            del gdb.frame_filters[HideHost.name]
            gdb.invalidate_cached_frames()


class FiberCommand(gdb.Command):
    """Puts the selected thread back when it is done."""

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        selected = gdb.selected_thread()
        try:
            self.run(argument)
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from error
        finally:
            if selected and selected.is_valid():
                selected.switch()

    def run(self, argument: str) -> None:
        raise NotImplementedError


class InfoFibers(FiberCommand):
    """List the fibers of a process that runs on eastio.
    Usage: info fibers
    A star marks the fiber on the selected thread."""

    def run(self, argument: str) -> None:
        everyone, selected = list(fibers()), gdb.selected_thread()
        print(f"  {'Id':<9} {'Name':<15} {'State':<8} {'Thread':<6} Frame")
        for fiber in everyone:
            thread = fiber.thread()
            name = text(read(fiber.address + fiber.layout["fiber_name"], 16))
            mark, number = "*" if thread == selected else " ", thread.num if thread else "-"
            print(
                f"{mark} {fiber.field('id', 4):<9} {name:<15} {fiber.state():<8} {number:<6} {fiber.place()}"
            )


class InFiber(FiberCommand):
    """Run a command that looks at a stack, on a fiber's stack.
    Usage: fiber ID COMMAND
    For example: fiber 4194305 bt full"""

    def run(self, argument: str) -> None:
        words = re.fullmatch(r"\s*(\d+)\s+(\S.*)", argument)
        if not words:
            raise gdb.GdbError("Usage: fiber ID COMMAND, such as `fiber 4194305 bt`.")
        fiber = next((fiber for fiber in fibers() if fiber.field("id", 4) == int(words[1])), None)
        if not fiber:
            raise gdb.GdbError(f"There is no fiber {words[1]}: `info fibers` lists them.")
        if thread := fiber.thread():
            thread.switch()
            gdb.execute(words[2])
        elif registers := fiber.saved_registers():
            GRAFT.execute(registers, words[2])
        else:
            print(f"Fiber {words[1]} is {fiber.place()}.")


GRAFT = Graft()
gdb.unwinder.register_unwinder(None, GRAFT, replace=True)
InfoFibers("info fibers", gdb.COMMAND_STATUS)
InFiber("fiber", gdb.COMMAND_STACK)
