//! muduo's `Channel`: callbacks, tied to one worker, that fire for as long as a descriptor is ready.

use libc::{POLLERR, POLLHUP, POLLIN, POLLNVAL, POLLOUT};
use runtime::fiber::Current;
use runtime::io::{IoManager, Subscription};
use runtime::scheduler::{Notify, Worker};
use runtime::sys::{Errno, Result};

use super::Callback;
use super::caller::Caller;
use super::events::DIRECTIONS;
use super::lane::{Lane, Origin, Task};
use super::pool::Pool;

pub static CHANNELS: Pool<Channel> = Pool::new();

#[derive(Clone, Copy)]
pub struct Handlers {
    pub read: Option<Callback>,
    pub write: Option<Callback>,
    pub close: Option<Callback>,
    pub error: Option<Callback>,
}

pub struct Channel {
    fd: i32,
    lane: &'static Lane,
    handlers: Handlers,
    enabled: u32,
    /// Exists, and counts as the manager's work, while a direction is enabled.
    subscription: Option<Subscription>,
    turn: Turn,
}

#[derive(PartialEq)]
enum Turn {
    Waiting,
    /// A task will look at the descriptor, so no other need be queued.
    Queued,
    /// Its callbacks are running, or have blocked.
    Running,
}

/// A lane, as the receiver of its channels' notices.
#[repr(transparent)]
struct Notices(Lane);

impl Notify for Notices {
    fn notify(&'static self, id: u64, here: Option<&'static Worker>) {
        self.0.announce(Task::Channel(id), Origin::Notice(here));
    }
}

impl Channel {
    fn look_again(&mut self, id: u64, by: Current) {
        if self.turn == Turn::Waiting && self.subscription.as_mut().is_some_and(|watched| watched.poll() != 0)
        {
            self.turn = Turn::Queued;
            self.lane.announce(Task::Channel(id), Origin::Fiber(by));
        }
    }

    fn set_enabled(&mut self, id: u64, enabled: u32, by: Current) -> Result<()> {
        let manager = self.lane.manager();
        let mut subscription = None;
        if enabled != 0 {
            // SAFETY: `Notices` is a transparent wrapper.
            let notices = unsafe { &*std::ptr::from_ref(self.lane).cast::<Notices>() };
            manager.begin_work()?;
            let made = Subscription::new(self.fd, enabled, IoManager::on(self.lane.worker(by)), notices, id);
            subscription = Some(made.inspect_err(|_| manager.end_work())?);
        }
        self.enabled = enabled;
        if std::mem::replace(&mut self.subscription, subscription).is_some() {
            manager.end_work();
        }
        self.look_again(id, by);
        Ok(())
    }
}

pub fn new(lane: &'static Lane, fd: i32, handlers: Handlers) -> Result<u64> {
    Subscription::check(fd)?;
    Ok(CHANNELS
        .insert(Channel { fd, lane, handlers, enabled: 0, subscription: None, turn: Turn::Waiting })?
        .slot
        .id())
}

pub fn switch(caller: Current, id: u64, directions: u32, enables: bool) -> Result<()> {
    let mut channel = CHANNELS.lock(id)?;
    let handlers = [channel.handlers.read, channel.handlers.write];
    let allowed: u32 = DIRECTIONS
        .into_iter()
        .zip(handlers)
        .filter(|(_, handler)| !enables || handler.is_some())
        .map(|(one, _)| one)
        .sum();
    if directions == 0 || directions & !allowed != 0 {
        return Err(Errno::INVAL);
    } else if enables {
        channel.lane.manager().admit(caller)?;
    }
    let enabled = if enables { channel.enabled | directions } else { channel.enabled & !directions };
    if enabled == channel.enabled { Ok(()) } else { channel.set_enabled(id, enabled, caller) }
}

pub fn free(caller: Current, id: u64) -> Result<()> {
    let mut channel = CHANNELS.lock(id)?;
    channel.set_enabled(id, 0, caller)?;
    CHANNELS.remove(channel);
    Ok(())
}

/// The task of a channel whose descriptor may be ready.
pub fn run(me: &Caller, id: u64) {
    let begun = me.enter(|_| {
        let mut channel = CHANNELS.lock(id).ok().filter(|channel| channel.turn != Turn::Running)?;
        let ready = channel.subscription.as_mut().map_or(0, Subscription::poll);
        channel.turn = if ready == 0 { Turn::Waiting } else { Turn::Running };
        (ready != 0).then_some((ready, channel.handlers))
    });
    let Some((ready, Handlers { read, write, close, error })) = begun else { return };
    let is_closed = ready & POLLHUP != 0 && ready & POLLIN == 0;
    let has_failed = ready & (POLLERR | POLLNVAL) != 0;
    // With no callback of its own, a hang-up or an error shows to whoever reads or writes.
    let is_unheard = (is_closed && close.is_none()) || (ready & POLLERR != 0 && error.is_none());
    let steps = [
        (is_closed, close, POLLIN | POLLOUT),
        (has_failed, error, POLLIN | POLLOUT),
        (ready & POLLIN != 0 || is_unheard, read, POLLIN),
        (ready & POLLOUT != 0 || is_unheard, write, POLLOUT),
    ];
    for (is_due, handler, directions) in steps {
        // An earlier callback may have disabled or freed the channel.
        let is_enabled =
            || me.enter(|_| CHANNELS.lock(id).is_ok_and(|channel| channel.enabled & directions as u32 != 0));
        if let Some(callback) = handler.filter(|_| is_due && is_enabled()) {
            callback.call();
        }
    }
    me.enter(|fiber| {
        let Ok(mut channel) = CHANNELS.lock(id) else { return };
        channel.turn = Turn::Waiting;
        if ready & POLLNVAL == 0 {
            channel.look_again(id, fiber);
        } else {
            // Disabling cannot fail.
            let _ = channel.set_enabled(id, 0, fiber);
        }
    });
}
