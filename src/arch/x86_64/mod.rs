//! x86-64.

/// Defines a label that the rest of the library can name and that the program cannot.
macro_rules! symbol {
    ($name:expr) => {
        concat!(".globl ", $name, "\n.hidden ", $name, "\n", $name, ":")
    };
}

/// Opens a function that has unwind data.
macro_rules! function {
    ($name:expr) => {
        concat!(".text\n.balign 16\n.type ", $name, ", @function\n", symbol!($name), "\n.cfi_startproc")
    };
}

macro_rules! end_function {
    ($name:expr) => {
        concat!(".cfi_endproc\n.size ", $name, ", . - ", $name)
    };
}

/// The address of an assembly label.
macro_rules! address_of {
    ($name:ident) => {{
        unsafe extern "C" {
            fn $name();
        }
        $name as *const () as usize
    }};
}

pub mod abi;
pub mod calls;
pub mod clone;
pub mod controls;
pub mod float;
pub mod gate;
pub mod interruptible;
// libFuzzer brings its own `memcmp`.
#[cfg(not(fuzzing))]
mod memory;
pub mod registers;
pub mod signal_frame;
pub mod site;
pub mod stack;
pub mod state;
pub mod thread;
pub mod user_access;

pub const PAGE: usize = 4096;
pub const CACHE_LINE: usize = 64;
pub const STACK_ALIGNMENT: usize = 16;
/// For the message that says why the gate stays closed.
pub const NEEDED_FEATURES: &str = "wrfsbase, xsave or cpuid";

#[repr(C, align(4096))]
pub struct PageAligned<T>(pub T);

/// The processor's time-stamp counter.
#[inline]
pub fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has `rdtsc`.
    unsafe { core::arch::x86_64::_rdtsc() }
}

/// Asks for the cache line at `address`, which need not be mapped.
#[inline]
pub fn prefetch(address: usize) {
    use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: a prefetch never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address as *const i8) }
}
