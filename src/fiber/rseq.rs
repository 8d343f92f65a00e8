//! Restartable sequences tie memory to one kernel thread, so a thread that moves cannot have them.

use super::Current;
use crate::sync::{AtomicUsize, Relaxed};
use crate::sys::{Errno, Sysno, syscall};

pub const AREA_SIZE: usize = 32;
pub const UNREGISTER: usize = 1;

/// Where glibc keeps a thread's area, from the thread pointer.
static OFFSET: AtomicUsize = AtomicUsize::new(0);
static SIZE: AtomicUsize = AtomicUsize::new(0);

/// Takes glibc's `__rseq_offset` and `__rseq_size`.
pub fn configure(offset: isize, size: u32) {
    OFFSET.store(offset as usize, Relaxed);
    SIZE.store(size as usize, Relaxed);
}

/// Ends glibc's registration of the calling thread; `sched_getcpu` then asks the kernel.
/// False if the thread has a registration of the program's own.
pub fn unregister(fiber: Current) -> bool {
    #[repr(align(32))]
    struct Probe([u8; AREA_SIZE]);

    // SAFETY: an area is ended before its memory goes; ending one that is not registered only fails.
    let change = |area: usize, size: usize, flags: usize| unsafe {
        syscall!(Sysno::rseq, area, size, flags, crate::glibc::RSEQ_SIGNATURE)
    };
    if let size @ 1.. = SIZE.load(Relaxed) {
        let _ = change(
            fiber.thread_pointer().wrapping_add(OFFSET.load(Relaxed)),
            size.max(AREA_SIZE),
            UNREGISTER,
        );
    }
    let mut probe = Probe([0; AREA_SIZE]);
    let area = probe.0.as_mut_ptr() as usize;
    match change(area, AREA_SIZE, 0) {
        Ok(_) => change(area, AREA_SIZE, UNREGISTER).is_ok(),
        Err(error) => error != Errno::INVAL,
    }
}
