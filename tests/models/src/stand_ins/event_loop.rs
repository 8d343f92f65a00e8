//! The one worker's edge-triggered poller.

use super::kernel::Kernel;
use super::scheduler::Worker;
use super::sys::{Errno, Result};

pub const CANNOT_PARK: Errno = Errno::ENOTSUPP;

pub struct IoManager;

impl IoManager {
    pub fn tickle_all() {}
}

pub struct EventLoop;

impl EventLoop {
    pub fn of(_: &Worker) -> Self {
        Self
    }

    pub fn is_edge_triggered(&self) -> bool {
        true
    }

    pub fn watch(&self, fd: i32, token: u64, _: u32, _: bool) -> Result<()> {
        Kernel::get().watch(fd, token)
    }

    pub fn unwatch(&self, fd: i32) {
        Kernel::get().unwatch(fd);
    }
}
