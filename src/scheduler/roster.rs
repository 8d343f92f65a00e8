//! The list of all carriers, and of those whose threads have ended.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;

use super::Carrier;
use crate::sync::{ForkChild, GlobalLock, Rank};
use crate::sys::clock::{Clock, SECOND};

/// How long the kernel may take to forget a thread that is on its way out.
const LINGERING: u64 = SECOND;

/// By thread id. Held while one is made, so that a change of credentials misses none.
pub(super) static CARRIERS: GlobalLock<{ Rank::Carriers as usize }, BTreeMap<i32, &'static Carrier>> =
    GlobalLock::new(BTreeMap::new());
static ENDED: GlobalLock<{ Rank::UnusedCarriers as usize }, Ended> =
    GlobalLock::new(Ended { unused: Vec::new(), lingering: VecDeque::new() });

#[derive(Default)]
struct Ended {
    unused: Vec<&'static Carrier>,
    /// The latest ids, each with the time of its exit.
    lingering: VecDeque<(i32, u64)>,
}

impl Ended {
    fn lingering(&mut self) -> &mut VecDeque<(i32, u64)> {
        let now = Clock::Monotonic.now();
        let gone = self.lingering.partition_point(|&(_, since)| since + LINGERING < now);
        self.lingering.drain(..gone);
        &mut self.lingering
    }
}

pub(super) fn take_unused() -> &'static Carrier {
    ENDED.lock().unused.pop().unwrap_or_else(|| Box::leak(Box::default()))
}

pub(super) fn give_back(carrier: &'static Carrier) {
    ENDED.lock().unused.push(carrier);
}

/// For one whose thread is about to end.
pub(super) fn retire(carrier: &'static Carrier) {
    let (mut carriers, mut ended) = (CARRIERS.lock(), ENDED.lock());
    carriers.remove(&carrier.tid());
    ended.lingering().push_back((carrier.tid(), Clock::Monotonic.now()));
    ended.unused.push(carrier);
}

pub(super) fn after_fork(_: &ForkChild, survivor: &'static Carrier) {
    *CARRIERS.lock() = BTreeMap::from([(survivor.tid(), survivor)]);
    // A late sender of a job may have held the lock of one of these.
    *ENDED.lock() = Ended::default();
}

impl Carrier {
    /// Any of them may have ended by the time that it is used.
    pub fn all() -> Vec<&'static Self> {
        CARRIERS.lock().values().copied().collect()
    }

    pub fn count() -> usize {
        CARRIERS.lock().len()
    }

    /// Whether a carrier has this id, or had it so lately that the kernel may still show it.
    pub fn has_id(tid: i32) -> bool {
        CARRIERS.lock().contains_key(&tid) || ENDED.lock().lingering().iter().any(|&(id, _)| id == tid)
    }
}
