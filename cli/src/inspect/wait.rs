//! What a system call waits for, from its arguments.

use std::collections::{HashMap, HashSet};

use syscalls::Sysno;

use crate::memory::Memory;
use crate::state::Fiber;

const MOST_DESCRIPTORS: u64 = 1024;

#[derive(Clone, Copy)]
pub struct Call {
    pub name: Sysno,
    arguments: [u64; 6],
}

#[derive(Debug, PartialEq)]
pub enum Wait {
    Descriptors(Vec<i32>),
    Mutex {
        address: u64,
        owner: i32,
    },
    /// A condition, a semaphore, a barrier, or a lock that records no owner.
    Futex(u64),
    Join(i32),
    /// The length of a sleep, unless it is until a time.
    Timer(Option<f64>),
    Other,
}

/// Finds fibers by what glibc stores about them.
pub struct Owners {
    ids: HashSet<i32>,
    by_clear_tid: HashMap<u64, i32>,
}

impl Owners {
    pub fn new<'a>(fibers: impl Iterator<Item = &'a Fiber>) -> Self {
        let (ids, by_clear_tid) = fibers.map(|fiber| (fiber.id, (fiber.clear_tid, fiber.id))).unzip();
        Self { ids, by_clear_tid }
    }
}

impl Call {
    pub fn new(number: u64, arguments: [u64; 6]) -> Option<Self> {
        Some(Self { name: Sysno::new(number as u32 as usize)?, arguments })
    }

    pub fn wait(&self, memory: &(impl Memory + ?Sized), owners: &Owners) -> Wait {
        self.read_wait(memory, owners).unwrap_or(Wait::Other)
    }

    fn read_wait(&self, memory: &(impl Memory + ?Sized), owners: &Owners) -> Option<Wait> {
        use Sysno::*;
        let [first, second, third, ..] = self.arguments;
        let timer =
            |at| Some(Wait::Timer(Some(memory.word(at, 0)? as f64 + memory.word(at, 8)? as f64 / 1e9)));
        let watch =
            |fds: Vec<i32>| Some(if fds.is_empty() { Wait::Timer(None) } else { Wait::Descriptors(fds) });
        match self.name {
            read | readv | pread64 | preadv | preadv2 | write | writev | pwrite64 | pwritev | pwritev2
            | recvfrom | recvmsg | recvmmsg | sendto | sendmsg | sendmmsg | sendfile | splice | accept
            | accept4 | connect | epoll_wait | epoll_pwait | epoll_pwait2 | fsync | fdatasync | flock
            | fcntl | ioctl | io_uring_enter | mq_timedsend | mq_timedreceive => watch(vec![first as i32]),
            poll | ppoll => {
                let entries = memory.bytes(first, 8 * second.min(MOST_DESCRIPTORS))?;
                watch(entries.chunks(8).filter_map(|entry| entry.int(0, 0)).filter(|&fd| fd >= 0).collect())
            }
            select | pselect6 => {
                let count = u64::from(first as u32).min(MOST_DESCRIPTORS);
                let sets = self.arguments[1..4].iter().filter(|&&set| set != 0);
                let sets: Vec<_> = sets.filter_map(|&set| memory.bytes(set, count.div_ceil(8))).collect();
                watch(
                    (0..count as i32)
                        .filter(|fd| sets.iter().any(|set| set[*fd as usize / 8] >> (fd % 8) & 1 != 0))
                        .collect(),
                )
            }
            nanosleep => timer(first),
            clock_nanosleep if second as i32 & libc::TIMER_ABSTIME != 0 => Some(Wait::Timer(None)),
            clock_nanosleep => timer(third),
            futex => self.futex_wait(memory, owners),
            _ => None,
        }
    }

    fn futex_wait(&self, memory: &(impl Memory + ?Sized), owners: &Owners) -> Option<Wait> {
        const CONTENDED: u32 = 2;
        const OWNER_OFFSET: u64 = 8;
        let [address, operation, expected, ..] = self.arguments;
        let operation = operation as i32 & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME);
        if ![libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET, libc::FUTEX_LOCK_PI].contains(&operation) {
            return None;
        } else if let Some(&id) = owners.by_clear_tid.get(&address) {
            return Some(Wait::Join(id));
        }
        let owner = memory.int(address, OWNER_OFFSET).filter(|owner| owners.ids.contains(owner));
        let owner = owner.filter(|_| expected as u32 == CONTENDED);
        Some(owner.map_or(Wait::Futex(address), |owner| Wait::Mutex { address, owner }))
    }
}

impl Wait {
    /// The fiber that must move first.
    pub fn blocker(&self) -> Option<i32> {
        match *self {
            Self::Mutex { owner: id, .. } | Self::Join(id) => Some(id),
            _ => None,
        }
    }
}

/// The rings in which each fiber waits for the next. Each starts at its lowest id.
pub fn cycles(mut blockers: std::collections::BTreeMap<i32, i32>) -> Vec<Vec<i32>> {
    let mut cycles = Vec::new();
    while let Some((first, mut next)) = blockers.pop_first() {
        let mut path = vec![first];
        while let Some(after) = blockers.remove(&next) {
            path.push(std::mem::replace(&mut next, after));
        }
        if let Some(start) = path.iter().position(|&id| id == next) {
            let mut cycle = path.split_off(start);
            let lowest = (0..cycle.len()).min_by_key(|&index| cycle[index]).unwrap_or(0);
            cycle.rotate_left(lowest);
            cycles.push(cycle);
        }
    }
    cycles
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ring_is_found_once_and_without_those_who_wait_on_it() {
        let blockers = [(1, 4), (2, 3), (3, 4), (4, 2), (5, 2), (6, 6), (7, 8)];
        assert_eq!(cycles(blockers.into()), [vec![2, 3, 4], vec![6]]);
    }

    #[test]
    fn select_names_the_descriptors_of_all_its_sets_below_its_count() {
        let call = Call::new(Sysno::select.id() as u64, [10, 1, 0, 3, 0, 0]).unwrap();
        let wait = call.wait(&[0xff, 0b1000, 0b110, 0b1001, 0][..], &Owners::new([].iter()));
        assert_eq!(wait, Wait::Descriptors(vec![0, 3, 9]));
    }
}
