//! One-shot events on descriptors.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use libc::{POLLIN, POLLOUT};
use runtime::fiber::Current;
use runtime::io::{IoManager, Subscription};
use runtime::scheduler::{Notify, Worker};
use runtime::sync::Mutex;
use runtime::sys::{Errno, Result};

use super::caller::Caller;
use super::lane::{Lane, Origin, Task};
use super::{Callback, fibers};

pub const DIRECTIONS: [u32; 2] = [POLLIN as u32, POLLOUT as u32];

#[derive(Clone, Copy)]
pub enum Action {
    Call(Callback),
    /// End the `hold` of the fiber with this handle.
    Release(u64),
}

struct Event {
    subscription: Subscription,
    action: Action,
    lane: &'static Lane,
}

/// By descriptor and direction.
pub struct Events(Mutex<BTreeMap<u64, Event>>);

fn key(fd: i32, direction: u32) -> u64 {
    u64::from(fd as u32) << 32 | u64::from(direction)
}

impl Notify for Lane {
    fn notify(&'static self, key: u64, here: Option<&'static Worker>) {
        self.announce(Task::Event(key), Origin::Notice(here));
    }
}

impl Event {
    /// Ends the event. A callback is given back if the caller, a runner, is to make it.
    fn end(self, by: Current, fires: bool, is_runner: bool) -> Option<Callback> {
        let Self { subscription, action, lane } = self;
        drop(subscription);
        let mut due = None;
        match action {
            _ if !fires => {}
            Action::Call(callback) if is_runner => due = Some(callback),
            Action::Call(callback) => lane.announce(Task::Call(callback), Origin::Fiber(by)),
            // A fiber that has ended needs no waking.
            Action::Release(id) => _ = fibers::release(id, by),
        }
        lane.manager().end_work();
        due
    }
}

impl Events {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn add(
        &self,
        caller: Current,
        lane: &'static Lane,
        fd: i32,
        direction: u32,
        action: Action,
    ) -> Result<()> {
        if !DIRECTIONS.contains(&direction) {
            return Err(Errno::INVAL);
        }
        let (key, mut events) = (key(fd, direction), self.0.lock());
        let entry = events.entry(key);
        if matches!(&entry, Entry::Occupied(old) if !old.get().subscription.is_closed()) {
            return Err(Errno::EXIST);
        }
        lane.manager().begin_work()?;
        let subscription = Subscription::new(fd, direction, IoManager::on(lane.worker(caller)), lane, key);
        let mut subscription = subscription.inspect_err(|_| lane.manager().end_work())?;
        if subscription.poll() != 0 {
            lane.announce(Task::Event(key), Origin::Fiber(caller));
        }
        let event = Event { subscription, action, lane };
        match entry {
            Entry::Vacant(entry) => _ = entry.insert(event),
            Entry::Occupied(mut closed) => _ = closed.insert(event).end(caller, true, false),
        }
        Ok(())
    }

    /// Removes the events in `directions`, of which there must be one at least.
    pub fn remove(&self, caller: Current, fd: i32, directions: u32, fires: bool) -> Result<()> {
        if directions == 0 || directions & !(DIRECTIONS[0] | DIRECTIONS[1]) != 0 {
            return Err(Errno::INVAL);
        }
        let mut events = self.0.lock();
        let removed = DIRECTIONS
            .into_iter()
            .filter(|one| one & directions != 0)
            .filter_map(|one| events.remove(&key(fd, one)));
        match removed.fold(0, |count, event| {
            event.end(caller, fires, false);
            count + 1
        }) {
            0 => Subscription::check(fd).and(Err(Errno::NOENT)),
            _ => Ok(()),
        }
    }

    /// The task of an event whose descriptor may be ready.
    pub fn run(&self, me: &Caller, key: u64) {
        let due = me.enter(|fiber| {
            let mut events = self.0.lock();
            let Entry::Occupied(mut entry) = events.entry(key) else { return None };
            let event = (entry.get_mut().subscription.poll() != 0).then(|| entry.remove())?;
            drop(events);
            event.end(fiber, true, true)
        });
        if let Some(callback) = due {
            callback.call();
        }
    }
}
