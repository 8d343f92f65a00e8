//! `futex`. Private futexes live in the runtime's table, and shared ones in the kernel.

use libc::{
    FUTEX_CLOCK_REALTIME, FUTEX_CMP_REQUEUE, FUTEX_CMP_REQUEUE_PI, FUTEX_LOCK_PI, FUTEX_LOCK_PI2,
    FUTEX_PRIVATE_FLAG, FUTEX_REQUEUE, FUTEX_TID_MASK, FUTEX_TRYLOCK_PI, FUTEX_WAIT, FUTEX_WAIT_BITSET,
    FUTEX_WAIT_REQUEUE_PI, FUTEX_WAKE, FUTEX_WAKE_BITSET, FUTEX_WAKE_OP,
};

use super::Call;
use crate::fiber::{Fiber, registry};
use crate::futex::{self, ANY_BIT};
use crate::io::cork;
use crate::outcome::{CannotPark, Error, Outcome};
use crate::scheduler::{self, batching, placement};
use crate::sync::{AtomicBool, Relaxed};
use crate::sys::clock::{self, Clock, Deadline};
use crate::sys::{Errno, Sysno, user};
use crate::thread::{self, join};

/// A kernel thread that is no fiber has waited for one of glibc's locks.
static HAS_FOREIGN_WAITERS: AtomicBool = AtomicBool::new(false);

#[inline(always)]
fn holds_for_join(address: usize, expected: usize) -> Outcome<()> {
    // Asked first: a fiber clears its word before it stops being joinable.
    let is_ours = join::is_in_table(address);
    holds(address, expected).and(if is_ours { Ok(()) } else { Err(CannotPark) })
}

#[inline(always)]
fn holds(address: usize, expected: usize) -> Outcome<()> {
    if user::read::<u32>(address)? == expected as u32 { Ok(()) } else { Err(Error(Errno::AGAIN)) }
}

/// Takes the forms that glibc's locks and joins use apart from the rest, so that they need few checks.
#[inline(always)]
pub fn futex(call: &mut Call) -> Outcome {
    const WAKE: i32 = FUTEX_WAKE | FUTEX_PRIVATE_FLAG;
    const WAIT: i32 = FUTEX_WAIT | FUTEX_PRIVATE_FLAG;
    const JOIN: i32 = FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME;
    const WAIT_FOR_ANY: i32 = JOIN | FUTEX_PRIVATE_FLAG;
    let [address, operation, count, time_at, _, bits] = call.arguments;
    match operation as i32 {
        _ if !address.is_multiple_of(4) => any_operation(call),
        WAKE if count == 1 && !may_have_kernel_waiters(call) => {
            let Some(waiter) = futex::take_one(address, ANY_BIT) else { return Ok(0) };
            before_waking(call, address, waiter);
            scheduler::wake(waiter, Some(call.fiber));
            Ok(1)
        }
        operation @ (WAIT | WAIT_FOR_ANY | JOIN)
            if time_at == 0 && (operation == WAIT || bits as u32 == ANY_BIT) =>
        {
            wait(call, operation != JOIN, ANY_BIT, None)
        }
        _ => any_operation(call),
    }
}

#[inline(never)]
fn any_operation(call: &mut Call) -> Outcome {
    if call.int(1) & FUTEX_PRIVATE_FLAG == 0 {
        cork::end_burst(call.fiber);
    }
    let [address, operation, value, time_at, other, value3] = call.arguments;
    let operation = operation as i32;
    let command = operation & !(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME);
    let is_private = operation & FUTEX_PRIVATE_FLAG != 0;
    let bits = if matches!(command, FUTEX_WAIT_BITSET | FUTEX_WAKE_BITSET) { value3 as u32 } else { ANY_BIT };
    let is_valid = address.is_multiple_of(4)
        && bits != 0
        && (operation & FUTEX_CLOCK_REALTIME == 0 || command == FUTEX_WAIT_BITSET);
    match command {
        FUTEX_LOCK_PI | FUTEX_LOCK_PI2 | FUTEX_TRYLOCK_PI => lock_inheriting(call),
        FUTEX_WAIT_REQUEUE_PI | FUTEX_CMP_REQUEUE_PI => call.pinned(),
        _ if !is_valid => call.forward(),
        FUTEX_WAIT | FUTEX_WAIT_BITSET => {
            let clock =
                if operation & FUTEX_CLOCK_REALTIME == 0 { Clock::Monotonic } else { Clock::Realtime };
            let deadline = |time| {
                if command == FUTEX_WAIT {
                    Deadline::for_timeout(time)
                } else {
                    Deadline::for_time(clock, time)
                }
            };
            wait(call, is_private, bits, clock::read_timespec(time_at)?.map(deadline))
        }
        FUTEX_WAKE | FUTEX_WAKE_BITSET if !is_private => wake_shared(call, address, value, bits),
        _ if !is_private => call.forward(),
        FUTEX_WAKE | FUTEX_WAKE_BITSET => wake(call, address, value, bits),
        FUTEX_REQUEUE | FUTEX_CMP_REQUEUE if other.is_multiple_of(4) => {
            requeue(call, address, other, (command == FUTEX_CMP_REQUEUE).then_some(value3))
        }
        FUTEX_WAKE_OP if other.is_multiple_of(4) => wake_op(call),
        _ => call.forward(),
    }
}

#[inline(always)]
fn wait(call: &mut Call, is_private: bool, bits: u32, deadline: Option<Deadline>) -> Outcome {
    let [address, _, expected, ..] = call.arguments;
    if call.is_bound() && (is_private || join::is_in_table(address)) {
        thread::consider_roaming(call.fiber);
    }
    let key = if is_private { address } else { join::key(address) };
    let check = || if is_private { holds(address, expected) } else { holds_for_join(address, expected) };
    match futex::wait(call.fiber, key, bits, deadline, check) {
        Err(CannotPark) => call.slowly(wait_in_kernel),
        Err(Error(Errno::AGAIN)) if call.int(1) == FUTEX_WAIT | FUTEX_PRIVATE_FLAG => lose_race(),
        result => result.map(|()| 0),
    }
}

/// A lock has changed hands on another CPU. Its waiter would be back for it far sooner than from the
/// kernel, and would keep taking the cache line from its holder.
#[cold]
fn lose_race() -> Outcome {
    const PAUSES: usize = 16;
    (0..PAUSES).for_each(|_| core::hint::spin_loop());
    Err(Error(Errno::AGAIN))
}

/// For a wait that only the kernel can do. The fiber has given its worker away.
pub fn wait_in_kernel(call: &mut Call) -> Outcome {
    join::waiting_in_kernel(|| call.forward())
}

/// Only joiners wait in the table for a shared futex.
fn wake_shared(call: &Call, address: usize, count: usize, bits: u32) -> Outcome {
    let woken = futex::take(join::key(address), wake_count(count), bits);
    scheduler::wake_all(&woken, Some(call.fiber));
    match wake_count(count) - woken.len() {
        0 => Ok(woken.len()),
        left => Ok(woken.len()
            + call
                .at_once(Sysno::futex, [address, FUTEX_WAKE_BITSET as usize, left, 0, 0, bits as usize])?),
    }
}

/// Only code outside glibc can have waited in the kernel, and it does not wait for glibc's locks.
#[inline]
fn may_have_kernel_waiters(call: &Call) -> bool {
    call.is_raw() || HAS_FOREIGN_WAITERS.load(Relaxed)
}

#[inline(always)]
fn before_waking(call: &Call, address: usize, waiter: &Fiber) {
    // The waiter may go on to look for what was sent.
    cork::end_burst(call.fiber);
    // A lock is 0 when it is free. A condition or a semaphore is not when it is signalled.
    batching::note_wake(call.fiber, waiter, || user::read(address) == Ok(0u32));
}

/// The kernel wakes one waiter even when asked for none.
fn wake_count(count: usize) -> usize {
    (count as i32).max(1) as usize
}

#[inline]
fn wake(call: &Call, address: usize, count: usize, bits: u32) -> Outcome {
    let count = wake_count(count);
    let woken = futex::take(address, count, bits);
    if let Some(first) = woken.first() {
        before_waking(call, address, first);
    }
    scheduler::wake_all(&woken, Some(call.fiber));
    if woken.len() == count || !may_have_kernel_waiters(call) {
        return Ok(woken.len());
    }
    let operation = (FUTEX_WAKE_BITSET | FUTEX_PRIVATE_FLAG) as usize;
    Ok(woken.len()
        + call.at_once(Sysno::futex, [address, operation, count - woken.len(), 0, 0, bits as usize])?)
}

/// The counts are the third and fourth arguments of both calls that requeue.
fn requeue(call: &Call, from: usize, to: usize, expected: Option<usize>) -> Outcome {
    let (Ok(wakes), Ok(moves)) = (usize::try_from(call.int(2)), usize::try_from(call.int(3))) else {
        return Err(Error(Errno::INVAL));
    };
    let check = || expected.map_or(Ok(()), |expected| holds(from, expected));
    let (woken, moved) = futex::requeue(from, to, wakes, moves, check)?;
    scheduler::wake_all(&woken, Some(call.fiber));
    let operation = (FUTEX_REQUEUE | FUTEX_PRIVATE_FLAG) as usize;
    Ok(woken.len()
        + moved
        + call.at_once(Sysno::futex, [from, operation, wakes - woken.len(), moves - moved, to, 0])?)
}

fn wake_op(call: &Call) -> Outcome {
    let [first, _, first_count, second_count, second, encoded] = call.arguments;
    let encoded = encoded as u32;
    let twelve_bits = |shift: u32| (encoded << (20 - shift)) as i32 >> 20;
    let operand = if encoded >> 31 == 0 { twelve_bits(12) as u32 } else { 1 << (twelve_bits(12) & 31) };
    let change: fn(u32, u32) -> u32 = match (encoded >> 28 & 7) as i32 {
        libc::FUTEX_OP_SET => |_, operand| operand,
        libc::FUTEX_OP_ADD => u32::wrapping_add,
        libc::FUTEX_OP_OR => |old, operand| old | operand,
        libc::FUTEX_OP_ANDN => |old, operand| old & !operand,
        libc::FUTEX_OP_XOR => |old, operand| old ^ operand,
        _ => return Err(Error(Errno::NOSYS)),
    };
    let order = (user::update(second, |old| change(old, operand))? as i32).cmp(&twelve_bits(0));
    let wakes_second = match (encoded >> 24 & 15) as i32 {
        libc::FUTEX_OP_CMP_EQ => order.is_eq(),
        libc::FUTEX_OP_CMP_NE => order.is_ne(),
        libc::FUTEX_OP_CMP_LT => order.is_lt(),
        libc::FUTEX_OP_CMP_LE => order.is_le(),
        libc::FUTEX_OP_CMP_GT => order.is_gt(),
        libc::FUTEX_OP_CMP_GE => order.is_ge(),
        _ => return Err(Error(Errno::NOSYS)),
    };
    Ok(wake(call, first, first_count, ANY_BIT)?
        + if wakes_second { wake(call, second, second_count, ANY_BIT)? } else { 0 })
}

/// The kernel reads the owner's id from the word, so it must be a real one.
fn lock_inheriting(call: &Call) -> Outcome {
    let address = call.arguments[0];
    let owner = user::read::<u32>(address)? & FUTEX_TID_MASK;
    if registry::is_virtual(owner as i32) {
        let tid = placement::pin_thread(call.fiber, owner as i32, Sysno::futex, false)? as u32;
        user::update(address, |word| {
            if word & FUTEX_TID_MASK == owner { word & !FUTEX_TID_MASK | tid } else { word }
        })?;
    }
    call.pinned()
}

/// The newer call for a wake. The kernel is first asked to wake nobody, since it may lack the call.
pub fn futex_wake(call: &mut Call) -> Outcome {
    let [address, bits, count, ..] = call.arguments;
    if call.int(2) <= 0 || call.int(3) & FUTEX_PRIVATE_FLAG == 0 {
        return call.forward();
    }
    call.forward_with(2, 0)?;
    wake(call, address, count, bits as u32)
}

/// The newer call for a requeue. The kernel is first asked to move nobody, as above.
pub fn futex_requeue(call: &mut Call) -> Outcome {
    let [pair, flags, ..] = call.arguments;
    call.forward_as(call.number, [pair, flags, 0, 0, 0, 0])?;
    let [[expected, from, flags], [_, to, _]] = user::read::<[[usize; 3]; 2]>(pair)?;
    if flags as i32 & FUTEX_PRIVATE_FLAG == 0 {
        call.forward()
    } else {
        requeue(call, from, to, Some(expected))
    }
}

/// Lets a kernel thread that is no fiber share locks with fibers. It then makes the call itself.
pub fn serve_foreign(number: usize, [address, operation, ..]: [usize; 6]) {
    if number != libc::SYS_futex as usize {
        return;
    }
    let is_wait = matches!(
        operation as i32 & !(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME),
        FUTEX_WAIT | FUTEX_WAIT_BITSET
    );
    match (is_wait, operation as i32 & FUTEX_PRIVATE_FLAG != 0) {
        (true, true) => HAS_FOREIGN_WAITERS.store(true, crate::sync::SeqCst),
        (true, false) => join::note_foreign_waiter(),
        // A waiter must bear a spurious wake, so waking all is safe.
        (false, true) => scheduler::wake_all(&futex::take(address, usize::MAX, ANY_BIT), None),
        (false, false) => {}
    }
}
