//! What the header calls an IoManager: a scheduler, its lanes, and a count of the work that is left.

use std::ffi::{CStr, CString};

use libc::c_void;
use runtime::fiber::{Current, Fiber};
use runtime::io::workers::{self, Size};
use runtime::scheduler::placement::Visit;
use runtime::scheduler::{self, Scheduler};
use runtime::sync::{AtomicBool, AtomicUsize, GlobalLock, Mutex, Rank, Relaxed, SeqCst};
use runtime::sys::{Errno, Result};
use runtime::thread;

use super::caller::Caller;
use super::events::Events;
use super::lane::Lane;
use super::{fibers, runner};

/// The low bits of `work`.
const STOPPING: usize = 1;
const STOPPED: usize = 2;
const ONE: usize = 4;

static RUNNING: GlobalLock<{ Rank::ApiManagers as usize }, Vec<&'static Manager>> =
    GlobalLock::new(Vec::new());
/// Tells the managers of this process from those of its parent.
static FORKS: AtomicUsize = AtomicUsize::new(0);

/// Never freed, so that a late call gets an error.
pub struct Manager {
    pub scheduler: &'static Scheduler,
    pub name: CString,
    pub events: Events,
    pub uses_caller: bool,
    pub is_freed: AtomicBool,
    is_default: bool,
    any: Lane,
    tied: Box<[Lane]>,
    /// Busy lanes, fibers, events, timers and enabled channels, in units of `ONE`.
    work: AtomicUsize,
    /// The lanes of the caller's worker have no runner until `stop`.
    awaits_caller: AtomicBool,
    stoppers: Mutex<Vec<&'static Fiber>>,
    rights: u32,
    forks: usize,
}

pub struct Plan<'a> {
    /// `None` for the default number.
    pub workers: Option<usize>,
    pub uses_caller: bool,
    pub name: &'a CStr,
    pub is_default: bool,
}

pub fn stop_all() {
    let running = RUNNING.lock().clone();
    running.into_iter().for_each(Manager::request_stop);
}

pub fn after_fork() {
    FORKS.fetch_add(1, Relaxed);
    RUNNING.lock().clear();
}

/// The caller becomes a member. The default manager shares the workers of the program's own threads.
fn find_scheduler(fiber: Current, plan: &Plan) -> Result<&'static Scheduler> {
    let is_free = |scheduler: &&Scheduler| {
        !RUNNING.lock().iter().any(|other| std::ptr::eq(other.scheduler, *scheduler))
    };
    let inherited = plan.is_default.then(|| thread::worker_for_child(fiber)).flatten();
    match inherited.map(|worker| worker.scheduler()).filter(is_free) {
        Some(scheduler) => {
            scheduler.join();
            Ok(scheduler)
        }
        None => workers::start(fiber.carrier(), plan.workers.map_or(Size::Full, Size::Exactly)),
    }
}

impl Manager {
    pub fn start(me: &Caller, plan: &Plan) -> Result<&'static Self> {
        let manager = me.enter(|fiber| Self::open(fiber, plan, me.has_gate()))?;
        let started = if me.has_gate() { Ok(()) } else { manager.start_poller(me) };
        let mut lanes = manager.lanes().filter(|lane| !manager.is_callers(lane));
        let started = started.and_then(|()| lanes.try_for_each(|lane| runner::start(me, lane)));
        started.inspect_err(|_| me.enter(|_| manager.request_stop())).map(|()| manager)
    }

    fn open(fiber: Current, plan: &Plan, has_gate: bool) -> Result<&'static Self> {
        let (scheduler, workers) = if has_gate {
            find_scheduler(fiber, plan).map(|scheduler| (scheduler, scheduler.workers().len()))?
        } else {
            let configured = || crate::startup::settings()?.io.workers;
            let workers = plan.workers.or_else(configured).unwrap_or_else(runtime::sys::cpus::available);
            (workers::start_polling()?, workers)
        };
        let manager = &*Box::leak(Box::new(Self {
            scheduler,
            name: plan.name.into(),
            events: Events::new(),
            uses_caller: plan.uses_caller,
            is_freed: AtomicBool::new(false),
            is_default: plan.is_default,
            any: Lane::new(None, has_gate),
            tied: (0..workers).map(|index| Lane::new(Some(index), has_gate)).collect(),
            work: AtomicUsize::new(0),
            awaits_caller: AtomicBool::new(plan.uses_caller),
            stoppers: Mutex::default(),
            rights: fiber.rights(),
            forks: FORKS.load(Relaxed),
        }));
        for lane in manager.lanes() {
            lane.manager.set(Some(manager));
            // Its first runner is on the way.
            lane.queue.lock().is_summoned = true;
        }
        RUNNING.lock().push(manager);
        Ok(manager)
    }

    /// It is a glibc thread so that it follows `setuid`.
    fn start_poller(&'static self, me: &Caller) -> Result<()> {
        extern "C" fn main(scheduler: *mut c_void) -> *mut c_void {
            let mut all = std::mem::MaybeUninit::uninit();
            // SAFETY: the set is filled before it is read, and the argument is a scheduler, which is never freed.
            unsafe {
                libc::sigfillset(all.as_mut_ptr());
                libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), std::ptr::null_mut());
                (*scheduler.cast::<Scheduler>()).poll_until_stopped();
            }
            std::ptr::null_mut()
        }
        let (mut thread, shape) = (0, fibers::Shape { stack_size: 256 << 10, is_detached: true });
        let argument = std::ptr::from_ref(self.scheduler) as usize;
        fibers::create(
            me.enter(|fiber| fibers::destination(fiber, &self.any)),
            &raw mut thread,
            shape,
            main,
            argument,
        )
    }

    /// Threads that have been sandboxed get a default manager of their own.
    pub fn default(me: &Caller) -> Result<&'static Self> {
        let find = |fiber: Current| {
            let is_ours = |manager: &&Self| manager.is_default && manager.rights == fiber.rights();
            RUNNING.lock().iter().copied().find(is_ours)
        };
        if let Some(manager) = me.enter(find) {
            return Ok(manager);
        }
        let made =
            Self::start(me, &Plan { workers: None, uses_caller: false, name: c"default", is_default: true })?;
        // Of two threads that race here, the later one stops its own.
        Ok(me.enter(|fiber| {
            let first = find(fiber).unwrap_or(made);
            if !std::ptr::eq(first, made) {
                made.request_stop();
            }
            first
        }))
    }

    fn lanes(&self) -> impl Iterator<Item = &Lane> {
        std::iter::once(&self.any).chain(&self.tied)
    }

    fn is_callers(&self, lane: &Lane) -> bool {
        self.uses_caller && lane.index.map_or(self.workers() == 1, |index| index == 0)
    }

    pub fn workers(&self) -> usize {
        self.tied.len()
    }

    /// Whether `caller` may have code run here. A sandboxed one could escape to workers that are not.
    #[inline]
    pub fn admit(&self, caller: Current) -> Result<()> {
        let rights = caller.rights();
        if self.is_stopped() {
            Err(Errno::SHUTDOWN)
        } else if rights != 0 && rights != self.rights {
            Err(Errno::PERM)
        } else {
            Ok(())
        }
    }

    /// The lane of a worker, or of any if `worker` is -1, for a caller that is admitted.
    #[inline]
    pub fn lane(&'static self, caller: Current, worker: i32) -> Result<&'static Lane> {
        self.admit(caller)?;
        match worker {
            -1 if self.is_callers(&self.any) && self.tied[0].tie.is_none() => Ok(&self.tied[0]),
            -1 => Ok(&self.any),
            _ => self.tied.get(worker as usize).ok_or(Errno::INVAL),
        }
    }

    #[inline]
    pub fn is_stopped(&self) -> bool {
        self.forks != FORKS.load(Relaxed) || self.work.load(Relaxed) & STOPPED != 0
    }

    #[inline]
    pub fn begin_work(&self) -> Result<()> {
        if self.work.fetch_add(ONE, SeqCst) & STOPPED == 0 { Ok(()) } else { Err(Errno::SHUTDOWN) }
    }

    /// The caller holds no lane's lock.
    #[inline]
    pub fn end_work(&self) {
        if self.work.fetch_sub(ONE, SeqCst) == ONE | STOPPING {
            self.finish_if_idle();
        }
    }

    fn request_stop(&self) {
        self.work.fetch_or(STOPPING, SeqCst);
        self.finish_if_idle();
    }

    fn finish_if_idle(&self) {
        if self.work.compare_exchange(STOPPING, STOPPED, SeqCst, SeqCst).is_ok() {
            RUNNING.lock().retain(|&other| !std::ptr::eq(other, self));
            self.lanes().for_each(Lane::close);
            self.scheduler.leave();
            if self.scheduler.only_polls() {
                self.scheduler.tickle_workers();
            }
            scheduler::wake_all(&std::mem::take(&mut *self.stoppers.lock()), None);
        }
    }

    pub fn stop(&'static self, me: &Caller) -> Result<()> {
        let is_inside = [me.manager(), me.serves.get().map(Lane::manager)]
            .into_iter()
            .flatten()
            .any(|own| std::ptr::eq(own, self));
        if self.is_stopped() {
            return Err(Errno::SHUTDOWN);
        } else if is_inside {
            return Err(Errno::DEADLK);
        }
        if self.awaits_caller.swap(false, SeqCst) {
            self.work_as_visitor(me).inspect_err(|_| self.awaits_caller.store(true, SeqCst))?;
        }
        me.enter(|fiber| {
            self.stoppers.lock().push(*fiber);
            self.request_stop();
        });
        me.wait_until(|| self.is_stopped());
        Ok(())
    }

    /// Makes the caller a runner until no work is left. One that must stay bound starts a runner instead.
    fn work_as_visitor(&'static self, me: &Caller) -> Result<()> {
        let mut lane = &self.tied[0];
        if !me.has_gate() && self.workers() == 1 {
            runner::start(me, std::mem::replace(&mut lane, &self.any))?;
        }
        let visit = me
            .has_gate()
            .then(|| me.enter(|fiber| Visit::begin(fiber, lane.worker(fiber), fiber.signal_mask())));
        if matches!(visit, Some(None)) {
            return runner::start(me, lane);
        }
        me.pausing(|| {
            let own = (me.place.get(), me.handle.take(), me.counted_by.take());
            me.enter(|_| self.request_stop());
            runner::serve(me, lane, true);
            me.place.set(own.0);
            me.handle.set(own.1);
            me.counted_by.set(own.2);
        });
        if let Some(Some(visit)) = visit {
            me.enter(|fiber| visit.end(fiber, fiber.signal_mask()));
        }
        Ok(())
    }
}
