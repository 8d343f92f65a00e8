use std::io::pipe;
use std::os::fd::AsRawFd;
use std::sync::{Mutex, MutexGuard, PoisonError};

use proptest::prelude::*;

use super::*;
use crate::arch::PAGE;
use crate::testing::seeded;

const SHAPE: Shape = Shape { size: 4 * PAGE, guard: PAGE };
/// Some differ only in size, and some only in the guard.
const SHAPES: [Shape; 4] = [
    SHAPE,
    Shape { guard: 0, ..SHAPE },
    Shape { guard: 2 * PAGE, ..SHAPE },
    Shape { size: 7 * PAGE, ..SHAPE },
];
const MARK: usize = 0x5a5a_1234;

/// The process has one pool, so tests take turns. Each finds it empty, even after another has failed.
fn empty_pool() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    *POOL.lock() = Pool::EMPTY;
    DESCRIPTOR_SPAN.store(0, Relaxed);
    turn
}

fn take_many(count: usize) -> Vec<usize> {
    (0..count).map(|_| take(SHAPE).unwrap()).collect()
}

fn free(stack: usize, size: usize, will_trim: bool) -> bool {
    // SAFETY: nothing runs on the tests' stacks.
    unsafe { give_back(stack, size, will_trim) }
}

fn keep_warm(stacks: &[usize]) {
    assert!(stacks.iter().all(|&stack| free(stack, SHAPE.size, true)));
}

/// Reads through the kernel, which gives an error where the processor would fault.
fn peek(address: usize) -> Option<usize> {
    let (reader, writer) = pipe().unwrap();
    let mut word = [0; size_of::<usize>()];
    // SAFETY: the kernel only reads, and checks the address.
    if unsafe { libc::write(writer.as_raw_fd(), address as *const _, word.len()) } < 0 {
        assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::EFAULT));
        return None;
    }
    assert_eq!(rustix::io::read(reader, &mut word), Ok(word.len()));
    Some(usize::from_ne_bytes(word))
}

fn poke(address: usize, word: usize) {
    assert!(peek(address).is_some(), "{address:#x} cannot be reached");
    // SAFETY: every caller holds the stack that the address is in.
    unsafe { (address as *mut usize).write(word) }
}

#[track_caller]
fn assert_only_the_guard_faults(stack: usize, shape: Shape) {
    for offset in (0..shape.size).step_by(PAGE) {
        assert_eq!(peek(stack + offset).is_none(), offset < shape.guard, "at {offset:#x}");
    }
}

#[track_caller]
fn assert_nothing_is_mapped() {
    let pool = POOL.lock();
    assert_eq!((pool.slabs.len(), pool.classes.len(), pool.mapped, pool.warm), (0, 0, 0, 0));
}

#[derive(Clone, Debug)]
enum Step {
    Take { shape: usize, count: usize },
    Free { which: prop::sample::Index, count: usize, will_trim: bool },
    Trim(usize),
    SetLocked(bool),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        6 => (0..SHAPES.len(), 1..30usize).prop_map(|(shape, count)| Step::Take { shape, count }),
        6 => (any::<prop::sample::Index>(), 1..20usize, any::<bool>())
            .prop_map(|(which, count, will_trim)| Step::Free { which, count, will_trim }),
        2 => (0..10usize).prop_map(Step::Trim),
        1 => prop::bool::weighted(0.3).prop_map(Step::SetLocked),
    ]
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn live_stacks_are_apart_guarded_and_left_alone(steps in prop::collection::vec(step(), 0..40)) {
        let _turn = empty_pool();
        let mut live: Vec<(usize, Shape)> = Vec::new();
        for step in steps {
            match step {
                Step::Take { shape, count } => for shape in vec![SHAPES[shape]; count] {
                    let stack = take(shape).unwrap();
                    prop_assert!(live.iter().all(|&(other, its)| other + its.size <= stack || stack + shape.size <= other));
                    assert_only_the_guard_faults(stack, shape);
                    poke(stack + shape.guard, stack);
                    live.push((stack, shape));
                },
                Step::Free { which, count, will_trim } => for _ in 0..count.min(live.len()) {
                    let (stack, shape) = live.swap_remove(which.index(live.len()));
                    prop_assert!(free(stack, shape.size, will_trim));
                },
                Step::Trim(keep) => _ = trim(keep),
                Step::SetLocked(is_locked) => _ = set_locked(is_locked),
            }
            for &(stack, shape) in &live {
                prop_assert_eq!(peek(stack + shape.guard), Some(stack));
                prop_assert_eq!([base_of(stack), base_of(stack + shape.size - 1)], [Some(stack); 2]);
            }
        }
        for (stack, shape) in live {
            assert_only_the_guard_faults(stack, shape);
            prop_assert!(free(stack, shape.size, true));
        }
        trim(0);
        assert_nothing_is_mapped();
    }
}

#[test]
fn a_warm_stack_is_reused_by_its_shape_with_only_the_descriptor_cleared() {
    let _turn = empty_pool();
    note_descriptor_span(64);
    let stack = take(SHAPE).unwrap();
    let words = [72, 64, 8].map(|depth| stack + SHAPE.size - depth);
    for word in words {
        poke(word, MARK);
    }
    keep_warm(&[stack]);
    assert!(SHAPES[1..].iter().all(|&other| take(other).unwrap() != stack));
    assert_eq!(take(SHAPE), Ok(stack));
    assert_eq!(words.map(peek), [Some(MARK), Some(0), Some(0)]);
}

#[test]
fn only_a_whole_stack_of_the_pools_is_taken_back() {
    let _turn = empty_pool();
    let stack = take(SHAPE).unwrap();
    for (start, size) in [(stack + PAGE, SHAPE.size), (stack, PAGE), (stack + SHAPE.size, SHAPE.size)] {
        assert!(!free(start, size, true));
    }
    assert_eq!([base_of(stack - 1), base_of(stack + SHAPE.size)], [None; 2]);
    assert!(free(stack, SHAPE.size, false));
    assert_nothing_is_mapped();
}

#[test]
fn trimming_gives_back_the_pages_of_all_but_those_kept() {
    let _turn = empty_pool();
    let stacks = take_many(MOST_WARM + 100);
    for stack in &stacks {
        poke(stack + SHAPE.guard, MARK);
    }
    let with_pages = || stacks.iter().filter(|&stack| peek(stack + SHAPE.guard) == Some(MARK)).count();
    keep_warm(&stacks);
    assert_eq!(with_pages(), MOST_WARM);
    assert_eq!((trim(500), with_pages()), (true, 500));
    assert_eq!((trim(500), with_pages()), (false, 500));
    assert_eq!((trim(0), with_pages()), (true, 0));
    assert_nothing_is_mapped();
}

#[test]
fn stacks_that_were_needed_since_the_last_look_stay_warm() {
    let _turn = empty_pool();
    let look = || (trim_unused(), POOL.lock().warm);
    keep_warm(&take_many(WARM_WHEN_IDLE + 50));
    assert_eq!(look(), (false, WARM_WHEN_IDLE + 50));
    keep_warm(&take_many(WARM_WHEN_IDLE + 10));
    assert_eq!(look(), (true, WARM_WHEN_IDLE + 10));
    assert_eq!(look(), (true, WARM_WHEN_IDLE));
    assert_eq!(look(), (false, WARM_WHEN_IDLE));
}

#[test]
fn a_guard_that_glibc_changed_is_made_again() {
    let _turn = empty_pool();
    // With this many, it shares its slab with live stacks, and so stays mapped.
    let stack = take_many(100)[90];
    assert!(note_altered(stack));
    // SAFETY: nothing uses the stack.
    unsafe {
        memory::protect(stack, PAGE, libc::PROT_READ | libc::PROT_WRITE).unwrap();
        memory::protect(stack + PAGE, PAGE, libc::PROT_NONE).unwrap();
    }
    keep_warm(&[stack]);
    assert!(take_many(u64::BITS as usize).contains(&stack));
    assert_only_the_guard_faults(stack, SHAPE);
}

#[test]
fn guards_still_fault_when_there_is_no_room_for_their_mappings() {
    let _turn = empty_pool();
    POOL.lock().room_for_guards = Some(FEW_STACKS);
    let stacks = take_many(FEW_STACKS + 200);
    for merges in [false, true] {
        if merges {
            // What it returns depends on whether the kernel has guard regions.
            make_room();
        }
        for &stack in &stacks {
            assert_only_the_guard_faults(stack, SHAPE);
        }
    }
}

#[test]
fn with_memory_locked_only_live_stacks_are_mapped() {
    let _turn = empty_pool();
    let stacks = take_many(100);
    keep_warm(&stacks[..30]);
    set_locked(true);
    assert_eq!(POOL.lock().mapped, 70);
    keep_warm(&stacks[30..40]);
    take_many(1);
    assert_eq!(POOL.lock().mapped, 61);
}
