//! The table of private futexes, on which all of glibc's locks rest.

use hashbrown::HashTable;
use intrusive_collections::{LinkedList, LinkedListLink, UnsafeRef, intrusive_adapter};
use smallvec::SmallVec;

use crate::fiber::{Current, Fiber};
use crate::outcome::{Errno, Error, Interrupted, Outcome, Restart};
use crate::sync::{Acquire, AtomicUsize, ForkChild, Mutex, MutexGuard, Relaxed, Release};
use crate::sys::clock::Deadline;
use crate::wait::{self, Stop};

const SHARD_BITS: u32 = 7;
/// The key of a waiter that has been woken.
const WOKEN: usize = usize::MAX;
pub const ANY_BIT: u32 = u32::MAX;

struct Waiter {
    link: LinkedListLink,
    fiber: &'static Fiber,
    /// Changed only under the lock of the shard that it names.
    key: AtomicUsize,
    bits: u32,
}

// SAFETY: the link is touched only under a shard's lock.
unsafe impl Sync for Waiter {}

intrusive_adapter!(ByLink = UnsafeRef<Waiter>: Waiter { link => LinkedListLink });

type Queue = (usize, LinkedList<ByLink>);

/// One queue for each key that has waiters, so that no cost grows with their number.
#[derive(Default)]
struct Queues {
    /// The queue of one key, so that most waits need no look-up in `far`. It is free while its list is empty.
    near: Queue,
    far: HashTable<Queue>,
}

#[repr(align(64))]
struct Shard(Mutex<Queues>);

static SHARDS: [Shard; 1 << SHARD_BITS] =
    [const { Shard(Mutex::new(Queues { near: (0, LinkedList::new(ByLink::NEW)), far: HashTable::new() })) };
        1 << SHARD_BITS];

/// The fibers that a wake removed from the table. The caller wakes them, with no lock held.
pub type Woken = SmallVec<[&'static Fiber; 4]>;

#[inline]
fn hash(key: usize) -> u64 {
    let product = key as u128 * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

#[inline]
fn shard_index(key: usize) -> usize {
    // hashbrown uses both ends of the hash.
    (hash(key) >> 40) as usize % SHARDS.len()
}

#[inline(always)]
fn lock(key: usize) -> MutexGuard<'static, Queues> {
    SHARDS[shard_index(key)].0.lock()
}

impl Queues {
    #[inline(always)]
    fn push(&mut self, key: usize, waiter: UnsafeRef<Waiter>) {
        let is_near = if self.near.1.is_empty() {
            self.far.is_empty() || self.far.find(hash(key), |queue| queue.0 == key).is_none()
        } else {
            self.near.0 == key
        };
        if is_near {
            self.near.0 = key;
            self.near.1.push_back(waiter);
        } else {
            self.push_far(key, waiter);
        }
    }

    #[inline(never)]
    fn push_far(&mut self, key: usize, waiter: UnsafeRef<Waiter>) {
        let entry = self.far.entry(hash(key), |queue| queue.0 == key, |queue| hash(queue.0));
        entry.or_insert_with(|| (key, LinkedList::new(ByLink::NEW))).into_mut().1.push_back(waiter);
    }

    /// Lets `change` take waiters off a key's queue.
    #[inline(always)]
    fn edit(&mut self, key: usize, change: impl FnOnce(&mut LinkedList<ByLink>)) {
        if self.near.0 == key && !self.near.1.is_empty() {
            change(&mut self.near.1);
        } else if !self.far.is_empty() {
            self.edit_far(key, change);
        }
    }

    #[inline(never)]
    fn edit_far(&mut self, key: usize, change: impl FnOnce(&mut LinkedList<ByLink>)) {
        let Ok(mut entry) = self.far.find_entry(hash(key), |queue| queue.0 == key) else { return };
        change(&mut entry.get_mut().1);
        if entry.get().1.is_empty() {
            entry.remove();
            if self.far.is_empty() && self.far.capacity() > 64 {
                self.far = HashTable::new();
            }
        }
    }

    #[inline(always)]
    fn take(&mut self, key: usize, mut count: usize, bits: u32, mut woken: impl FnMut(&'static Fiber)) {
        self.edit(
            key,
            #[inline(always)]
            |queue| {
                let mut cursor = queue.front_mut();
                while count > 0
                    && let Some(waiter) = cursor.get()
                {
                    if waiter.bits & bits == 0 {
                        cursor.move_next();
                    } else if let Some(waiter) = cursor.remove() {
                        count -= 1;
                        woken(waiter.fiber);
                        // The last touch: the waiter may now return, and its stack be reused.
                        waiter.key.store(WOKEN, Release);
                    }
                }
            },
        );
    }
}

/// Parks on `key`, unless `check` fails. No wake can come between the two.
#[inline(always)]
pub fn wait(
    fiber: Current,
    key: usize,
    bits: u32,
    deadline: Option<Deadline>,
    check: impl FnOnce() -> Outcome<()>,
) -> Outcome<()> {
    let waiter = Waiter { link: LinkedListLink::new(), fiber: *fiber, key: AtomicUsize::new(key), bits };
    let mut queues = lock(key);
    check()?;
    // SAFETY: the waiter is out of the table before this function returns.
    queues.push(key, unsafe { UnsafeRef::from_raw(&waiter) });
    drop(queues);
    match wait::until(fiber, deadline, || waiter.key.load(Acquire) == WOKEN) {
        Err(_) if !withdraw(&waiter) => Ok(()),
        Ok(()) => Ok(()),
        Err(Stop::TimedOut) => Err(Error(Errno::TIMEDOUT)),
        Err(Stop::Interrupted) if deadline.is_some() => Err(Interrupted(Restart::IfUnhandled)),
        Err(Stop::Interrupted) => Err(Interrupted(Restart::IfAsked)),
    }
}

/// False if a wake came first.
#[cold]
fn withdraw(waiter: &Waiter) -> bool {
    loop {
        let key = waiter.key.load(Acquire);
        if key == WOKEN {
            return false;
        }
        let mut queues = lock(key);
        if waiter.key.load(Relaxed) == key {
            // SAFETY: its key says that it is in this queue.
            queues.edit(key, |queue| _ = unsafe { queue.cursor_mut_from_ptr(waiter) }.remove());
            return true;
        }
    }
}

/// Removes up to `count` waiters that have one of `bits`, oldest first.
#[inline]
pub fn take(key: usize, count: usize, bits: u32) -> Woken {
    let mut woken = Woken::new();
    lock(key).take(key, count, bits, |fiber| woken.push(fiber));
    woken
}

/// As `take`, for the usual count.
#[inline(always)]
pub fn take_one(key: usize, bits: u32) -> Option<&'static Fiber> {
    let mut woken = None;
    lock(key).take(key, 1, bits, |fiber| woken = Some(fiber));
    woken
}

/// Unless `check` fails, takes `wakes` waiters and moves up to `moves` more to another key.
pub fn requeue(
    from: usize,
    to: usize,
    wakes: usize,
    moves: usize,
    check: impl FnOnce() -> Outcome<()>,
) -> Outcome<(Woken, usize)> {
    let (source, target) = (shard_index(from), shard_index(to));
    let mut low = SHARDS[source.min(target)].0.lock();
    let mut high = (source != target).then(|| SHARDS[source.max(target)].0.lock());
    check()?;
    let (mut woken, mut moved) = (Woken::new(), alloc::vec::Vec::new());
    let queues = high.as_deref_mut().filter(|_| source > target).unwrap_or(&mut low);
    queues.take(from, wakes, ANY_BIT, |fiber| woken.push(fiber));
    queues.edit(from, |queue| moved.extend(core::iter::from_fn(|| queue.pop_front()).take(moves)));
    let count = moved.len();
    let queues = high.as_deref_mut().filter(|_| target > source).unwrap_or(&mut low);
    for waiter in moved {
        waiter.key.store(to, Relaxed);
        queues.push(to, waiter);
    }
    Ok((woken, count))
}

pub fn after_fork(child: &ForkChild) {
    for shard in &SHARDS {
        shard.0.reset(child, Queues::default());
    }
}
