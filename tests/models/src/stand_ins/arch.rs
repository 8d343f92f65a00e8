//! `src/arch`: kernel threads and changes of stack.

pub const PAGE: usize = 4096;
pub const CACHE_LINE: usize = 64;

pub fn prefetch(_: usize) {}

pub mod calls {
    pub fn poll(watches: usize, count: usize, timeout: usize) -> [usize; 3] {
        [watches, count, timeout]
    }
}

pub mod signal_frame {
    pub struct AltStack {
        pub base: usize,
        pub flags: i32,
        pub size: usize,
    }
}

pub mod state {
    pub struct ThreadState;

    impl ThreadState {
        pub fn read() -> Self {
            Self
        }
    }
}

/// Only the main thread calls it, to put its home's loop under itself.
pub mod stack {
    use crate::stand_ins::kernel::Thread;

    pub struct Left;

    impl Left {
        pub fn resume(self) {
            unreachable!("the main thread is a coroutine already, which `launch` keeps")
        }
    }

    pub unsafe fn call_on(_: usize, run: impl FnOnce(Left) + 'static) {
        Thread::current().main_fiber.get().expect("this is its home").step_aside(Box::new(|| run(Left)));
    }
}

pub mod thread {
    use crate::stand_ins::kernel::Thread;
    use crate::sync::{AtomicI32, Relaxed};
    use crate::sys::Result;

    pub unsafe fn spawn(
        _: usize,
        _: usize,
        tid: &'static AtomicI32,
        main: extern "C" fn(usize) -> !,
        argument: usize,
    ) -> Result<usize> {
        Ok(Thread::spawn(|id| tid.store(id, Relaxed), move || main(argument)) as usize)
    }

    pub unsafe fn unmap_and_exit(_: usize, _: usize, _: usize) -> ! {
        Thread::exit()
    }
}
