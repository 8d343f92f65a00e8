//! Just enough of Linux: a futex, a descriptor table, two TCP sockets and an edge-triggered epoll set.

use std::cell::Cell;

use libc::{POLLIN, POLLRDHUP};
use loom::sync::{Condvar, Mutex, MutexGuard};

use super::leak;
use super::sys::{Errno, Result};

pub const DESCRIPTORS: usize = 2;

#[derive(Clone, Copy, Default)]
struct Socket {
    unread: usize,
    has_ended: bool,
}

struct Watch {
    fd: i32,
    socket: usize,
    token: u64,
    has_edge: bool,
}

#[derive(Default)]
struct State {
    descriptors: [Option<usize>; DESCRIPTORS],
    sockets: [Socket; 2],
    watches: Vec<Watch>,
    is_halted: bool,
}

impl State {
    fn socket(&self, fd: i32) -> Result<usize> {
        self.descriptors[fd as usize].ok_or(Errno::EBADF)
    }
}

#[derive(Default)]
pub struct Kernel {
    state: Mutex<State>,
    edge: Condvar,
    /// A model sleeps on one word at most.
    pub futex: (Mutex<()>, Condvar),
}

thread_local! {
    /// All of loom's threads run on the test's own.
    static KERNEL: Cell<Option<&'static Kernel>> = const { Cell::new(None) };
}

impl Kernel {
    pub fn boot() {
        KERNEL.set(Some(leak(Self::default())));
    }

    pub fn get() -> &'static Self {
        KERNEL.get().expect("`explore` boots it")
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn socket(&self, fd: i32) -> Result<usize> {
        self.lock().socket(fd)
    }

    /// Opens, closes or replaces a descriptor. A watch lasts until its socket's last descriptor goes.
    pub fn assign(&self, fd: i32, socket: Option<usize>) {
        let State { descriptors, watches, .. } = &mut *self.lock();
        descriptors[fd as usize] = socket;
        watches.retain(|watch| descriptors.contains(&Some(watch.socket)));
    }

    /// Does not block. Also says which socket it was.
    pub fn read(&self, fd: i32, most: usize) -> Result<(usize, Result<usize>)> {
        let mut state = self.lock();
        let index = state.socket(fd)?;
        let socket = &mut state.sockets[index];
        let count = socket.unread.min(most);
        socket.unread -= count;
        Ok((index, if count > 0 || socket.has_ended { Ok(count) } else { Err(Errno::EAGAIN) }))
    }

    /// Data from the peer, and perhaps its end of file.
    pub fn receive(&self, socket: usize, count: usize, ends: bool) {
        let mut state = self.lock();
        state.sockets[socket].unread += count;
        state.sockets[socket].has_ended |= ends;
        state.watches.iter_mut().for_each(|watch| watch.has_edge |= watch.socket == socket);
        self.edge.notify_one();
    }

    pub fn watch(&self, fd: i32, token: u64) -> Result<()> {
        let mut state = self.lock();
        let socket = state.socket(fd)?;
        state.watches.retain(|watch| (watch.fd, watch.socket) != (fd, socket));
        state.watches.push(Watch { fd, socket, token, has_edge: true });
        self.edge.notify_one();
        Ok(())
    }

    pub fn unwatch(&self, fd: i32) {
        let mut state = self.lock();
        let socket = state.socket(fd);
        state.watches.retain(|watch| (watch.fd, Ok(watch.socket)) != (fd, socket));
    }

    /// The next token and its events, or `None` after `halt`.
    pub fn epoll_wait(&self) -> Option<(u64, u32)> {
        let mut state = self.lock();
        while !state.is_halted {
            let State { watches, sockets, .. } = &mut *state;
            for watch in watches {
                let Socket { unread, has_ended } = sockets[watch.socket];
                if std::mem::take(&mut watch.has_edge) && (unread > 0 || has_ended) {
                    return Some((watch.token, (POLLIN | if has_ended { POLLRDHUP } else { 0 }) as u32));
                }
            }
            state = self.edge.wait(state).unwrap();
        }
        None
    }

    pub fn halt(&self) {
        self.lock().is_halted = true;
        self.edge.notify_one();
    }
}
