//! The fibers that run callbacks. See `lane.rs` for how one takes over from another.

use libc::c_void;
use runtime::fiber::{Current, registry};
use runtime::scheduler;
use runtime::sync::{AtomicUsize, MutexGuard, SeqCst};
use runtime::sys::Result;
use runtime::sys::clock::{Deadline, MICROSECOND};

use super::caller::Caller;
use super::lane::{Lane, Origin, Queue, Task};
use super::{channels, fibers, manager, timers};

const MOST_IDLE: usize = 16;
const TASKS_BETWEEN_BUDGET_CHECKS: u64 = 8;
/// Without the gate nobody sees a callback block, so a runner steps in when none has started for this long.
const PATIENCE: u64 = 500 * MICROSECOND;

/// The threads that exist only to be runners.
static RUNNERS: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, PartialEq)]
enum State {
    Summoned,
    Working,
    Idle,
}

enum Step {
    Run {
        task: Task,
        needs_standby: bool,
    },
    /// Leave the runtime for a moment, as a signal needs.
    Again,
    End,
}

struct Runner<'a> {
    me: &'a Caller,
    lane: &'static Lane,
    state: State,
    /// It is the thread that called `stop`, and stays to the end.
    is_visitor: bool,
    was_interrupted: bool,
}

/// Starts a runner that counts as summoned.
pub fn start(me: &Caller, lane: &'static Lane) -> Result<()> {
    extern "C" fn main(lane: *mut c_void) -> *mut c_void {
        // SAFETY: `start` passed a lane, and none is ever freed.
        let lane = unsafe { &*lane.cast::<Lane>() };
        let served = Caller::prepared(|me| {
            me.serves.set(Some(lane));
            RUNNERS.fetch_add(1, SeqCst);
            if me.has_gate() {
                me.enter(|_| stop_if_alone());
            }
            serve(me, lane, false);
            RUNNERS.fetch_sub(1, SeqCst);
            me.forget();
            Ok(())
        });
        if served.is_err() {
            lane.queue.lock().is_summoned = false;
        }
        std::ptr::null_mut()
    }
    let (mut thread, argument) = (0, std::ptr::from_ref(lane) as usize);
    fibers::create(
        me.enter(|fiber| fibers::destination(fiber, lane)),
        &raw mut thread,
        fibers::Shape { stack_size: 0, is_detached: true },
        main,
        argument,
    )
    .inspect_err(|_| me.enter(|_| lane.queue.lock().is_summoned = false))
}

/// Runners do not keep the process alive: with no other thread left, they finish the work and end.
pub fn stop_if_alone() {
    if let runners @ 1.. = RUNNERS.load(SeqCst)
        && registry::count() == runners
    {
        manager::stop_all();
    }
}

pub fn after_fork() {
    RUNNERS.store(0, SeqCst);
}

/// Accounts for a runner whose callback ended the thread.
pub fn abandon(lane: &'static Lane, fiber: Current) {
    RUNNERS.fetch_sub(1, SeqCst);
    stop_working(lane, lane.queue.lock(), fiber);
}

fn stop_working(lane: &Lane, mut queue: MutexGuard<Queue>, fiber: Current) {
    queue.working -= 1;
    let is_done = queue.working == 0 && queue.tasks.is_empty() && std::mem::take(&mut queue.is_busy);
    if is_done {
        queue.tasks.shrink_to(4096);
    }
    drop(queue);
    if let Some(lock) = lane.tie.as_ref() {
        lock.release(fiber);
    }
    if is_done {
        lane.manager().end_work();
    }
}

/// Runs the lane's tasks on the calling thread, which has been summoned.
pub fn serve(me: &Caller, lane: &'static Lane, is_visitor: bool) {
    let mut runner = Runner { me, lane, state: State::Summoned, is_visitor, was_interrupted: false };
    me.place.set(Some(lane));
    loop {
        match me.enter(|fiber| runner.next(fiber)) {
            Step::Run { task, needs_standby } => {
                if needs_standby && let Err(error) = start(me, lane) {
                    me.enter(|_| {
                        runtime::log!(
                            Info,
                            "cannot start a fiber, so tasks wait for one that blocks: {}",
                            runtime::sys::describe(error)
                        )
                    });
                }
                match task {
                    Task::Call(callback) => callback.call(),
                    Task::Event(key) => lane.manager().events.run(me, key),
                    Task::Timer(id) => timers::run(me, id),
                    Task::Channel(id) => channels::run(me, id),
                }
            }
            Step::Again => {}
            Step::End => return,
        }
    }
}

impl Runner<'_> {
    #[inline]
    fn next(&mut self, fiber: Current) -> Step {
        if self.me.handle.get() != 0 || self.me.counted_by.get().is_some() {
            self.clean_up(fiber);
        }
        loop {
            if self.state != State::Working
                && let Some(step) = self.wait_for_turn(fiber)
            {
                return step;
            }
            let mut queue = self.lane.queue.lock();
            if self.state != State::Working {
                (queue.is_summoned, self.state) = (false, State::Working);
                queue.working += 1;
            } else if queue.is_summoned && self.should_give_way(fiber, &queue) {
                if self.rest(fiber, queue) { continue } else { return Step::End }
            }
            let Some(task) = queue.tasks.pop_front() else {
                if self.rest(fiber, queue) { continue } else { return Step::End }
            };
            queue.started += 1;
            let needs_standby = !queue.is_summoned && queue.idle.is_empty();
            queue.is_summoned |= needs_standby;
            let standby = queue.summon();
            drop(queue);
            Origin::Fiber(fiber).wake(standby);
            return Step::Run { task, needs_standby };
        }
    }

    /// To the program, each callback is a fiber that starts in its lane and ends when it returns.
    #[cold]
    fn clean_up(&self, fiber: Current) {
        fibers::finish(self.me.handle.take());
        if let Some(visited) = self.me.counted_by.take() {
            // It fails only for a runner that is now bound, and so about to end.
            let _ = self.me.move_to(fiber, self.lane);
            visited.end_work();
        }
    }

    /// A callback may have bound its runner, or have sandboxed it. Later ones must not inherit that.
    #[inline]
    fn must_be_replaced(&self, fiber: Current) -> bool {
        fiber.is_bound() && self.me.has_gate() && !self.is_visitor
    }

    #[inline]
    fn should_give_way(&self, fiber: Current, queue: &Queue) -> bool {
        let is_due = queue.started.is_multiple_of(TASKS_BETWEEN_BUDGET_CHECKS);
        if self.me.has_gate() {
            self.must_be_replaced(fiber) || (is_due && !self.is_visitor && scheduler::has_spent_budget(fiber))
        } else {
            is_due && !self.is_visitor && self.lane.tie.is_some()
        }
    }

    /// False if the runner must end instead.
    fn rest(&mut self, fiber: Current, mut queue: MutexGuard<Queue>) -> bool {
        let is_wanted = self.is_visitor || (queue.idle.len() < MOST_IDLE && !self.must_be_replaced(fiber));
        let stays = is_wanted && !queue.is_closed;
        if stays {
            // The last is summoned first.
            let at = if self.is_visitor || !self.lane.manager().uses_caller { queue.idle.len() } else { 0 };
            queue.idle.insert(at, *fiber);
            self.state = State::Idle;
        }
        stop_working(self.lane, queue, fiber);
        stays
    }

    /// `None` once the runner may take tasks.
    fn wait_for_turn(&mut self, fiber: Current) -> Option<Step> {
        while self.state == State::Idle {
            // A signal handler that parks can use up the wake-up, so after one the queue is looked at first.
            if !std::mem::take(&mut self.was_interrupted) && !fiber.needs_attention() {
                scheduler::park(fiber, None);
            }
            let queue = self.lane.queue.lock();
            if queue.is_closed {
                return Some(Step::End);
            } else if !queue.idle.iter().any(|&idle| fiber.is(idle)) {
                self.state = State::Summoned;
            } else if fiber.needs_attention() {
                self.was_interrupted = true;
                return Some(Step::Again);
            }
        }
        match &self.lane.tie {
            Some(lock) => lock.acquire(fiber),
            None if !self.me.has_gate() => self.wait_until_needed(fiber),
            None => {}
        }
        None
    }

    fn wait_until_needed(&self, fiber: Current) {
        let mut seen = None;
        loop {
            let queue = self.lane.queue.lock();
            let has_room = queue.working < self.lane.manager().workers();
            if has_room || queue.tasks.is_empty() || seen.replace(queue.started) == Some(queue.started) {
                return;
            }
            drop(queue);
            scheduler::park(fiber, Some(Deadline::after(PATIENCE)));
        }
    }
}
