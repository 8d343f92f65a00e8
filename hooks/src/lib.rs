//! `libeastio.so`: the edge between C and the runtime. Only this crate calls libc.

mod api;
mod clocks;
mod detour;
mod filters;
mod hooking;
mod host;
mod locks;
mod probes;
mod settings;
mod startup;
mod threads;

#[cfg(not(test))]
#[global_allocator]
static HEAP: runtime::sys::heap::Heap = runtime::sys::heap::Heap;
