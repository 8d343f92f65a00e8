//! Clears up after kernel threads that a seccomp filter has killed.

use alloc::vec::Vec;

use super::roster::CARRIERS;
use super::{Lifecycle, placement};
use crate::fiber::Fiber;
use crate::sys::signals;

/// Any thread may call it, if it holds no lock.
#[cold]
pub fn reap() {
    let killed: Vec<_> = {
        let mut carriers = CARRIERS.lock();
        let killed: Vec<_> =
            carriers.values().copied().filter(|carrier| !signals::exists(carrier.tid())).collect();
        carriers.retain(|tid, _| killed.iter().all(|carrier| carrier.tid() != *tid));
        killed
    };
    for carrier in killed {
        if let Some(fiber) = carrier.fiber() {
            if let Some((worker, turn)) = carrier.turn()
                && worker.retake(turn)
            {
                worker.hand_off();
            }
            placement::end_killed(fiber);
            carrier.put_down(fiber);
            // SAFETY: its kernel thread no longer exists.
            unsafe { Fiber::killed(fiber) };
        }
        // SAFETY: its thread has gone.
        unsafe { carrier.discard() };
    }
}
