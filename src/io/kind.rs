//! What a descriptor is, as far as waiting for it goes.

use alloc::format;

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_PACKET, AF_UNIX, IPPROTO_MPTCP, IPPROTO_TCP};
use libc::{SOCK_DGRAM, SOCK_RAW, SOCK_SEQPACKET, SOCK_STREAM};
use rustix::fs::FileType;

use crate::sys::{self, Result, Sysno, own_fd, syscall};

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
    /// Only the kernel knows when a call on it ends, and a poll may use its event up: devices, and an
    /// epoll set that holds one.
    Opaque,
    /// A socket whose blocking calls cannot be made of calls that do not block.
    UnusualSocket,
    /// Unusual only until it is connected, which its first write does.
    FastOpen,
    /// Shows something of the program's threads, as its `tracking::ProcFile` says.
    ProcFile,
}

impl Kind {
    pub fn is_socket(self) -> bool {
        matches!(self, Self::Tcp | Self::Stream | Self::Datagram)
    }

    /// Whether a call that would block must be left to the kernel.
    pub fn is_opaque(self) -> bool {
        matches!(self, Self::Opaque | Self::UnusualSocket | Self::FastOpen)
    }

    /// Whether it is known to stay ready when it is polled. Perf rings and files under `/proc` do not.
    #[inline]
    pub fn can_be_watched(self) -> bool {
        !matches!(self, Self::Unknown | Self::File | Self::Opaque | Self::ProcFile)
    }

    pub fn of_socket(domain: i32, kind: i32, protocol: i32) -> Self {
        match (domain, kind & 0xf, protocol) {
            (AF_INET | AF_INET6, SOCK_STREAM, 0 | IPPROTO_TCP) => Self::Tcp,
            (AF_INET | AF_INET6, SOCK_STREAM, IPPROTO_MPTCP) | (AF_UNIX, SOCK_STREAM, _) => Self::Stream,
            (AF_INET | AF_INET6 | AF_UNIX | AF_NETLINK | AF_PACKET, SOCK_DGRAM | SOCK_RAW, _) => {
                Self::Datagram
            }
            (AF_UNIX, SOCK_SEQPACKET, _) => Self::Datagram,
            _ => Self::UnusualSocket,
        }
    }

    /// Asks the kernel about a descriptor that we did not see being made.
    #[cold]
    pub(super) fn of(fd: i32) -> Result<Self> {
        Self::of_file(fd).map(|kind| if kind == Self::Epoll { Self::of_epoll_set(fd) } else { kind })
    }

    /// What an epoll set becomes when it holds a file of this kind. What a nested set holds can change.
    pub fn for_epoll_set(self) -> Self {
        match self {
            Self::Signals => Self::Signals,
            _ if self == Self::Epoll || !self.can_be_watched() => Self::Opaque,
            _ => Self::Epoll,
        }
    }

    fn of_epoll_set(fd: i32) -> Self {
        let Some(text) = own_fd::read_text(&format!("/proc/thread-self/fdinfo/{fd}")) else {
            return Self::Opaque;
        };
        let members = text
            .lines()
            .filter_map(|line| line.strip_prefix("tfd:")?.split_whitespace().next()?.parse().ok());
        members.fold(Self::Epoll, |set, member| {
            match Self::of_file(member).map_or(Self::Opaque, Self::for_epoll_set) {
                Self::Epoll => set,
                _ if set == Self::Signals => set,
                kind => kind,
            }
        })
    }

    fn of_file(fd: i32) -> Result<Self> {
        const MEMORY_DEVICES: u32 = 1;
        const KMSG: u32 = 11;
        let status = rustix::fs::fstat(sys::borrow(fd)?)?;
        let device = (rustix::fs::major(status.st_rdev), rustix::fs::minor(status.st_rdev));
        Ok(match FileType::from_raw_mode(status.st_mode) {
            FileType::Socket => Self::of_open_socket(fd).unwrap_or(Self::UnusualSocket),
            FileType::Fifo => Self::Pipe,
            FileType::CharacterDevice if rustix::termios::isatty(sys::borrow(fd)?) => Self::Terminal,
            FileType::CharacterDevice if device.0 != MEMORY_DEVICES || device.1 == KMSG => Self::Opaque,
            FileType::Unknown => Self::of_anonymous(fd),
            _ => Self::File,
        })
    }

    fn of_open_socket(fd: i32) -> Result<Self> {
        const SO_TIMESTAMPING_NEW: i32 = 65;
        const CLOSED: u8 = 7;
        const CONNECTING: u8 = 2;
        let option = |name| socket_option::<i32>(fd, name);
        let is_set = |level, name| option_at::<i32>(fd, level, name).is_ok_and(|value| value != 0);
        let kind =
            Self::of_socket(option(libc::SO_DOMAIN)?, option(libc::SO_TYPE)?, option(libc::SO_PROTOCOL)?);
        let is_stream = matches!(kind, Self::Tcp | Self::Stream);
        let is_stamped = || {
            [libc::SO_TIMESTAMPING, SO_TIMESTAMPING_NEW]
                .into_iter()
                .any(|name| is_set(libc::SOL_SOCKET, name))
        };
        let is_unconnected = || matches!(option_at(fd, IPPROTO_TCP, libc::TCP_INFO), Ok(CLOSED | CONNECTING));
        // A call that does not block ignores the low-water mark, and each of several sends gets a timestamp.
        Ok(if option(libc::SO_RCVLOWAT)? > 1 || (is_stream && is_stamped()) {
            Self::UnusualSocket
        } else if is_stream && is_set(IPPROTO_TCP, libc::TCP_FASTOPEN_CONNECT) && is_unconnected() {
            Self::FastOpen
        } else if kind == Self::Tcp && is_set(IPPROTO_TCP, libc::TCP_ULP) {
            // Kernel TLS ends a read at each record.
            Self::Stream
        } else {
            kind
        })
    }

    fn of_anonymous(fd: i32) -> Self {
        let link = rustix::fs::readlink(format!("/proc/thread-self/fd/{fd}"), alloc::vec::Vec::new());
        match link.as_ref().map(|name| name.to_bytes()) {
            Ok(b"anon_inode:[eventfd]" | b"anon_inode:[timerfd]" | b"anon_inode:inotify") => Self::Counter,
            Ok(b"anon_inode:[eventpoll]") => Self::Epoll,
            Ok(b"anon_inode:[signalfd]") => Self::Signals,
            _ => Self::Opaque,
        }
    }
}

pub(super) fn socket_option<T: sys::user::Plain + Default>(fd: i32, name: i32) -> Result<T> {
    option_at(fd, libc::SOL_SOCKET, name)
}

fn option_at<T: sys::user::Plain + Default>(fd: i32, level: i32, name: i32) -> Result<T> {
    let (mut value, mut size) = (T::default(), size_of::<T>() as u32);
    // SAFETY: the kernel writes at most `size` bytes, and any bytes are a `T`.
    unsafe { syscall!(Sysno::getsockopt, fd, level, name, &raw mut value, &raw mut size) }?;
    Ok(value)
}
