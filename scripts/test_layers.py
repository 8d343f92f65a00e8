"""Shows that each rule of `layers.py` fires, and only where it should, on a made-up tree."""

import tempfile
import unittest
from pathlib import Path

from scripts import layers

TREE = {
    "src/lib.rs": "pub mod arch;\npub mod sys;\npub mod io;\nmod gate;",
    "src/arch/mod.rs": "mod x86_64;",
    "src/arch/x86_64/mod.rs": "pub mod calls;",
    "src/arch/x86_64/calls.rs": "legacy! { poll dup2 }\nconst UNTOUCHED: &[Sysno] = { &[mkdir, alarm] };",
    "src/sys.rs": "static FIRST: GlobalLock<{ Rank::Heap as usize }, ()> = GlobalLock::new(());",
    "src/io/mod.rs": "mod event;\nmod poller;\nmod manager;\npub use manager::{Manager, Wait as Pause};",
    "src/io/event.rs": "",
    "src/io/poller/mod.rs": "mod epoll;",
    "src/io/poller/epoll.rs": "",
    "src/io/manager.rs": "",
    "src/gate.rs": "",
    "hooks/src/lib.rs": "",
}

# A file, code to add whose last line is at fault, and a part of the cause.
FORBIDDEN = [
    ("src/sys.rs", "use crate::gate::Open;", "`gate` is declared after"),
    ("src/sys.rs", "use crate::{arch::{a, b},\n io::{self}};", "`io` is declared after"),
    ("src/sys.rs", "fn f() { g('\"', \"//\", crate::gate::open()) }", "`gate` is declared after"),
    ("src/sys.rs", "mod inner { use super::super::gate; }", "`gate` is declared after"),
    ("src/sys.rs", "#[cfg(test)]\nmod tests;\nuse super::io;", "`io` is declared after"),
    ("src/sys.rs", "use crate::*;", "`gate` is declared after"),
    ("src/arch/mod.rs", "use crate::log;", "`sys` is declared after"),
    ("src/io/event.rs", "use super::poller::Poller;", "`poller` is declared after"),
    ("src/io/event.rs", "use super::Manager;", "`manager` is declared after"),
    ("src/io/poller/epoll.rs", "use crate::io::Pause;", "`manager` is declared after"),
    ("src/gate.rs", "pub static A: Mutex<u8> = Mutex::new(0);", "use a `GlobalLock`"),
    ("hooks/src/lib.rs", "static A: [sync::Mutex<u8>; 2] = X;", "use a `GlobalLock`"),
    ("hooks/src/lib.rs", "static B: GlobalLock<{ Rank::Heap as usize }, u8> = X;", "belongs to `FIRST`"),
    ("src/gate.rs", "use core::arch::{x86_64::_rdtsc};", "only for x86-64"),
    ("hooks/src/lib.rs", "fn f() { std::arch::x86_64::_rdtsc() }", "only for x86-64"),
    ("src/gate.rs", "use iced_x86::Decoder;", "only for x86-64"),
    ("src/gate.rs", "const A: Sysno = Sysno::dup2;", "only for x86-64"),
    ("hooks/src/lib.rs", "use libc::SYS_alarm;", "only for x86-64"),
    ("src/gate.rs", 'fn f() { asm!("pause") }', "assembly"),
    ("src/gate.rs", 'global_asm!(".text\\nret");', "assembly"),
]

ALLOWED = [
    ("src/gate.rs", "use crate::{io::Manager, log, sys};"),
    ("src/sys.rs", '// crate::gate\nconst A: &str = "crate::gate";'),
    ("src/sys.rs", "mod inner { use super::gate; }"),
    ("src/sys.rs", "#[cfg(test)]\nmod tests { use crate::gate; static A: Mutex<()> = X; }"),
    ("src/io/poller/epoll.rs", "use super::{Manager, super::event};"),
    ("src/gate.rs", "fn f(a: &'static Mutex<u8>) { let b = (Sysno::ppoll, legacy::poll, SYS_futex); }"),
    ("src/gate.rs", 'global_asm!(".pushsection .note, \\"a\\"", ".quad {a} - .", a = sym A);'),
    ("src/arch/x86_64/mod.rs", 'use core::arch::x86_64; fn f() { asm!("pause"); Sysno::poll }'),
]


def check_with(file: str, addition: str) -> list[str]:
    with tempfile.TemporaryDirectory() as root:
        for name, text in (TREE | {file: f"{TREE[file]}\n{addition}"}).items():
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_text(text)
        return list(layers.check(Path(root)))


class Layers(unittest.TestCase):
    def test_each_rule_names_the_file_the_line_and_the_cause(self) -> None:
        for file, addition, cause in FORBIDDEN:
            with self.subTest(addition):
                (fault,) = check_with(file, addition)
                line = len(f"{TREE[file]}\n{addition}".split("\n"))
                self.assertRegex(fault, f"^{file}:{line}: .*{cause}")

    def test_what_only_looks_like_a_fault_passes(self) -> None:
        for file, addition in ALLOWED:
            with self.subTest(addition):
                self.assertEqual(check_with(file, addition), [])
