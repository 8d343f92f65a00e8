//! Timers with callbacks, in the same lists as the deadlines of parked fibers.

use runtime::fiber::Current;
use runtime::scheduler::{Notify, Target, Worker};
use runtime::sys::clock::{Clock, Deadline};
use runtime::sys::{Errno, Result};
use runtime::timer::TimerId;

use super::caller::Caller;
use super::lane::{Lane, Origin, Task};
use super::pool::{Locked, Pool};
use super::{Callback, guards};

pub static TIMERS: Pool<Timer> = Pool::new();

pub struct Setting {
    pub callback: Callback,
    pub deadline: Deadline,
    pub interval: u64,
    pub is_recurring: bool,
    /// 0 for none.
    pub guard: u64,
}

pub struct Timer {
    setting: Setting,
    lane: &'static Lane,
    worker: &'static Worker,
    /// `None` from its expiry until its task starts.
    armed: Option<TimerId>,
}

struct Expiry;

impl Notify for Expiry {
    fn notify(&'static self, id: u64, here: Option<&'static Worker>) {
        // It may have been set anew since the worker took it from the list.
        let Some(mut timer) = TIMERS.lock(id).ok().filter(|timer| timer.setting.deadline.has_passed()) else {
            return;
        };
        if disarm(&mut timer) {
            timer.lane.announce(Task::Timer(id), Origin::Notice(here));
        }
    }
}

fn disarm(timer: &mut Timer) -> bool {
    let Some(armed) = timer.armed.take() else { return false };
    timer.worker.cancel_timer(armed);
    true
}

fn arm(timer: &mut Locked<Timer>, deadline: Deadline) {
    disarm(timer);
    timer.setting.deadline = deadline;
    timer.armed = Some(timer.worker.add_timer(deadline, Target::Call(&Expiry, timer.slot.id()), || false));
}

/// `announce` is given the handle before the timer can fire.
pub fn add(caller: Current, lane: &'static Lane, setting: Setting, announce: impl FnOnce(u64)) -> Result<()> {
    if setting.is_recurring && setting.interval == 0 {
        return Err(Errno::INVAL);
    }
    let deadline = setting.deadline;
    lane.manager().begin_work()?;
    let timer = Timer { setting, lane, worker: lane.worker(caller), armed: None };
    let mut timer = TIMERS.insert(timer).inspect_err(|_| lane.manager().end_work())?;
    announce(timer.slot.id());
    arm(&mut timer, deadline);
    Ok(())
}

fn remove(mut timer: Locked<Timer>) {
    disarm(&mut timer);
    TIMERS.remove(timer).lane.manager().end_work();
}

pub fn cancel(id: u64) -> Result<()> {
    TIMERS.lock(id).map(remove)
}

/// `interval` is `None` to keep the one that it has.
pub fn reset(id: u64, interval: Option<u64>, is_from_now: bool) -> Result<()> {
    let mut timer = TIMERS.lock(id)?;
    let Setting { deadline, interval: old, is_recurring, .. } = timer.setting;
    let interval =
        Some(interval.unwrap_or(old)).filter(|&new| new != 0 || !is_recurring).ok_or(Errno::INVAL)?;
    let moved = Deadline { at: deadline.at.saturating_sub(old).saturating_add(interval), ..deadline };
    timer.setting.interval = interval;
    arm(&mut timer, if is_from_now { Deadline::after(interval) } else { moved });
    Ok(())
}

/// The task of a timer that has expired. Until here, it can still be cancelled or reset.
pub fn run(me: &Caller, id: u64) {
    let due = me.enter(|_| {
        let mut timer = TIMERS.lock(id).ok().filter(|timer| timer.armed.is_none())?;
        let Setting { callback, deadline, interval, is_recurring, guard } = timer.setting;
        if is_recurring {
            // It keeps its phase, and skips the beats that it has missed.
            let beats = Clock::Monotonic.now().saturating_sub(deadline.at) / interval + 1;
            arm(
                &mut timer,
                Deadline { at: deadline.at.saturating_add(beats.saturating_mul(interval)), ..deadline },
            );
        } else {
            remove(timer);
        }
        Some((callback, guard))
    });
    let Some((callback, guard)) = due else { return };
    if guard == 0 {
        callback.call();
    } else if guards::call(me, guard, callback).is_err() {
        // A timer that fires once has gone already.
        let _ = me.enter(|_| cancel(id));
    }
}
