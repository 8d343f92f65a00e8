//! Tells the places in a program apart from which a call is made, and keeps a score for each.

use crate::sync::{Relaxed, StaticI8};

const BITS: u32 = 12;

/// A hash, never 0. Two places may share one, so it can only guide choices that are right either way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CallSite(pub(crate) u16);

impl CallSite {
    pub(super) const MASK: u16 = (1 << BITS) - 1;

    /// Every caller of `send` passes the same instruction in glibc, but with another depth of stack.
    #[inline]
    pub fn new(call: usize, stack_depth: usize) -> Self {
        Self::hash((stack_depth as u64) << 16 | call as u64)
    }

    /// Tells apart the calls that a loop makes.
    #[inline]
    pub fn at_place(self, place: u8) -> Self {
        Self::hash(u64::from(self.0) << 8 | u64::from(place))
    }

    #[inline]
    fn hash(key: u64) -> Self {
        Self(((key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - BITS)) as u16).max(1))
    }
}

/// Shared by all workers. A score that stays as it is costs no write, and a race only loses an update.
pub struct Scores([StaticI8; 1 << BITS]);

impl Scores {
    pub const fn zeros() -> Self {
        Self([const { StaticI8::new(0) }; 1 << BITS])
    }

    #[inline]
    pub fn of(&self, site: CallSite) -> i8 {
        self.slot(site).load(Relaxed)
    }

    #[inline]
    pub fn change(&self, site: CallSite, change: impl FnOnce(i8) -> i8) {
        let old = self.of(site);
        let new = change(old);
        if new != old {
            self.slot(site).store(new, Relaxed);
        }
    }

    /// Leaves a page that has no scores untouched.
    pub fn clear(&self) {
        (0..self.0.len()).for_each(|site| self.change(CallSite(site as u16), |_| 0));
    }

    #[inline]
    fn slot(&self, site: CallSite) -> &StaticI8 {
        &self.0[usize::from(site.0) % self.0.len()]
    }
}
