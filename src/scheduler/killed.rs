//! Clears up after kernel threads that a seccomp filter has killed.

use alloc::vec::Vec;

use super::carrier::CARRIERS;
use super::{park, roaming};
use crate::fiber::Flag;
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
                && worker.turn.end(turn)
            {
                worker.hand_off();
            }
            if let Some(worker) = fiber.worker().filter(|_| !fiber.is(Flag::Bound)) {
                worker.scheduler().dismiss();
                if fiber.is(Flag::Tied) {
                    worker.end_tied_run();
                }
            }
            carrier.put_down(fiber);
            roaming::abandon_home(fiber);
            (park::endings().killed)(fiber);
        }
        // SAFETY: its thread has gone.
        unsafe { carrier.discard() };
    }
}
