//! A poller on poll(2). Each wait costs time for every descriptor that is watched.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use libc::{POLLIN, pollfd};
use rustix::fd::AsRawFd;

use super::{Poller, Ready, Report, Source};
use crate::arch::calls;
use crate::io::event::{INPUT, OUTPUT};
use crate::sync::Mutex;
use crate::sys::{self, Errno, Result, own_fd};

/// How often a source that cannot be cleared is looked at while it stays ready, in milliseconds.
const RECHECK_INTERVAL: isize = 5;

#[derive(Default)]
struct Set {
    sources: Vec<Source>,
    /// The token and the events of each descriptor.
    watched: BTreeMap<i32, (u64, u32)>,
    is_waiting: bool,
    /// A source that cannot be cleared was ready last time, and would end every wait at once.
    is_stuck_ready: bool,
}

#[derive(Default)]
pub struct Poll(Mutex<Set>);

impl Poll {
    fn change(&self, change: impl FnOnce(&mut BTreeMap<i32, (u64, u32)>)) {
        let mut set = self.0.lock();
        change(&mut set.watched);
        if let (true, Some(tickle)) = (core::mem::take(&mut set.is_waiting), set.sources.first()) {
            // Fails only once the worker has stopped.
            let _ = tickle.fd.with(|fd| rustix::io::write(fd, &1u64.to_ne_bytes()));
        }
    }
}

/// Adds the numbers of `sources` to `fds`, and keeps them from moving while `work` runs.
fn holding(sources: &[Source], fds: &mut Vec<pollfd>, work: &mut dyn FnMut(&mut [pollfd])) {
    let Some((source, rest)) = sources.split_first() else { return work(fds) };
    // Fails only once the worker has stopped.
    let _ = source.fd.with(|fd| {
        fds.push(pollfd { fd: fd.as_raw_fd(), events: POLLIN, revents: 0 });
        holding(rest, fds, work);
        Ok(())
    });
}

/// `select` knows no limit, but does not tell a hang-up or an error from data or room. Counts as `poll` does.
fn select_one(entry: &mut pollfd) -> usize {
    let (word, bit) = (entry.fd as usize / 64, 1u64 << (entry.fd % 64));
    for (position, side) in [INPUT, OUTPUT].into_iter().enumerate() {
        let (mut set, mut sets, mut now) = (alloc::vec![0; word + 1], [0; 3], [0i64; 2]);
        set[word] = bit;
        sets[position] = set.as_mut_ptr() as usize;
        let wanted = entry.events & side as i16 & !libc::POLLRDHUP;
        // SAFETY: the one set has room for the descriptor, and the time is a local.
        let mut ask = || unsafe {
            sys::perform(calls::select_at_once(entry.fd as usize + 1, sets, now.as_mut_ptr() as usize))
        };
        if wanted != 0 && ask() != Ok(0) {
            entry.revents |= wanted;
        }
    }
    usize::from(entry.revents != 0)
}

/// The kernel refuses more entries than `RLIMIT_NOFILE`, which the program may have lowered.
fn poll_all(fds: &mut [pollfd], timeout: isize) {
    // SAFETY: the kernel stays inside the slice.
    let poll = |fds: &mut [pollfd], timeout: isize| unsafe {
        sys::perform(calls::poll(fds.as_mut_ptr() as usize, fds.len(), timeout))
    };
    if poll(fds, timeout) == Err(Errno::INVAL) {
        let ready: usize = match own_fd::soft_limit() {
            0 => fds.iter_mut().map(select_one).sum(),
            limit => fds.chunks_mut(limit as usize).map(|part| poll(part, 0).unwrap_or(0)).sum(),
        };
        if ready == 0 && timeout != 0 {
            let _ = poll(&mut [], 1);
        }
    }
}

impl Poller for Poll {
    fn open(&'static self, sources: &[Source]) -> Result<()> {
        *self.0.lock() = Set { sources: sources.to_vec(), ..Set::default() };
        Ok(())
    }

    fn is_edge_triggered(&self) -> bool {
        false
    }

    fn watch(&self, fd: i32, token: u64, events: u32, _: bool) -> Result<()> {
        self.change(|watched| _ = watched.insert(fd, (token, events)));
        Ok(())
    }

    fn unwatch(&self, fd: i32) {
        self.change(|watched| _ = watched.remove(&fd));
    }

    fn wait(&self, blocks: bool, report: Report) {
        let mut set = self.0.lock();
        set.is_waiting = blocks;
        let (sources, is_stuck_ready) = (set.sources.clone(), set.is_stuck_ready);
        let entries: Vec<(u64, u32)> = set.watched.values().copied().collect();
        let mut fds: Vec<_> = set
            .watched
            .iter()
            .map(|(&fd, entry)| pollfd { fd, events: entry.1 as i16, revents: 0 })
            .collect();
        drop(set);

        holding(&sources, &mut fds, &mut |fds| {
            let own = &mut fds[entries.len()..];
            own.iter_mut()
                .zip(&sources)
                .filter(|(_, source)| is_stuck_ready && !source.can_read)
                .for_each(|(fd, _)| fd.events = 0);
            poll_all(
                fds,
                if !blocks {
                    0
                } else if is_stuck_ready {
                    RECHECK_INTERVAL
                } else {
                    -1
                },
            );
        });

        let (watched, own) = fds.split_at(entries.len());
        let mut set = self.0.lock();
        set.is_waiting = false;
        set.is_stuck_ready = sources.iter().zip(own).any(|(source, fd)| !source.can_read && fd.revents != 0);
        // An entry that changed meanwhile is looked at next time.
        let mut is_fired = |(fd, entry): &(&pollfd, (u64, u32))| {
            fd.revents != 0 && set.watched.get(&fd.fd) == Some(entry) && set.watched.remove(&fd.fd).is_some()
        };
        let fired: Vec<_> = watched.iter().zip(entries).filter(&mut is_fired).collect();
        drop(set);
        for (source, _) in sources.iter().zip(own).filter(|(_, fd)| fd.revents != 0) {
            if source.can_read {
                let _ = source.fd.with(|fd| rustix::io::read(fd, &mut [0; 8]));
            }
            report(&[Ready { events: POLLIN as u32, u64: source.token }], true);
        }
        for (fd, (token, _)) in fired {
            report(&[Ready { events: u32::from(fd.revents as u16), u64: token }], true);
        }
    }

    fn close(&self) {
        *self.0.lock() = Set::default();
    }
}
