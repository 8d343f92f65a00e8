//! A descriptor table, two TCP sockets and one edge-triggered epoll set.

use std::cell::Cell;

use libc::{POLLIN, POLLRDHUP};
use loom::sync::{Mutex, MutexGuard};

use super::kernel::Kernel;
use super::sys::{Errno, Result};
use crate::sync::AtomicU32;

pub const DESCRIPTORS: usize = 2;

#[derive(Clone, Copy, Default)]
struct Socket {
    unread: usize,
    has_ended: bool,
    /// It has been sent something with `MSG_MORE`, and not pushed.
    holds_data: bool,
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
}

impl State {
    fn socket(&self, fd: i32) -> Result<usize> {
        self.descriptors[fd as usize].ok_or(Errno::BADF)
    }
}

#[derive(Default)]
pub struct Sockets {
    state: Mutex<State>,
    /// What the poller sleeps on, once one watches a socket.
    pub poller: Cell<Option<&'static AtomicU32>>,
}

impl Sockets {
    pub fn get() -> &'static Self {
        &Kernel::get().sockets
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
        Ok((index, if count > 0 || socket.has_ended { Ok(count) } else { Err(Errno::AGAIN) }))
    }

    pub fn send(&self, fd: i32, has_more: bool) {
        let mut state = self.lock();
        let index = state.socket(fd).unwrap();
        state.sockets[index].holds_data = has_more;
    }

    pub fn push(&self, fd: i32) -> Result<()> {
        let mut state = self.lock();
        state.socket(fd).map(|index| state.sockets[index].holds_data = false)
    }

    pub fn holds_data(&self, socket: usize) -> bool {
        self.lock().sockets[socket].holds_data
    }

    /// Data from the peer, and perhaps its end of file.
    pub fn receive(&self, socket: usize, count: usize, ends: bool) {
        let mut state = self.lock();
        state.sockets[socket].unread += count;
        state.sockets[socket].has_ended |= ends;
        state.watches.iter_mut().for_each(|watch| watch.has_edge |= watch.socket == socket);
        self.wake_poller(&state);
    }

    pub fn watch(&self, fd: i32, token: u64, poller: &'static AtomicU32) -> Result<()> {
        let mut state = self.lock();
        let socket = state.socket(fd)?;
        state.watches.retain(|watch| (watch.fd, watch.socket) != (fd, socket));
        state.watches.push(Watch { fd, socket, token, has_edge: true });
        self.poller.set(Some(poller));
        self.wake_poller(&state);
        Ok(())
    }

    pub fn unwatch(&self, fd: i32) {
        let mut state = self.lock();
        let socket = state.socket(fd);
        state.watches.retain(|watch| (watch.fd, Ok(watch.socket)) != (fd, socket));
    }

    fn wake_poller(&self, state: &State) {
        if state.watches.iter().any(|watch| watch.has_edge && state.sockets[watch.socket].events() != 0) {
            Kernel::get().post_event(self.poller.get().unwrap());
        }
    }

    pub fn take_edges(&self) -> Vec<libc::epoll_event> {
        let State { watches, sockets, .. } = &mut *self.lock();
        let edges = watches.iter_mut().filter_map(|watch| {
            let events = sockets[watch.socket].events();
            (std::mem::take(&mut watch.has_edge) && events != 0)
                .then_some(libc::epoll_event { events, u64: watch.token })
        });
        edges.collect()
    }
}

impl Socket {
    fn events(self) -> u32 {
        match self {
            Self { has_ended: true, .. } => (POLLIN | POLLRDHUP) as u32,
            Self { unread: 1.., .. } => POLLIN as u32,
            _ => 0,
        }
    }
}
