//! Spawning fibers, and the handles through which they are joined, held and scheduled.

use std::mem::MaybeUninit;

use libc::{c_void, pthread_t};
use runtime::fiber::{Current, Fiber, NAME_SIZE};
use runtime::scheduler;
use runtime::sync::{AtomicBool, AtomicRef, AtomicU64, Relaxed, Release, SeqCst};
use runtime::sys::{Errno, Result};
use runtime::thread::Destination;

use super::caller::Caller;
use super::lane::Lane;
use super::pool::Pool;
use super::{Callback, status};

pub static RECORDS: Pool<Record, Signals> = Pool::new();

#[derive(Default)]
pub struct Record {
    /// What a spawned fiber is to do, until it starts.
    start: Option<(Callback, &'static Lane, [u8; NAME_SIZE])>,
    /// Nobody has joined or detached it yet.
    is_joinable: bool,
    is_being_joined: bool,
}

pub struct Signals {
    /// `None` until it starts. Its memory outlasts it, so a late wake-up is harmless.
    fiber: AtomicRef<Fiber>,
    /// The fiber's handle if it has been scheduled since its last `hold`.
    permit: AtomicU64,
    is_finished: AtomicBool,
    thread: AtomicU64,
}

impl Default for Signals {
    fn default() -> Self {
        Self { fiber: AtomicRef::none(), permit: 0.into(), is_finished: false.into(), thread: 0.into() }
    }
}

pub enum State {
    Ready,
    Running,
    Parked,
    Finished,
}

impl State {
    pub fn of(fiber: &Fiber) -> Self {
        match (fiber.is_parked(), fiber.running_on()) {
            (true, _) => Self::Parked,
            (false, None) if !fiber.is_bound() => Self::Ready,
            (false, _) => Self::Running,
        }
    }
}

pub struct Shape {
    /// 0 for the default.
    pub stack_size: usize,
    pub is_detached: bool,
}

/// Runtime code. Where a thread for the lane's work runs.
#[inline]
pub fn destination(caller: Current, lane: &Lane) -> Destination {
    let worker = lane.worker(caller);
    if lane.index.is_some() { Destination::TiedTo(worker) } else { Destination::On(worker) }
}

/// `thread` is written before it starts.
#[inline]
pub fn create(
    destination: Destination,
    thread: *mut pthread_t,
    shape: Shape,
    main: extern "C" fn(*mut c_void) -> *mut c_void,
    argument: usize,
) -> Result<()> {
    let mut attributes = MaybeUninit::uninit();
    let attributes = attributes.as_mut_ptr();
    // SAFETY: the attributes are initialised first and destroyed last, and each caller's `main` takes its argument.
    unsafe {
        libc::pthread_attr_init(attributes);
        libc::pthread_attr_setdetachstate(attributes, shape.is_detached.into());
        let sized = if shape.stack_size == 0 {
            0
        } else {
            libc::pthread_attr_setstacksize(attributes, shape.stack_size)
        };
        let created = status(sized).and_then(|()| {
            status(crate::threads::create_placed(
                thread,
                attributes,
                main,
                argument as *mut c_void,
                destination,
            ))
        });
        libc::pthread_attr_destroy(attributes);
        created
    }
}

#[inline(always)]
fn register(record: Record, fiber: Option<&'static Fiber>) -> Result<(u64, &'static Signals)> {
    let slot = RECORDS.insert(record)?.slot;
    slot.shared.fiber.set(fiber);
    slot.shared.is_finished.store(false, Relaxed);
    Ok((slot.id(), &slot.shared))
}

/// `lane` is runtime code. `announce` is given the handle before the fiber starts.
#[inline(always)]
pub fn spawn(
    me: &Caller,
    lane: impl FnOnce(Current) -> Result<&'static Lane>,
    callback: Callback,
    name: &[u8],
    shape: Shape,
    announce: impl FnOnce(u64),
) -> Result<()> {
    let mut padded = [0; NAME_SIZE];
    for (to, from) in padded[..NAME_SIZE - 1].iter_mut().zip(name) {
        *to = *from;
    }
    let is_joinable = !shape.is_detached;
    let (lane, destination, (id, signals)) = me.enter(
        #[inline(always)]
        move |fiber| {
            let lane = lane(fiber)?;
            lane.manager().begin_work()?;
            let record =
                Record { start: Some((callback, lane, padded)), is_joinable, is_being_joined: false };
            let registered = register(record, None).inspect_err(|_| lane.manager().end_work())?;
            Ok((lane, destination(fiber, lane), registered))
        },
    )?;
    announce(id);
    create(destination, signals.thread.as_ptr(), shape, main, id as usize).inspect_err(|_| {
        me.enter(|_| {
            if let Ok(record) = RECORDS.lock(id) {
                RECORDS.remove(record);
            }
            lane.manager().end_work();
        });
    })
}

/// The thread's key destructor finishes the fiber, however it ends.
extern "C" fn main(id: *mut c_void) -> *mut c_void {
    let started = Caller::prepared(|me| {
        me.enter(|fiber| {
            let mut record = RECORDS.lock(id as u64)?;
            let (callback, lane, name) = record.start.take().ok_or(Errno::SRCH)?;
            record.slot.shared.fiber.set(Some(*fiber));
            drop(record);
            me.handle.set(id as u64);
            me.place.set(Some(lane));
            me.counted_by.set(Some(lane.manager()));
            if let Some(lock) = me.tie() {
                lock.acquire(fiber);
            }
            Ok((callback, name))
        })
    });
    let (callback, name) = started.expect("memory for a new thread's first call");
    if name[0] != 0 {
        // SAFETY: the name ends in NUL.
        unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
    }
    callback.call();
    std::ptr::null_mut()
}

#[inline]
pub fn current(me: &Caller) -> Result<u64> {
    if me.handle.get() == 0 {
        me.handle.set(me.enter(|fiber| register(Record::default(), Some(*fiber)))?.0);
    }
    Ok(me.handle.get())
}

/// Ends the fiber with this handle, if there is one.
pub fn finish(id: u64) {
    if let Ok(record) = RECORDS.lock(id) {
        record.slot.shared.is_finished.store(true, Release);
        if !record.is_joinable && !record.is_being_joined {
            RECORDS.remove(record);
        }
    }
}

/// Takes the right to join or detach the fiber, and gives its thread.
#[inline(always)]
fn claim(id: u64, joins: bool) -> Result<pthread_t> {
    let mut record = RECORDS.lock(id)?;
    if !std::mem::take(&mut record.is_joinable) {
        return Err(Errno::INVAL);
    }
    record.is_being_joined = joins;
    let thread = record.slot.shared.thread.load(Relaxed);
    if !joins && record.slot.shared.is_finished.load(Relaxed) {
        RECORDS.remove(record);
    }
    Ok(thread)
}

pub fn join(me: &Caller, id: u64) -> Result<()> {
    if id != 0 && id == me.handle.get() {
        return Err(Errno::DEADLK);
    }
    let thread = me.enter(|_| claim(id, true))?;
    // SAFETY: the claim makes this the only join of a joinable thread.
    let joined = status(me.pausing(|| unsafe { libc::pthread_join(thread, std::ptr::null_mut()) }));
    me.enter(|_| {
        let mut record = RECORDS.lock(id)?;
        (record.is_joinable, record.is_being_joined) = (true, false);
        joined.map(|()| _ = RECORDS.remove(record))
    })
}

pub fn detach(me: &Caller, id: u64) -> Result<()> {
    let thread = me.enter(|_| claim(id, false))?;
    // SAFETY: the claim makes this the only detach of a joinable thread.
    status(unsafe { libc::pthread_detach(thread) })
}

pub fn state(id: u64) -> Result<State> {
    let record = RECORDS.lock(id)?;
    let signals = &record.slot.shared;
    let is_finished = signals.is_finished.load(Relaxed);
    Ok(if is_finished { State::Finished } else { signals.fiber.get().map_or(State::Ready, State::of) })
}

#[inline]
pub fn hold(me: &Caller) -> Result<()> {
    let id = current(me)?;
    let permit = &RECORDS.peek(id)?.shared.permit;
    me.wait_until(|| permit.load(SeqCst) == id && permit.swap(0, SeqCst) == id);
    Ok(())
}

/// Ends the fiber's `hold`, or its next.
#[inline]
pub fn release(id: u64, by: Current) -> Result<()> {
    let signals = &RECORDS.peek(id)?.shared;
    if signals.is_finished.load(Relaxed) {
        return Err(Errno::SRCH);
    }
    // A later owner of the slot has a higher handle, so a late call cannot wipe out its permit.
    signals.permit.fetch_max(id, SeqCst);
    if let Some(fiber) = signals.fiber.get() {
        scheduler::wake(fiber, Some(by));
    }
    Ok(())
}
