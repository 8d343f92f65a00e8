//! The shipped files of `src/io` that a blocking call and a `close` go through, on a poller of our own.

#[path = "../../../../src/io/attempts.rs"]
mod attempts;
#[path = "../../../../src/io/blocking.rs"]
mod blocking;
#[path = "../../../../src/io/closing.rs"]
pub mod closing;
#[path = "../../../../src/io/context.rs"]
mod context;
#[path = "../../../../src/io/cork.rs"]
pub mod cork;
#[path = "../../../../src/io/descriptor.rs"]
mod descriptor;
#[path = "../../../../src/io/event.rs"]
mod event;
#[path = "../../../../src/io/event_loop.rs"]
mod event_loop;
#[path = "../../../../src/io/facts.rs"]
pub mod facts;
#[path = "../../../../src/io/kind.rs"]
mod kind;
#[path = "../../../../src/io/manager.rs"]
mod manager;
#[path = "../../../../src/io/tracking/mod.rs"]
pub mod tracking;
#[path = "../../../../src/io/waiter.rs"]
mod waiter;

pub use blocking::Transfer;
pub use descriptor::Descriptor;
pub use event::Event;
pub use kind::Kind;

pub fn after_fork(child: &crate::sync::ForkChild) {
    context::CONTEXTS.clear(child);
}

pub fn new_scheduler(workers: usize) -> &'static crate::scheduler::Scheduler {
    crate::scheduler::Scheduler::new((0..workers).map(|_| event_loop::EventLoop::new(poller::Backend, false)))
}

mod poller {
    use std::cell::OnceCell;

    use crate::stand_ins::kernel::Kernel;
    use crate::stand_ins::sockets::Sockets;
    use crate::sync::AtomicU32;
    use crate::sys::Result;
    use crate::sys::own_fd::OwnFd;

    pub type Ready = libc::epoll_event;

    pub struct Source {
        pub fd: &'static OwnFd,
        pub token: u64,
        pub can_read: bool,
    }

    pub struct Backend;

    impl Backend {
        pub fn make(self) -> Box<dyn Poller> {
            Box::<Epoll>::default()
        }
    }

    /// Sleeps on the word of its first source, the tickle. A socket's edge sets that word too.
    #[derive(Default)]
    pub struct Epoll(OnceCell<&'static AtomicU32>);

    // SAFETY: loom runs one thread at a time.
    unsafe impl Sync for Epoll {}

    pub trait Poller: Sync {
        fn word(&self) -> &OnceCell<&'static AtomicU32>;

        fn open(&self, sources: &[Source]) -> Result<()> {
            self.word().get_or_init(|| &sources[0].fd.0);
            Ok(())
        }

        fn is_edge_triggered(&self) -> bool {
            true
        }

        fn watch(&self, fd: i32, token: u64, _: u32, _: bool) -> Result<()> {
            Sockets::get().watch(fd, token, self.word().get().unwrap())
        }

        fn unwatch(&self, fd: i32) {
            Sockets::get().unwatch(fd);
        }

        fn wait(&self, blocks: bool, report: &mut dyn FnMut(&[Ready], bool)) {
            assert!(blocks, "time stands still, so no poll is ever due");
            let word = self.word().get().unwrap();
            assert!(!Kernel::get().has_sleeper(word), "two carriers have one worker");
            Kernel::get().take_event(word);
            if Sockets::get().poller.get().is_some() {
                report(&Sockets::get().take_edges(), true);
            }
        }

        fn close(&self) {}
    }

    impl Poller for Epoll {
        fn word(&self) -> &OnceCell<&'static AtomicU32> {
            &self.0
        }
    }
}
