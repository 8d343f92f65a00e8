//! Reads and replaces single fields in the kernel's text about a thread.

use alloc::format;
use alloc::vec::Vec;
use core::ops::Range;

use crate::fiber::Counter;
use crate::io::tracking::Format;
use crate::sys::clock::SECOND;

/// What `stat` counts times in.
const CLOCK_TICK: u64 = SECOND / 100;
/// `stat` shows only the standard signals.
const STANDARD_SIGNALS: u64 = (1 << 31) - 1;

/// Times are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Id,
    IdInNamespace,
    Threads,
    Pending,
    Blocked,
    Ignored,
    Caught,
    IsWaiting,
    Processor,
    StartTime,
    UserTime,
    CpuTime,
    Count(Counter),
}

/// Where a text has a field.
#[derive(Clone, Copy)]
enum Spot {
    /// Counted from 1, as the manual does.
    Column(usize),
    Line(&'static str),
}

#[derive(Clone, Copy)]
enum Notation {
    Decimal,
    Ticks,
    StandardSignals,
    Signals,
}

fn lay_out(format: Format, field: Field) -> Option<(Spot, Notation)> {
    use {Counter::*, Field::*, Format::*, Notation::*, Spot::*};
    Some(match (format, field) {
        (Stat, Id) => (Column(1), Decimal),
        (Stat, Count(MinorFaults)) => (Column(10), Decimal),
        (Stat, Count(MajorFaults)) => (Column(12), Decimal),
        (Stat, UserTime) => (Column(14), Ticks),
        (Stat, Count(SystemTime)) => (Column(15), Ticks),
        (Stat, Threads) => (Column(20), Decimal),
        (Stat, StartTime) => (Column(22), Ticks),
        (Stat, Pending) => (Column(31), StandardSignals),
        (Stat, Blocked) => (Column(32), StandardSignals),
        (Stat, Ignored) => (Column(33), StandardSignals),
        (Stat, Caught) => (Column(34), StandardSignals),
        (Stat, IsWaiting) => (Column(35), Decimal),
        (Stat, Processor) => (Column(39), Decimal),
        (Status, Id) => (Line("Pid"), Decimal),
        (Status, IdInNamespace) => (Line("NSpid"), Decimal),
        (Status, Threads) => (Line("Threads"), Decimal),
        (Status, Pending) => (Line("SigPnd"), Signals),
        (Status, Blocked) => (Line("SigBlk"), Signals),
        (Status, Ignored) => (Line("SigIgn"), Signals),
        (Status, Caught) => (Line("SigCgt"), Signals),
        (Status, Count(Waits)) => (Line("voluntary_ctxt_switches"), Decimal),
        (Status, Count(Preemptions)) => (Line("nonvoluntary_ctxt_switches"), Decimal),
        (Schedstat, CpuTime) => (Column(1), Decimal),
        (Schedstat, Count(QueueTime)) => (Column(2), Decimal),
        (Schedstat, Count(Runs)) => (Column(3), Decimal),
        _ => return None,
    })
}

pub struct Text {
    pub format: Format,
    pub bytes: Vec<u8>,
}

impl Text {
    /// The parts between separators, from the offset `start` on.
    fn parts(&self, mut start: usize, separators: &'static [u8]) -> impl Iterator<Item = Range<usize>> {
        self.bytes[start..].split(|byte| separators.contains(byte)).map(move |part| {
            let range = start..start + part.len();
            start = range.end + 1;
            range
        })
    }

    /// In `stat` the name may hold any byte, so only the outermost brackets tell where it is.
    fn name_in_stat(&self) -> Option<Range<usize>> {
        let open = self.bytes.iter().position(|&byte| byte == b'(')?;
        Some(open + 1..self.bytes.iter().rposition(|&byte| byte == b')').filter(|&close| close > open)?)
    }

    fn find(&self, spot: Spot) -> Option<Range<usize>> {
        match spot {
            Spot::Column(column @ 3..) if self.format == Format::Stat => {
                self.parts(self.name_in_stat()?.end, b" \n").nth(column - 2)
            }
            Spot::Column(column) => self.parts(0, b" \n").nth(column - 1),
            Spot::Line(key) => self.parts(0, b"\n").find_map(|line| {
                let value = self.bytes[line.clone()].strip_prefix(key.as_bytes())?.strip_prefix(b":\t")?;
                Some(line.end - value.len()..line.end)
            }),
        }
    }

    fn replace(&mut self, range: Option<Range<usize>>, with: &[u8]) {
        if let Some(Range { start, end }) = range {
            self.bytes = [&self.bytes[..start], with, &self.bytes[end..]].concat();
        }
    }

    pub fn get(&self, field: Field) -> Option<u64> {
        let (spot, notation) = lay_out(self.format, field)?;
        let digits = core::str::from_utf8(&self.bytes[self.find(spot)?]).ok()?;
        match notation {
            Notation::Decimal | Notation::StandardSignals => digits.parse().ok(),
            Notation::Ticks => digits.parse::<u64>().ok()?.checked_mul(CLOCK_TICK),
            Notation::Signals => u64::from_str_radix(digits, 16).ok(),
        }
    }

    /// `value` is called only if this format has the field.
    pub fn set(&mut self, field: Field, value: impl FnOnce() -> u64) {
        if let Some((spot, notation)) = lay_out(self.format, field) {
            self.set_at(spot, notation, value());
        }
    }

    fn set_at(&mut self, spot: Spot, notation: Notation, value: u64) {
        let digits = match notation {
            Notation::Decimal => format!("{value}"),
            Notation::Ticks => format!("{}", value / CLOCK_TICK),
            Notation::StandardSignals => format!("{}", value & STANDARD_SIGNALS),
            Notation::Signals => format!("{value:016x}"),
        };
        self.replace(self.find(spot), digits.as_bytes());
    }

    fn find_state(&self) -> Option<Range<usize>> {
        match self.format {
            Format::Stat => self.find(Spot::Column(3)),
            Format::Status => self.find(Spot::Line("State")),
            Format::Comm | Format::Schedstat => None,
        }
    }

    /// Its letter.
    pub fn state(&self) -> Option<u8> {
        self.bytes[self.find_state()?].first().copied()
    }

    pub fn set_state(&mut self, letter: u8) {
        let long = match letter {
            b'S' => "S (sleeping)",
            b'D' => "D (disk sleep)",
            b'T' => "T (stopped)",
            b't' => "t (tracing stop)",
            _ => "R (running)",
        };
        let state = if self.format == Format::Stat { &long[..1] } else { long };
        self.replace(self.find_state(), state.as_bytes());
    }

    pub fn set_name(&mut self, name: &[u8]) {
        match self.format {
            Format::Stat => self.replace(self.name_in_stat(), name),
            Format::Comm => self.bytes = [name, b"\n"].concat(),
            Format::Schedstat => {}
            Format::Status => {
                let escaped = name.iter().flat_map(|byte| match byte {
                    b'\n' => b"\\n",
                    b'\\' => b"\\\\",
                    _ => core::slice::from_ref(byte),
                });
                self.replace(self.find(Spot::Line("Name")), &Vec::from_iter(escaped.copied()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// Each column after the state holds its own number.
    fn stat() -> Text {
        let columns: Vec<_> = (4..=52).map(|column| column.to_string()).collect();
        Text { format: Format::Stat, bytes: format!("1 (a) b) S {}\n", columns.join(" ")).into() }
    }

    fn status() -> Text {
        let text = "Name:\ta\nState:\tS (sleeping)\nPPid:\t2\nPid:\t3\nSigBlk:\t00000000000000ff\n";
        Text { format: Format::Status, bytes: text.into() }
    }

    #[test]
    fn a_field_is_written_as_its_format_has_it() {
        let (mut stat, mut status) = (stat(), status());
        for text in [&mut stat, &mut status] {
            text.set(Field::Id, || 5_000_000);
            text.set(Field::Blocked, || 1 << 40 | 0x1a);
            text.set(Field::UserTime, || 2 * SECOND + CLOCK_TICK - 1);
            text.set(Field::CpuTime, || unreachable!());
            text.set_state(b'R');
            text.set_name(b"x\n\\\t\xff");
        }
        assert!(stat.bytes.starts_with(b"5000000 (x\n\\\t\xff) R 4 5 6 7 8 9 10 11 12 13 200 15 "));
        assert_eq!((stat.get(Field::Blocked), stat.get(Field::Ignored)), (Some(0x1a), Some(33)));
        let expected = b"Name:\tx\\n\\\\\t\xff\nState:\tR (running)\nPPid:\t2\nPid:\t5000000\nSigBlk:\t000001000000001a\n";
        assert_eq!(status.bytes, expected);
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn no_name_moves_another_field(name in prop_oneof!["[() \n\t\\\\a]{0,15}", "\nPid:\t9\n"]) {
            for (mut text, field, value) in [(stat(), Field::Threads, 20), (status(), Field::Id, 3)] {
                text.set_name(name.as_bytes());
                prop_assert_eq!((text.get(field), text.state()), (Some(value), Some(b'S')));
            }
        }

        #[test]
        fn any_text_can_be_edited(bytes in "[() \n\t:1]{0,20}") {
            for format in [Format::Stat, Format::Status, Format::Comm, Format::Schedstat] {
                let mut text = Text { format, bytes: bytes.clone().into() };
                text.set(Field::Id, || 1);
                text.set(Field::Count(Counter::Runs), || 1);
                text.set_state(b'S');
                text.set_name(b"name");
            }
        }
    }
}
