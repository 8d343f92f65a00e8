//! Handles that are safe to use late: a generation and an index, for memory that is only ever reused.

use runtime::sync::{Acquire, AtomicRef, AtomicU64, ForkChild, Mutex, MutexGuard, Release};
use runtime::sys::table::{Table, Zeroable};
use runtime::sys::{Errno, Result};

const GENERATION: u64 = 1 << 32;

pub struct Slot<T, U = ()> {
    /// 0 while it is free. Changed only under the lock.
    id: AtomicU64,
    value: Mutex<Option<T>>,
    /// What is read without the lock, and so may be a later owner's.
    pub shared: U,
}

struct Entry<T, U>(AtomicRef<Slot<T, U>>);

// SAFETY: zeros are `None`.
unsafe impl<T: 'static, U: 'static> Zeroable for Entry<T, U> {}

pub struct Pool<T, U = ()> {
    entries: Table<Entry<T, U>>,
    /// The ids that were released, and how many slots there are.
    free: Mutex<(Vec<u64>, u32)>,
}

/// A live value, locked.
pub struct Locked<T: 'static, U: 'static = ()> {
    pub slot: &'static Slot<T, U>,
    value: MutexGuard<'static, Option<T>>,
}

impl<T, U> Slot<T, U> {
    #[inline]
    pub fn id(&self) -> u64 {
        self.id.load(Acquire)
    }
}

impl<T: Send + 'static, U: Default + Sync + 'static> Pool<T, U> {
    pub const fn new() -> Self {
        Self { entries: Table::empty(), free: Mutex::new((Vec::new(), 0)) }
    }

    #[inline(always)]
    pub fn insert(&self, value: T) -> Result<Locked<T, U>> {
        let (released, count) = &mut *self.free.lock();
        let last = released.pop().unwrap_or_else(|| std::mem::replace(count, *count + 1).into());
        let id = last.checked_add(GENERATION).unwrap_or(last % GENERATION + GENERATION);
        let entry = &self.entries.get_or_grow(id as u32 as usize).ok_or(Errno::NOMEM)?.0;
        let empty = || Slot { id: AtomicU64::new(0), value: Mutex::new(None), shared: U::default() };
        let slot = entry.get().unwrap_or_else(|| Box::leak(Box::new(empty())));
        entry.set(Some(slot));
        let mut locked = Locked { slot, value: slot.value.lock() };
        *locked.value = Some(value);
        slot.id.store(id, Release);
        Ok(locked)
    }

    /// The slot may be released at any time.
    #[inline]
    pub fn peek(&self, id: u64) -> Result<&'static Slot<T, U>> {
        let slot = self.entries.get(id as u32 as usize).and_then(|entry| entry.0.get());
        if id == 0 { Err(Errno::INVAL) } else { slot.filter(|slot| slot.id() == id).ok_or(Errno::SRCH) }
    }

    #[inline(always)]
    pub fn lock(&self, id: u64) -> Result<Locked<T, U>> {
        let slot = self.peek(id)?;
        Some(Locked { slot, value: slot.value.lock() }).filter(|_| slot.id() == id).ok_or(Errno::SRCH)
    }

    #[inline(always)]
    pub fn remove(&self, mut locked: Locked<T, U>) -> T {
        let (id, value) = (locked.slot.id(), locked.value.take());
        locked.slot.id.store(0, Release);
        drop(locked);
        self.free.lock().0.push(id);
        value.expect("a locked slot is live")
    }

    /// Abandons every slot, since its lock may be held.
    pub fn after_fork(&self, child: &ForkChild) {
        let mut count = 0;
        for (index, entry) in self.entries.range(0, usize::MAX).filter(|(_, entry)| entry.0.get().is_some()) {
            entry.0.set(None);
            count = index as u32 + 1;
        }
        self.free.reset(child, (Vec::new(), count));
    }
}

impl<T, U> std::ops::Deref for Locked<T, U> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().expect("a locked slot is live")
    }
}

impl<T, U> std::ops::DerefMut for Locked<T, U> {
    fn deref_mut(&mut self) -> &mut T {
        self.value.as_mut().expect("a locked slot is live")
    }
}
