//! A guard stands for an object that timers use, as a `weak_ptr` does.

use runtime::sys::{Errno, Result};

use super::Callback;
use super::caller::Caller;
use super::pool::{Locked, Pool};

pub static GUARDS: Pool<Guard> = Pool::new();

pub struct Guard {
    destructor: Option<Callback>,
    is_alive: bool,
    /// The callbacks that are running under it.
    users: usize,
}

pub fn new(destructor: Option<Callback>) -> Result<u64> {
    Ok(GUARDS.insert(Guard { destructor, is_alive: true, users: 0 })?.slot.id())
}

pub fn lock_alive(id: u64) -> Result<Locked<Guard>> {
    GUARDS.lock(id).and_then(|guard| if guard.is_alive { Ok(guard) } else { Err(Errno::SRCH) })
}

/// The destructor, if it is now due.
fn settle(guard: Locked<Guard>) -> Option<Callback> {
    (!guard.is_alive && guard.users == 0).then(|| GUARDS.remove(guard).destructor)?
}

pub fn free(me: &Caller, id: u64) -> Result<()> {
    let destructor = me.enter(|_| {
        lock_alive(id).map(|mut guard| {
            guard.is_alive = false;
            settle(guard)
        })
    })?;
    if let Some(callback) = destructor {
        callback.call();
    }
    Ok(())
}

/// Calls `callback` if the guard is alive, and holds its destructor back meanwhile.
pub fn call(me: &Caller, id: u64, callback: Callback) -> Result<()> {
    me.enter(|_| lock_alive(id).map(|mut guard| guard.users += 1))?;
    callback.call();
    let destructor = me.enter(|_| {
        let mut guard = GUARDS.lock(id).ok()?;
        guard.users -= 1;
        settle(guard)
    });
    if let Some(callback) = destructor {
        callback.call();
    }
    Ok(())
}
