//! A fiber's alternate signal stack. The kernel knows only the carrier's.

use libc::{SS_DISABLE, SS_ONSTACK};

use crate::arch::signal_frame::AltStack;
use crate::fiber::Current;
use crate::sys::{Errno, Result};

const SS_AUTODISARM: i32 = 1 << 31;

/// As it is stored: no stack has size 0, and only `SS_AUTODISARM` is kept of the flags.
pub(super) fn normalised(stack: AltStack) -> AltStack {
    let flags = stack.flags & SS_AUTODISARM;
    if stack.flags & SS_DISABLE != 0 {
        AltStack { flags, ..AltStack::default() }
    } else {
        AltStack { flags, ..stack }
    }
}

pub(super) fn holds(stack: &AltStack, sp: usize) -> bool {
    stack.flags & SS_AUTODISARM == 0 && sp > stack.base && sp - stack.base <= stack.size
}

/// What `sigaltstack` reports to a fiber whose stack pointer is `sp`.
pub fn get(fiber: Current, sp: usize) -> AltStack {
    let stack = fiber.alt_stack();
    let state = match stack.size {
        0 => SS_DISABLE,
        _ if holds(&stack, sp) => SS_ONSTACK,
        _ => 0,
    };
    AltStack { flags: stack.flags | state, ..stack }
}

pub fn set(fiber: Current, sp: usize, stack: AltStack) -> Result<()> {
    if holds(&fiber.alt_stack(), sp) {
        return Err(Errno::PERM);
    }
    match stack.flags & !SS_AUTODISARM {
        0 | SS_ONSTACK if stack.size < libc::MINSIGSTKSZ => return Err(Errno::NOMEM),
        0 | SS_ONSTACK | SS_DISABLE => fiber.set_alt_stack(normalised(stack)),
        _ => return Err(Errno::INVAL),
    }
    Ok(())
}

/// What a signal frame records. Disarms a stack that asks for it.
pub(super) fn save(fiber: Current) -> AltStack {
    let stack = fiber.alt_stack();
    if stack.flags & SS_AUTODISARM != 0 {
        fiber.set_alt_stack(AltStack::default());
    }
    AltStack { flags: stack.flags | if stack.size == 0 { SS_DISABLE } else { 0 }, ..stack }
}
