//! The runtime's heap. It is not the program's, because the gate can be entered from inside `malloc`.

use core::alloc::{GlobalAlloc, Layout};
use core::cell::{Cell, UnsafeCell};
use core::ptr::null_mut;

use dlmalloc::Dlmalloc;

use super::memory;
use crate::arch::{PAGE, PageAligned};
use crate::sync::{GlobalLock, Rank};

const RESERVE_SIZE: usize = 1 << 20;
const PREFAULTED: usize = 64 << 10;
const FROM_RESERVE: u32 = 2;

/// Lets existing threads go on waiting and waking after the program has used up its address space.
struct Reserve(UnsafeCell<PageAligned<[u8; RESERVE_SIZE]>>);

// SAFETY: handed out in disjoint pieces, under the heap's lock.
unsafe impl Sync for Reserve {}

static RESERVE: Reserve = Reserve(UnsafeCell::new(PageAligned([0; RESERVE_SIZE])));

struct Pages {
    reserve_used: Cell<usize>,
    has_mapped: Cell<bool>,
}

// SAFETY: `alloc` gives zeroed memory that nothing else uses.
unsafe impl dlmalloc::Allocator for Pages {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        let used = self.reserve_used.get();
        match memory::map(size) {
            Ok(address) => {
                // A process that makes no thread needs only a little of the first.
                if self.has_mapped.replace(true) {
                    // SAFETY: the mapping is new. One call is cheaper than a fault for each page, where the kernel has it.
                    let _ =
                        unsafe { memory::advise(address, size.min(PREFAULTED), libc::MADV_POPULATE_WRITE) };
                }
                (address as *mut u8, size, 0)
            }
            Err(_) if size <= RESERVE_SIZE - used => {
                self.reserve_used.set(used + size);
                (RESERVE.0.get().cast::<u8>().wrapping_add(used), size, FROM_RESERVE)
            }
            Err(_) => (null_mut(), 0, 0),
        }
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        null_mut()
    }

    fn free_part(&self, address: *mut u8, old_size: usize, new_size: usize) -> bool {
        self.free(address.wrapping_add(new_size), old_size - new_size)
    }

    fn free(&self, address: *mut u8, size: usize) -> bool {
        // SAFETY: dlmalloc is done with the range.
        unsafe { memory::unmap(address as usize, size) }.is_ok()
    }

    fn can_release_part(&self, flags: u32) -> bool {
        flags & FROM_RESERVE == 0
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        PAGE
    }
}

static HEAP: GlobalLock<{ Rank::Heap as usize }, Dlmalloc<Pages>> =
    GlobalLock::new(Dlmalloc::new_with_allocator(Pages {
        reserve_used: Cell::new(0),
        has_mapped: Cell::new(false),
    }));

/// The global allocator of the library. Once the gate is open, only runtime code may allocate.
pub struct Heap;

// SAFETY: dlmalloc keeps the contract, and the lock serialises it.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the same contract.
        unsafe { HEAP.lock().malloc(layout.size(), layout.align()) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the same contract.
        unsafe { HEAP.lock().free(pointer, layout.size(), layout.align()) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the same contract.
        unsafe { HEAP.lock().realloc(pointer, layout.size(), layout.align(), size) }
    }
}

/// Gives free memory back to the system.
pub fn trim() {
    // SAFETY: releases only what is free.
    unsafe { HEAP.lock().trim(256 << 10) };
}
