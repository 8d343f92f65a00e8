//! Acting on a fiber's attention word, and entering the program's handlers.

use libc::{SA_ONSTACK, SA_RESTART, SIGSEGV};

use super::actions::{self, Action};
use super::{alt_stack, mask, process};
use crate::arch::PAGE;
use crate::arch::signal_frame::{self, ENTRY_DEPTH, Origin, SignalInfo};
use crate::fiber::{Attention, Current, Fiber};
use crate::glibc;
use crate::outcome::Restart;
use crate::scheduler::{self, placement};
use crate::sys::signals::{self, ALL, BAD_ACCESS, bit};
use crate::sys::{self, user};

/// A signal whose handler must run now.
pub struct Due {
    pub(super) info: SignalInfo,
    pub(super) action: Action,
}

/// Does all that the attention word asks for, short of running a handler, and says whether one is
/// due. It neither suspends nor opens the carrier's mask, so the trampoline may call it.
pub(super) fn settle(fiber: Current) -> bool {
    let demands = fiber.withdraw(!Attention::LEAVE);
    while let Some(info) = fiber.carrier().recorded.take(!0) {
        fiber.pending.lock().accept(info);
    }
    fiber.demand(demands & Attention::YIELD);
    placement::answer(fiber, demands);
    while fiber.pending.set() & !fiber.signal_mask() != 0 {
        let mut queue = fiber.pending.lock();
        let Some(signal) = queue.first(!fiber.signal_mask()) else { break };
        let action = actions::get(signal);
        if action.has_handler() {
            fiber.demand(Attention::SIGNAL | demands & Attention::PROCESS_SIGNAL);
            return true;
        }
        let info = queue.take(bit(signal));
        drop(queue);
        if let Some(info) = info.filter(|_| !action.ignores(signal)) {
            act_by_default(fiber, &info);
        }
    }
    demands.contains(Attention::PROCESS_SIGNAL) && settle_process_signals(fiber)
}

fn settle_process_signals(fiber: Current) -> bool {
    while let Some(signal) = process::next_for(fiber) {
        let action = actions::get(signal);
        if action.has_handler() {
            fiber.demand(Attention::PROCESS_SIGNAL);
            return true;
        }
        if let Some(info) = process::take(signal).filter(|_| !action.ignores(signal)) {
            act_by_default(fiber, &info);
        }
    }
    if process::has_misdirected() {
        process::route();
    }
    false
}

/// Serves the attention word of the running fiber. If no handler is due, its wait may go on.
#[cold]
pub fn is_handler_due(fiber: Current) -> bool {
    loop {
        // Like a handler, that needs the runtime's frames gone.
        if fiber.attention().contains(Attention::LEAVE) {
            return true;
        }
        if fiber.attention().contains(Attention::RECALL) {
            placement::come_home(fiber);
        }
        if fiber.attention().contains(Attention::YIELD) {
            fiber.withdraw(Attention::YIELD);
            scheduler::vacate_carrier(fiber);
        }
        if settle(fiber) {
            return true;
        }
        if mask::sync_real(fiber).is_ok() && !fiber.needs_attention() {
            return false;
        }
    }
}

/// Serves the attention word on the way out of the gate.
#[cold]
pub fn next_due(fiber: Current) -> Option<Due> {
    while is_handler_due(fiber) && !fiber.attention().contains(Attention::LEAVE) {
        if let Some(due) = take_due(fiber) {
            return Some(due);
        }
    }
    mask::restore_saved(fiber);
    None
}

/// `None` if another thread took the signal, or changed its action, after `settle` looked.
pub(super) fn take_due(fiber: Current) -> Option<Due> {
    let open = !fiber.signal_mask();
    if fiber.pending.set() & open == 0 {
        let info = process::take(process::next_for(fiber)?)?;
        fiber.pending.lock().accept(info);
        fiber.demand(Attention::SIGNAL);
    }
    let mut queue = fiber.pending.lock();
    let signal = queue.first(open)?;
    let action = Some(actions::take(signal)).filter(Action::has_handler)?;
    Some(Due { info: queue.take(bit(signal))?, action })
}

/// Whether the memory below `top` can be written, tried as the kernel would.
fn is_writable(fiber: Current, top: usize, length: usize) -> bool {
    let carrier = fiber.carrier();
    if carrier.real_mask() == Some(ALL) {
        carrier.set_mask(ALL & !BAD_ACCESS);
    }
    let mut depths = (1..length).step_by(PAGE).chain([length]);
    depths.all(|depth| user::write(top.wrapping_sub(depth), &0u8).is_ok())
}

impl Due {
    /// Whether an interrupted call is made again after the handler.
    pub fn restarts(&self, restart: Restart) -> bool {
        restart == Restart::Always || (restart == Restart::IfAsked && self.action.has(SA_RESTART))
    }

    /// What the kernel makes of a signal whose frame does not fit.
    #[cold]
    fn overflow(fiber: Current, signal: i32) -> Self {
        let info = SignalInfo::new(SIGSEGV, libc::SI_KERNEL, 0, 0);
        let is_open = signal != SIGSEGV && fiber.signal_mask() & bit(SIGSEGV) == 0;
        let Some(action) = is_open.then(|| actions::take(SIGSEGV)).filter(Action::has_handler) else {
            act_by_default(fiber, &info);
            signal_frame::trap();
        };
        Self { info, action }
    }

    /// Enters the handler.
    ///
    /// # Safety
    /// `from` is where the fiber's program was, and no frame of the caller's needs dropping.
    pub unsafe fn deliver(self, fiber: Current, from: Origin) -> ! {
        let Self { info, action } = self;
        let stack = fiber.alt_stack();
        let is_on_stack = alt_stack::holds(&stack, from.stack_pointer());
        let switches = action.has(SA_ONSTACK) && stack.size != 0 && !is_on_stack;
        let top = if switches { stack.base + stack.size } else { from.free_top(!fiber.is_on_spare_stack()) };
        let fits = if switches || is_on_stack {
            top.saturating_sub(from.frame_size()) > stack.base
        } else {
            fiber.has_room_below(top) || is_writable(fiber, top, from.frame_size() + ENTRY_DEPTH)
        };
        if !fits {
            // SAFETY: by the caller's promise.
            unsafe { Self::overflow(fiber, info.signal).deliver(fiber, from) };
        }
        if from.has_room_for_tiles() && !fiber.is_roaming() {
            placement::pin(fiber, crate::arch::controls::ASKS_FOR_TILES);
        }

        let current = fiber.signal_mask();
        let (old_mask, old_stack) = (fiber.take_saved_mask().unwrap_or(current), alt_stack::save(fiber));
        if info.signal != 0 {
            mask::set_for_handler(fiber, current | action.blocks(info.signal));
        }
        // The gate opens the carrier's mask on the way out, once we are off the carrier's signal stack.
        fiber.demand(Attention::RECORDED);
        // SAFETY: `top` is below everything live on its stack, and our callers own nothing.
        unsafe {
            from.enter_handler(top, fiber.header(), action.handler, info, move |context| {
                (context.mask, context.alt_stack) = (old_mask, old_stack);
            })
        }
    }
}

/// Queues the signal for the calling kernel thread with the kernel's default action.
pub(super) fn raise_by_default(fiber: Option<&Fiber>, info: &SignalInfo) {
    const STOPS: signals::SignalSet = bit(libc::SIGTSTP) | bit(libc::SIGTTIN) | bit(libc::SIGTTOU);
    let tid = sys::gettid();
    if let Some(fiber) = fiber.filter(|_| STOPS & bit(info.signal) == 0) {
        // A debugger finds a thread's variables in a core file through this word.
        let _ = user::write(glibc::id_word(fiber.thread_pointer()), &tid);
    }
    actions::step_aside(info.signal);
    if signals::send(tid, info).is_err() {
        // The queue is full, but a signal from `kill` is never refused.
        let _ = signals::send(tid, &SignalInfo::new(info.signal, libc::SI_USER, 0, 0));
    }
}

/// Ends or stops the process. Leaves every signal blocked.
fn act_by_default(fiber: Current, info: &SignalInfo) {
    let (carrier, id_word) = (fiber.carrier(), glibc::id_word(fiber.thread_pointer()));
    let shown_id = user::read::<i32>(id_word);
    raise_by_default(Some(*fiber), info);
    carrier.set_mask(ALL & !bit(info.signal));
    carrier.set_mask(ALL);
    // Still alive: the process was stopped, or is an `init`, which the kernel spares.
    let _ = shown_id.and_then(|id| user::write(id_word, &id));
}
