//! Finds the sites of one function, and a route from each to its stub.

use alloc::vec::Vec;
use core::ops::Range;

use super::function::{Extent, Function};
use super::instruction::{Flow, Instruction, Vectors};
use super::stub::MOST_MOVED;
use super::{JUMP_LENGTH, Route, SHORT_JUMP_LENGTH, SYSCALL, Site, Traits, resembles_call};

/// Unwinders know the return from a signal by these bytes.
const SIGNAL_RETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];
/// No compiler aligns functions to less.
const FUNCTION_ALIGNMENT: usize = 16;

/// The addresses of glibc's functions that say something about a site.
#[derive(Clone, Copy, Default)]
pub struct Landmarks {
    /// `syscall(2)`.
    pub raw_call: usize,
    /// A function in a source file of its own. The compiler must assume that a call to it destroys
    /// every vector register, so no caller of a function that may call it keeps anything in one.
    pub fatal_error: Option<usize>,
}

/// Whose code a function is.
#[derive(Clone, Copy)]
pub enum Maker {
    /// It keeps no data among its code, and `tests/sites.rs` shows that no unseen branch leads into a window.
    /// It gets no traps, since it also runs where no handler would catch one.
    Glibc(Landmarks, Traits),
    Other,
}

#[derive(Default)]
pub struct Findings {
    /// In order of address.
    pub sites: Vec<Site>,
    /// The first address at which there is, or may be, a call that no patch will catch.
    pub uncaught: Option<usize>,
}

struct Planner<'a> {
    function: Function<'a>,
    /// No branch that the planner does not know of leads into the function.
    is_closed: bool,
    /// What earlier sites have moved or written to.
    taken: Vec<Range<usize>>,
}

/// Plans the `candidates`, which are the offsets of a `syscall`'s two bytes in order. `is_needed` is asked
/// about each site whose call is known.
pub fn plan(
    extent: Extent,
    candidates: &[usize],
    maker: Maker,
    is_needed: impl Fn(u32) -> bool,
    findings: &mut Findings,
) {
    let is_settled =
        |function: &Function, call: usize| function.is_interior(call) || is_signal_return(extent.code, call);
    let are_settled = |function: &Function| candidates.iter().all(|&call| is_settled(function, call));
    let mut function = Function::follow_from_start(extent, are_settled);
    if are_settled(&function) {
        return;
    }
    let is_glibc = matches!(maker, Maker::Glibc(..));
    let has_hidden_entries = function.has_indirect_jump || extent.has_landing_pads;
    let reached: Vec<_> = candidates.iter().map(|&call| function.length_at(call) != 0).collect();
    if is_glibc || has_hidden_entries {
        function.follow_the_rest();
    }
    let is_closed = !function.has_bad_bytes && (is_glibc || !(has_hidden_entries || function.jumps_out));
    let traits = traits(&function, maker);
    let mut planner = Planner { function, is_closed, taken: Vec::new() };
    for (&call, is_reached) in candidates.iter().zip(reached) {
        let function = &planner.function;
        if is_settled(function, call) {
            continue;
        }
        let is_plausible = || resembles_call(extent.code, call);
        let is_proven = is_reached
            || (function.length_at(call) != 0 && !function.has_bad_bytes && (is_glibc || is_plausible()));
        if is_proven && planner.known_number(call).is_some_and(|number| !is_needed(number)) {
            continue;
        }
        let is_plain = is_proven && !function.is_overlapped(call) && function.length_at(call + 1) == 0;
        match is_plain.then(|| planner.site(call, is_glibc, traits)).flatten() {
            Some(site) => findings.sites.push(site),
            None if is_proven || is_plausible() => _ = findings.uncaught.get_or_insert(extent.address + call),
            None => {}
        }
    }
}

fn is_signal_return(code: &[u8], call: usize) -> bool {
    code[..call + SYSCALL.len()].ends_with(&SIGNAL_RETURN)
}

fn traits(function: &Function, maker: Maker) -> Traits {
    let Maker::Glibc(Landmarks { raw_call, fatal_error }, mut traits) = maker else {
        return Traits::RAW | Traits::INLINE;
    };
    traits.set(Traits::RAW | Traits::MAYBE_WIDE, function.extent.address == raw_call);
    traits.set(Traits::WIDE_VECTORS, function.vectors == Vectors::Wide);
    let calls_fatal_error = fatal_error.is_some_and(|address| function.callees.contains(&address));
    traits.set(Traits::DEAD_VECTORS, calls_fatal_error && function.vectors == Vectors::None);
    traits
}

impl Planner<'_> {
    /// The call's number, if every path to it has just set that to the same constant.
    fn known_number(&self, call: usize) -> Option<u32> {
        let is_only_path = self.is_closed && !self.function.has_target_in(call..call + 1);
        self.function.instruction(self.function.previous(call).filter(|_| is_only_path)?)?.number()
    }

    /// Prefers the routes that are right wherever a branch may lead, and then those that need no trap.
    fn site(&mut self, call: usize, is_glibc: bool, traits: Traits) -> Option<Site> {
        let alone = call..call + SYSCALL.len();
        let window = || self.window(call).map(|moved| (moved, Route::Window));
        let hop = || self.hop(call).map(|route| (alone.clone(), route));
        let (moved, route) = if is_glibc {
            window().or_else(hop)?
        } else {
            let ahead = self.ahead(call).map(|start| (start..alone.end, Route::Ahead));
            let is_only_path =
                |(moved, _): &(Range<usize>, _)| !self.function.has_target_in(moved.start + 1..moved.end);
            let quick = ahead.clone().filter(is_only_path).or_else(hop).or_else(window);
            quick.or(ahead).unwrap_or((alone.clone(), Route::Trap))
        };
        let Extent { code, address, .. } = self.function.extent;
        let displacement = moved.clone().find_map(|at| {
            let offset = self.function.instruction(at)?.displacement_offset(&code[at..])?;
            Some((at - moved.start + offset) as u8)
        });
        let setter = self
            .leading_to(call)
            .filter_map(|at| self.function.instruction(at))
            .find(Instruction::sets_number);
        let number = setter.and_then(|setter| setter.number());
        self.taken.push(moved.clone());
        if let Route::Hop { to, .. } = route {
            self.taken.push(to - address..to - address + JUMP_LENGTH);
        }
        let moved = address + moved.start..address + moved.end;
        Some(Site { address: address + call, moved, displacement, route, number, traits })
    }

    fn is_free(&self, range: Range<usize>) -> bool {
        self.taken.iter().all(|taken| taken.end <= range.start || range.end <= taken.start)
    }

    /// The end of the instruction at `at`, if it can run in a stub. glibc skips a `lock` prefix by
    /// jumping into its instruction.
    fn movable(&self, at: usize) -> Option<usize> {
        let end = at + self.function.instruction(at).filter(Instruction::is_movable)?.length();
        (self.is_free(at..end) && !self.function.has_target_in(at + 1..end)).then_some(end)
    }

    /// The starts of the movable instructions that lead to `call`, nearest first.
    fn leading_to(&self, call: usize) -> impl Iterator<Item = usize> {
        let step = |&at: &usize| self.function.previous(at).filter(|&start| self.movable(start).is_some());
        core::iter::successors(Some(call), step).skip(1)
    }

    /// The nearest instruction before the call that has room for a jump. Only it can have a displacement.
    fn ahead(&self, call: usize) -> Option<usize> {
        let mut near = self.leading_to(call).take_while(|start| call + SYSCALL.len() - start <= MOST_MOVED);
        near.find(|&start| self.function.length_at(start) >= JUMP_LENGTH)
    }

    /// Picks neighbours until a jump fits: those before the call if it can, else those after. An
    /// instruction with a displacement is longer than a jump, so at most one is picked.
    fn window(&self, call: usize) -> Option<Range<usize>> {
        let is_target = |at: usize| self.function.has_target_in(at..at + 1);
        let mut moved = Some(call..call + SYSCALL.len()).filter(|_| self.is_closed)?;
        for start in self.leading_to(call) {
            if moved.len() >= JUMP_LENGTH || is_target(moved.start) {
                break;
            }
            moved.start = start;
        }
        while moved.len() < JUMP_LENGTH {
            let next = self.function.instruction(moved.end).filter(|_| !is_target(moved.end))?;
            if next.flow() == Flow::Return {
                let (end, wanted) = (moved.end + next.length(), moved.start + JUMP_LENGTH);
                moved.end = end.max(wanted);
                return Some(moved)
                    .filter(|moved| self.padding_end(end) >= wanted && self.is_free(moved.clone()));
            }
            moved.end = self.movable(moved.end)?;
        }
        Some(moved)
    }

    /// Where the padding that starts at `start` ends. The next function may begin with a `nop` of its own.
    fn padding_end(&self, start: usize) -> usize {
        let Extent { address, length, .. } = self.function.extent;
        let limit = (address + length).next_multiple_of(FUNCTION_ALIGNMENT) - address;
        let step =
            |&at: &usize| Some(at + self.function.padding_at(at)).filter(|&end| at < limit && end > at);
        core::iter::successors(Some(start), step).last().unwrap_or(start)
    }

    /// Finds room for a jump within reach of a short one: after the function, or inside a long `nop`.
    fn hop(&self, call: usize) -> Option<Route> {
        let Extent { code, address, length, .. } = self.function.extent;
        let is_usable = |to: usize| {
            i8::try_from(to.wrapping_sub(call + SHORT_JUMP_LENGTH) as isize).is_ok()
                && self.is_free(to..to + JUMP_LENGTH)
        };
        let last_start = self.padding_end(length).saturating_sub(JUMP_LENGTH);
        if let Some(to) = (length..=last_start).find(|&to| is_usable(to)) {
            return Some(Route::Hop { to: address + to, nop_end: None });
        }
        let long_nop_end = |at: usize| {
            let is_boundary = self.function.length_at(at) != 0 || self.function.previous(at).is_some();
            let end = at
                + is_boundary
                    .then(|| Instruction::decode(&code[at..]))?
                    .filter(Instruction::is_nop)?
                    .length();
            // With no path to it, it is padding only if code follows.
            let is_code =
                self.function.length_at(at) != 0 || self.function.length_at(self.padding_end(at)) != 0;
            let has_room = end - at >= SHORT_JUMP_LENGTH + JUMP_LENGTH && self.is_free(at..end);
            (is_code && has_room && !self.function.has_target_in(at + 1..end)).then_some(end)
        };
        let reach = call.saturating_sub(i8::MAX as usize)..length.min(call + i8::MAX as usize);
        reach.filter(|&at| is_usable(at + SHORT_JUMP_LENGTH)).find_map(|at| {
            Some(Route::Hop {
                to: address + at + SHORT_JUMP_LENGTH,
                nop_end: Some(address + long_nop_end(at)?),
            })
        })
    }
}

#[cfg(test)]
mod tests;
