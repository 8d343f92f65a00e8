//! `poll`, `select` and the epoll waits.

use alloc::vec::Vec;

use libc::{POLLIN, POLLNVAL, POLLOUT, POLLPRI};
use smallvec::SmallVec;

use super::{Call, descriptor, signal};
use crate::arch::calls::{self, legacy};
use crate::io::{self, Descriptor, IoManager, Kind, Watch, cork, epoll_sets, tracking};
use crate::outcome::{CannotPark, Error, Interrupted, Outcome, Restart};
use crate::scheduler::{
    self,
    placement::{self, Reasons},
};
use crate::signal::mask;
use crate::sys::clock::{self, Deadline, MICROSECOND, MILLISECOND, SECOND};
use crate::sys::signals::SignalSet;
use crate::sys::{self, Errno, Sysno, own_fd, user};

/// Longer arrays are checked against the descriptor limit before they are copied.
const SURELY_ALLOWED: usize = 16;
const UNWATCHED: Watch = Watch { fd: -1, events: 0, revents: 0 };

fn milliseconds(timeout: i32) -> Option<u64> {
    u64::try_from(timeout).ok().map(|timeout| timeout * MILLISECOND)
}

/// Binds the fiber if it watches a descriptor whose readiness depends on the kernel thread.
#[inline]
fn bind_for_signalfd(call: &Call, watches: &[Watch]) -> Outcome<()> {
    let is_signals = |watch: &Watch| {
        watch.fd >= 0 && Descriptor::get(call.fiber, watch.fd).is_some_and(|fd| fd.kind() == Kind::Signals)
    };
    if tracking::has_signalfds() && watches.iter().any(is_signals) {
        placement::pin(call.fiber, Sysno::signalfd4);
        return Err(Interrupted(Restart::Always));
    }
    Ok(())
}

/// Some programs ask whether a socket has room before each send. Any other question ends the burst.
#[inline]
fn end_burst_unless_asking_for_room(call: &Call, watches: &[Watch]) {
    let Some(socket) = cork::socket_of(call.fiber) else { return };
    let asks_for_room = |watch: &Watch| watch.fd == socket && watch.events & POLLOUT != 0;
    let is_unrelated = |watch: &Watch| matches!(tracking::known_kind(watch.fd), Kind::Pipe | Kind::Counter);
    if !watches.iter().any(asks_for_room)
        || !watches.iter().all(|watch| asks_for_room(watch) || is_unrelated(watch))
    {
        cork::end_burst(call.fiber);
    }
}

/// Runs a wait under its signal mask. If the kernel must do the waiting, it is not given a mask that
/// would let the process's signals reach a shared carrier.
#[inline(always)]
fn masked(call: &Call, mask: Option<SignalSet>, mask_at: usize, wait: impl FnOnce() -> Outcome) -> Outcome {
    mask::during(call.fiber, mask, || {
        if call.is_bound() {
            return call.forward();
        }
        scheduler::spend_budget(call.fiber);
        match wait() {
            Err(CannotPark) if mask.is_some() => {
                scheduler::give_worker_away(call.fiber);
                let result = call.forward_with(mask_at, 0);
                result.map_err(|error| {
                    if error == Interrupted(Restart::Always) {
                        Interrupted(Restart::IfUnhandled)
                    } else {
                        error
                    }
                })
            }
            result => result,
        }
    })
}

pub fn poll(call: &mut Call) -> Outcome {
    let (address, count) = (call.arguments[0], call.arguments[1] as u32 as usize);
    let (timeout, mask) = if call.is(legacy::poll) {
        (milliseconds(call.int(2)), None)
    } else {
        (clock::read_timespec(call.arguments[2])?, signal::read_mask(call.arguments[3], call.arguments[4])?)
    };
    if count > SURELY_ALLOWED && count as u64 > own_fd::soft_limit() {
        return Err(Error(Errno::INVAL));
    }
    let mut watches = SmallVec::<[Watch; 4]>::new();
    watches.try_reserve(count).map_err(|_| Errno::NOMEM)?;
    watches.resize(count, UNWATCHED);
    user::read_slice(address, &mut watches)?;
    end_burst_unless_asking_for_room(call, &watches);
    if watches.iter().any(|watch| own_fd::is_hidden(watch.fd)) {
        return poll_with_hidden(call, &mut watches);
    }
    let end = timeout.filter(|_| call.is(Sysno::ppoll) && !call.is_bound()).map(Deadline::after);
    let result = masked(call, mask, 3, || {
        bind_for_signalfd(call, &watches)?;
        let ask = |_| call.ask(calls::poll(address, count, 0));
        if timeout == Some(0) && mask.is_none() {
            return ask(-1);
        }
        io::wait_for_any(call.fiber, &mut watches, timeout, timeout != Some(0), ask)?
            .map_or_else(|| report(address, &watches), Ok)
    });
    if let Some(end) = end {
        // As in the kernel, a timeout that cannot be written back is no error.
        let _ = user::write(call.arguments[2], &clock::to_timespec(end.remaining()));
    }
    result
}

#[inline]
fn report(address: usize, watches: &[Watch]) -> Outcome {
    for (index, watch) in watches.iter().enumerate() {
        user::write(
            address + index * size_of::<Watch>() + core::mem::offset_of!(Watch, revents),
            &watch.revents,
        )?;
    }
    Ok(watches.iter().filter(|watch| watch.revents != 0).count())
}

/// A descriptor that is not open ends the call at once.
#[cold]
fn poll_with_hidden(call: &Call, watches: &mut [Watch]) -> Outcome {
    call.ask(calls::poll(watches.as_mut_ptr() as usize, watches.len(), 0))?;
    for watch in watches.iter_mut().filter(|watch| own_fd::is_hidden(watch.fd)) {
        watch.revents = POLLNVAL;
    }
    report(call.arguments[0], watches)
}

fn read_timeval(address: usize) -> Outcome<Option<u64>> {
    let Some(time) = user::read_optional::<libc::timeval>(address)? else { return Ok(None) };
    let (seconds, microseconds) =
        (time.tv_sec.wrapping_add(time.tv_usec / 1_000_000), time.tv_usec % 1_000_000);
    if seconds < 0 || microseconds < 0 {
        return Err(Error(Errno::INVAL));
    }
    Ok(Some((seconds as u64).saturating_mul(SECOND).saturating_add(microseconds as u64 * MICROSECOND)))
}

pub fn select(call: &mut Call) -> Outcome {
    let time_at = call.arguments[4];
    let (timeout, mask) = if call.is(legacy::select) {
        (read_timeval(time_at)?, None)
    } else {
        let [mask_at, mask_size] = user::read_optional::<[usize; 2]>(call.arguments[5])?.unwrap_or_default();
        (clock::read_timespec(time_at)?, signal::read_mask(mask_at, mask_size)?)
    };
    let count = usize::try_from(call.int(0)).map_err(|_| Errno::INVAL)?;
    // Programs pass their descriptor limit with ordinary sets. The kernel looks only as far as its table
    // goes, which our own descriptors have made longer.
    let is_open = |fd: i32| {
        !own_fd::is_hidden(fd) && sys::borrow(fd).is_ok_and(|fd| rustix::io::fcntl_getfd(fd).is_ok())
    };
    let is_overstated = count > libc::FD_SETSIZE && !is_open(count as i32 - 1);
    let count = if is_overstated { count.min(tracking::table_size()) } else { count };
    call.arguments[0] = count;
    let words = count.div_ceil(u64::BITS as usize);
    let mut asked = SmallVec::<[u64; 6]>::from_elem(0, 3 * words);
    let given =
        |set: usize| Some((call.arguments[1 + set], set * words..(set + 1) * words)).filter(|set| set.0 != 0);
    (0..3).filter_map(given).try_for_each(|(address, range)| user::read_slice(address, &mut asked[range]))?;

    let events = |fd: usize| {
        let wanted = [POLLIN, POLLOUT, POLLPRI].into_iter().enumerate();
        wanted
            .filter(|(set, _)| asked[set * words + fd / 64] & 1 << (fd % 64) != 0)
            .fold(0, |all, (_, event)| all | event)
    };
    let in_any = |word: &usize| (0..3).any(|set| asked[set * words + word] != 0);
    let numbers = (0..words).filter(in_any).flat_map(|word| word * 64..count.min(word * 64 + 64));
    let mut watches: Vec<_> = numbers
        .map(|fd| Watch { fd: fd as i32, events: events(fd), revents: 0 })
        .filter(|watch| watch.events != 0)
        .collect();
    end_burst_unless_asking_for_room(call, &watches);
    if watches.iter().any(|watch| own_fd::is_hidden(watch.fd)) {
        return Err(Error(Errno::BADF));
    }

    let end = timeout.filter(|&timeout| timeout != 0 && !call.is_bound()).map(Deadline::after);
    let result = masked(call, mask, 5, || {
        bind_for_signalfd(call, &watches)?;
        let mut found = asked.clone();
        let ready = io::wait_for_any(call.fiber, &mut watches, timeout, false, |_| {
            found.copy_from_slice(&asked);
            let mut at_once = libc::timeval { tv_sec: 0, tv_usec: 0 };
            let sets = [0, 1, 2].map(|set| found[set * words..].as_mut_ptr() as usize);
            call.ask(calls::select_at_once(count, sets, &raw mut at_once as usize))
        })?;
        (0..3)
            .filter_map(given)
            .try_for_each(|(address, range)| user::write_slice(address, &found[range]))?;
        Ok(ready.unwrap_or(0))
    });
    if let Some(end) = end.filter(|_| result != Err(CannotPark)) {
        let mut left = clock::to_timespec(end.remaining());
        left.tv_nsec /= if call.is(legacy::select) { MICROSECOND as i64 } else { 1 };
        // As in the kernel, a timeout that cannot be written back is no error.
        let _ = user::write(time_at, &left);
    }
    result
}

pub fn epoll_wait(call: &mut Call) -> Outcome {
    let [set, events, room, time_at, mask_at, mask_size] = call.arguments;
    let timeout =
        if call.is(Sysno::epoll_pwait2) { clock::read_timespec(time_at)? } else { milliseconds(call.int(3)) };
    let mask = if call.is(legacy::epoll_wait) { None } else { signal::read_mask(mask_at, mask_size)? };
    masked(call, mask, 4, || {
        let mut watch = [Watch { fd: set as i32, events: POLLIN, revents: 0 }];
        bind_for_signalfd(call, &watch)?;
        // The program's own call is made, since the kernel may lack it.
        let no_time = clock::to_timespec(0);
        let no_time = if call.is(Sysno::epoll_pwait2) { &raw const no_time as usize } else { 0 };
        let ask = |set: i32| call.at_once(call.name(), [set as usize, events, room, no_time, 0, 0]);
        if timeout == Some(0) {
            return ask(set as i32);
        }
        if placement::is_event_loop(call.fiber) {
            IoManager::cancel_all(set as i32);
            placement::bind(call.fiber, Reasons::EVENT_LOOP);
            return Err(Interrupted(Restart::Always));
        }
        // With a timeout of 0 the kernel looks without its lock, and can miss events that another caller is going
        // through. No edge would follow. A poll of the set does take the lock.
        let can_poll = tracking::classify(call.fiber, set as i32) == Kind::Epoll;
        let ask_surely = |set| loop {
            match ask(set) {
                Ok(0) if can_poll && io::poll_one(set, POLLIN) & POLLIN != 0 => {}
                outcome => break outcome,
            }
        };
        Ok(io::wait_for_any(call.fiber, &mut watch, timeout, false, ask_surely)?.unwrap_or(0))
    })
}

pub fn epoll_ctl(call: &mut Call) -> Outcome {
    let is_addition = call.int(1) == libc::EPOLL_CTL_ADD && descriptor::is_tracked(call);
    if is_addition {
        match tracking::classify(call.fiber, call.int(2)) {
            // The kernel refuses it.
            Kind::Unknown => {}
            kind if kind.for_epoll_set() == Kind::Opaque => {
                epoll_sets::stop_watching(call.fiber, call.int(0))
            }
            Kind::Signals => tracking::change_kind(call.int(0), Kind::Signals),
            _ => {}
        }
    }
    match call.forward() {
        Err(Error(Errno::LOOP | Errno::INVAL)) if is_addition && epoll_sets::unnest() => call.forward(),
        result => result,
    }
}
