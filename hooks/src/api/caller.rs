//! What the API knows about the calling thread, and how it enters the runtime.

use std::cell::Cell;

use libc::c_void;
use once_cell::race::OnceNonZeroUsize;
use runtime::fiber::{Current, Fiber, registry};
use runtime::scheduler::placement;
use runtime::sync::{AtomicBool, Relaxed};
use runtime::sys::{Errno, Result};
use runtime::{gate, wait};

use super::fair_lock::FairLock;
use super::lane::Lane;
use super::manager::Manager;
use super::{fibers, runner, status};

pub struct Caller {
    /// Stands in for a fiber where there is no gate. It parks the kernel thread.
    stand_in: Cell<Option<Current>>,
    has_destructor: Cell<bool>,
    /// Its handle, or 0 until somebody asks.
    pub handle: Cell<u64>,
    /// The lane that names its manager, and the worker that it is tied to.
    pub place: Cell<Option<&'static Lane>>,
    /// The manager whose `stop` waits for it.
    pub counted_by: Cell<Option<&'static Manager>>,
    /// The lane that it is a runner of.
    pub serves: Cell<Option<&'static Lane>>,
}

thread_local! {
    static CALLER: Caller = const {
        Caller {
            stand_in: Cell::new(None),
            has_destructor: Cell::new(false),
            handle: Cell::new(0),
            place: Cell::new(None),
            counted_by: Cell::new(None),
            serves: Cell::new(None),
        }
    };
}

static HAS_FIBERS: AtomicBool = AtomicBool::new(false);

/// Whether any fiber has called the API.
pub fn is_used_by_fibers() -> bool {
    HAS_FIBERS.load(Relaxed)
}

/// The key whose destructor runs however a thread ends.
fn key() -> Result<libc::pthread_key_t> {
    static KEY: OnceNonZeroUsize = OnceNonZeroUsize::new();
    let made = KEY.get_or_try_init(|| {
        let mut key = 0;
        // SAFETY: the handlers are functions of this library's.
        unsafe {
            status(libc::pthread_key_create(&raw mut key, Some(thread_ended)))?;
            status(libc::pthread_atfork(
                Some(super::before_fork),
                Some(super::thaw),
                Some(super::after_fork),
            ))?;
        }
        Ok(std::num::NonZero::<usize>::MIN.saturating_add(key as usize))
    });
    made.map(|key| (key.get() - 1) as libc::pthread_key_t)
}

extern "C" fn thread_ended(_: *mut c_void) {
    Caller::with(|me| {
        me.enter(|fiber| {
            if let Some(lock) = me.tie() {
                lock.release(fiber);
            }
            fibers::finish(me.handle.get());
            if let Some(lane) = me.serves.get() {
                runner::abandon(lane, fiber);
            }
            if let Some(manager) = me.counted_by.get() {
                manager.end_work();
            }
        });
        me.forget();
        me.has_destructor.set(false);
        if let Some(stand_in) = me.stand_in.take() {
            // SAFETY: it has no stack, and this was the only `Current` of it.
            unsafe { registry::release(*stand_in) };
        }
    });
}

impl Caller {
    #[inline]
    pub fn with<R>(work: impl FnOnce(&Self) -> R) -> R {
        // SAFETY: it has no destructor, so it lasts as long as the thread.
        work(unsafe { &*CALLER.with(std::ptr::from_ref) })
    }

    /// Gets the process and the thread ready for the API, and then calls `work`.
    #[inline]
    pub fn prepared<R>(work: impl FnOnce(&Self) -> Result<R>) -> Result<R> {
        Self::with(|me| {
            if !me.has_destructor.get() {
                me.prepare()?;
            }
            work(me)
        })
    }

    #[cold]
    fn prepare(&self) -> Result<()> {
        crate::startup::switch_on();
        // SAFETY: the value only has to be other than null.
        status(unsafe { libc::pthread_setspecific(key()?, std::ptr::from_ref(self).cast()) })?;
        if Fiber::of_caller().is_some() {
            HAS_FIBERS.store(true, Relaxed);
        } else if self.stand_in.get().is_none() {
            let stand_in = registry::create(|_| ()).ok_or(Errno::AGAIN)?;
            // SAFETY: it was made to stand for the caller.
            let stand_in = unsafe { Current::new(stand_in) };
            placement::start_without_carrier(stand_in);
            self.stand_in.set(Some(stand_in));
        }
        self.has_destructor.set(true);
        Ok(())
    }

    /// Runs runtime code, which may allocate and take our locks, but calls neither libc nor the program.
    #[inline(always)]
    pub fn enter<R>(&self, work: impl FnOnce(Current) -> R) -> R {
        match self.stand_in.get() {
            Some(fiber) => work(fiber),
            None => gate::inside(work).expect("a prepared caller is a fiber or has a stand-in"),
        }
    }

    pub fn has_gate(&self) -> bool {
        self.stand_in.get().is_none()
    }

    pub fn forget(&self) {
        self.handle.set(0);
        self.place.set(None);
        self.counted_by.set(None);
        self.serves.set(None);
    }

    pub fn manager(&self) -> Option<&'static Manager> {
        self.place.get().map(Lane::manager)
    }

    #[inline]
    pub fn tie(&self) -> Option<&'static FairLock> {
        self.place.get()?.tie.as_ref()
    }

    /// Lets other work that is tied to the caller's worker run during `wait`, as a parked fiber does.
    #[inline]
    pub fn pausing<R>(&self, wait: impl FnOnce() -> R) -> R {
        let Some(lock) = self.tie() else { return wait() };
        self.enter(|fiber| lock.release(fiber));
        let result = wait();
        self.enter(|fiber| lock.acquire(fiber));
        result
    }

    /// Parks until `is_done`, which is runtime code. Signal handlers run meanwhile.
    #[inline]
    pub fn wait_until(&self, mut is_done: impl FnMut() -> bool) {
        self.pausing(|| while self.enter(|fiber| wait::until(fiber, None, &mut is_done)).is_err() {});
    }

    /// Moves the caller. A bound fiber stays on its kernel thread, and so cannot be tied.
    pub fn move_to(&self, fiber: Current, lane: &'static Lane) -> Result<()> {
        if !self.has_gate() {
            if let Some(lock) = self.tie() {
                lock.release(fiber);
            }
            if let Some(lock) = lane.tie.as_ref() {
                lock.acquire(fiber);
            }
        } else if !placement::move_to(fiber, lane.worker(fiber), lane.index.is_some(), fiber.signal_mask())
            && lane.index.is_some()
        {
            return Err(Errno::OPNOTSUPP);
        }
        self.place.set(Some(lane));
        Ok(())
    }

    /// Moves the caller, and makes the `stop` of the lane's manager wait for it in place of any other.
    pub fn switch_to(&self, fiber: Current, lane: &'static Lane) -> Result<()> {
        let manager = lane.manager();
        manager.begin_work()?;
        self.move_to(fiber, lane).inspect_err(|_| manager.end_work())?;
        if let Some(left) = self.counted_by.replace(Some(manager)) {
            left.end_work();
        }
        Ok(())
    }
}
