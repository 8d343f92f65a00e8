//! Setting a thread's affinity, policy or priority. Giving it what it already has leaves it a fiber.

use super::{Call, identity};
use crate::outcome::Outcome;
use crate::scheduler::placement;
use crate::sys::cpus::{self, Attributes, Settings};
use crate::sys::{Sysno, user};

/// Which argument names a thread, and that thread's id.
fn target(call: &Call) -> Option<(usize, i32)> {
    let index = identity::thread_argument(call)?;
    Some((index, Some(call.int(index)).filter(|&id| id != 0).unwrap_or(call.fiber.id())))
}

/// Whether the call would leave the settings of kernel thread `tid` as they are.
fn changes_nothing(call: &Call, tid: i32) -> bool {
    let Ok(Settings { cpus, attributes: now, io_priority }) = Settings::of(tid) else { return false };
    let [_, second, third, ..] = call.arguments;
    let keeps = |policy: u32, priority: u32| (policy, priority, 0) == (now.policy, now.priority, now.flags);
    match call.name() {
        Sysno::sched_setaffinity => {
            let mut wanted = [0; size_of::<cpus::Mask>()];
            let given = &mut wanted[..(second as u32 as usize).min(size_of::<cpus::Mask>())];
            user::read_slice(third, given).is_ok()
                && (wanted == cpus
                    || (wanted.iter().zip(cpus).all(|(wanted, has)| wanted & has == has)
                        && cpus::are_all_online(&cpus)))
        }
        Sysno::sched_setparam => user::read(second).is_ok_and(|priority| keeps(now.policy, priority)),
        Sysno::sched_setscheduler => user::read(third).is_ok_and(|priority| keeps(second as u32, priority)),
        Sysno::sched_setattr => user::read::<Attributes>(second).is_ok_and(|new| {
            keeps(new.policy, new.priority)
                && (new.flags, new.nice) == (0, now.nice)
                && [[0; 3], now.times].contains(&new.times)
        }),
        Sysno::setpriority => call.int(2) == now.nice,
        _ => call.int(2) as usize == io_priority,
    }
}

pub fn changes_caller(call: &Call) -> bool {
    target(call)
        .is_some_and(|(_, id)| id == call.fiber.id() && !changes_nothing(call, identity::stand_in(id)))
}

pub fn place_thread(call: &mut Call) -> Outcome {
    let Some((index, id)) = target(call) else { return call.forward() };
    let stand_in = identity::stand_in(id);
    let tid = if changes_nothing(call, stand_in) {
        stand_in
    } else {
        placement::pin_thread(call.fiber, id, call.name(), true)?
    };
    call.forward_with(index, tid as usize)
}
