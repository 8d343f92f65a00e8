//! What a descriptor is, as far as waiting for it goes.

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_PACKET, AF_UNIX, IPPROTO_MPTCP, IPPROTO_TCP};
use libc::{SOCK_DGRAM, SOCK_RAW, SOCK_SEQPACKET, SOCK_STREAM};
use rustix::fs::FileType;

use crate::sys::{self, Result, Sysno, syscall};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    Unknown = 0,
    /// Plain TCP, on which a short read proves that nothing is left.
    Tcp,
    Stream,
    Datagram,
    Pipe,
    /// An eventfd, a timerfd or an inotify descriptor.
    Counter,
    Epoll,
    /// A signalfd, or an epoll set that holds one. What it shows depends on the kernel thread.
    Signals,
    /// Never waits for anybody.
    File,
    /// Like `Opaque`, but it may also stop a background process.
    Terminal,
    /// Only the kernel knows when a call on it ends: devices and unusual sockets.
    Opaque,
    /// Stands in for a fiber's `comm` file under `/proc`.
    ThreadName,
}

impl Kind {
    pub fn is_socket(self) -> bool {
        matches!(self, Self::Tcp | Self::Stream | Self::Datagram)
    }

    pub fn of_socket(domain: i32, kind: i32, protocol: i32) -> Self {
        match (domain, kind & 0xf, protocol) {
            (AF_INET | AF_INET6, SOCK_STREAM, 0 | IPPROTO_TCP) => Self::Tcp,
            (AF_INET | AF_INET6, SOCK_STREAM, IPPROTO_MPTCP) | (AF_UNIX, SOCK_STREAM, _) => Self::Stream,
            (AF_INET | AF_INET6 | AF_UNIX | AF_NETLINK | AF_PACKET, SOCK_DGRAM | SOCK_RAW, _) => {
                Self::Datagram
            }
            (AF_UNIX, SOCK_SEQPACKET, _) => Self::Datagram,
            _ => Self::Opaque,
        }
    }

    /// Asks the kernel about a descriptor that we did not see being made.
    #[cold]
    pub(super) fn of(fd: i32) -> Result<Self> {
        const MEMORY_DEVICES: u32 = 1;
        const KMSG: u32 = 11;
        let status = rustix::fs::fstat(sys::borrow(fd)?).map_err(sys::errno)?;
        let device = (rustix::fs::major(status.st_rdev), rustix::fs::minor(status.st_rdev));
        Ok(match FileType::from_raw_mode(status.st_mode) {
            FileType::Socket => Self::of_open_socket(fd).unwrap_or(Self::Opaque),
            FileType::Fifo => Self::Pipe,
            FileType::CharacterDevice if rustix::termios::isatty(sys::borrow(fd)?) => Self::Terminal,
            FileType::CharacterDevice if device.0 != MEMORY_DEVICES || device.1 == KMSG => Self::Opaque,
            FileType::Unknown => Self::of_anonymous(fd),
            _ => Self::File,
        })
    }

    fn of_open_socket(fd: i32) -> Result<Self> {
        let option = |name| socket_option::<i32>(fd, name);
        // A call that does not block ignores the low-water mark.
        if option(libc::SO_RCVLOWAT)? > 1 {
            return Ok(Self::Opaque);
        }
        Ok(Self::of_socket(option(libc::SO_DOMAIN)?, option(libc::SO_TYPE)?, option(libc::SO_PROTOCOL)?))
    }

    fn of_anonymous(fd: i32) -> Self {
        let link = rustix::fs::readlink(alloc::format!("/proc/thread-self/fd/{fd}"), alloc::vec::Vec::new());
        match link.as_ref().map(|name| name.to_bytes()) {
            Ok(b"anon_inode:[eventfd]" | b"anon_inode:[timerfd]" | b"anon_inode:inotify") => Self::Counter,
            Ok(b"anon_inode:[eventpoll]") => Self::Epoll,
            Ok(b"anon_inode:[signalfd]") => Self::Signals,
            _ => Self::Opaque,
        }
    }
}

pub(super) fn socket_option<T: sys::user::Plain + Default>(fd: i32, name: i32) -> Result<T> {
    let (mut value, mut size) = (T::default(), size_of::<T>() as u32);
    // SAFETY: the kernel writes at most `size` bytes, and any bytes are a `T`.
    unsafe { syscall!(Sysno::getsockopt, fd, libc::SOL_SOCKET, name, &raw mut value, &raw mut size) }?;
    Ok(value)
}
