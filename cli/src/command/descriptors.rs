//! Says in words what a fiber waits for, with the file or the peer behind each descriptor.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::fs;
use std::net::{IpAddr, SocketAddr};

use eastio_inspect::wait::Wait;

use crate::text::{duration, printable};

const MOST_NAMED: usize = 4;

pub struct Descriptors {
    pid: i32,
    /// By the name that `/proc/PID/fd` gives them.
    sockets: OnceCell<HashMap<String, String>>,
}

impl Descriptors {
    pub fn of(pid: i32) -> Self {
        Self { pid, sockets: OnceCell::new() }
    }

    pub fn target(&self, fd: i32) -> Option<String> {
        let link = fs::read_link(format!("/proc/{}/fd/{fd}", self.pid)).ok()?.to_string_lossy().into_owned();
        let socket =
            link.starts_with("socket:").then(|| self.sockets.get_or_init(|| sockets(self.pid)).get(&link));
        Some(socket.flatten().cloned().unwrap_or(link))
    }

    pub fn describe(&self, wait: &Wait) -> String {
        match wait {
            Wait::Descriptors(fds) => {
                let name = |&fd: &i32| {
                    format!("fd {fd} {}", printable(&self.target(fd).unwrap_or("(closed)".into())))
                };
                let more = (fds.len() > MOST_NAMED).then(|| format!("{} more", fds.len() - MOST_NAMED));
                fds.iter().take(MOST_NAMED).map(name).chain(more).collect::<Vec<_>>().join(", ")
            }
            Wait::Mutex { address, owner } => format!("mutex {address:#x} held by fiber {owner}"),
            Wait::Futex(address) => format!("lock or condition {address:#x}"),
            Wait::Join(id) => format!("join of fiber {id}"),
            Wait::Timer(Some(seconds)) => format!("timer of {}", duration(*seconds)),
            Wait::Timer(None) => "timer".into(),
            Wait::Other => String::new(),
        }
    }
}

fn sockets(pid: i32) -> HashMap<String, String> {
    let mut sockets = HashMap::new();
    for table in ["tcp", "tcp6", "udp", "udp6", "unix"] {
        let text = fs::read(format!("/proc/{pid}/net/{table}")).unwrap_or_default();
        let protocol = table.trim_end_matches('6');
        sockets
            .extend(String::from_utf8_lossy(&text).lines().skip(1).filter_map(|line| socket(protocol, line)));
    }
    sockets
}

fn socket(protocol: &str, line: &str) -> Option<(String, String)> {
    let fields: Vec<_> = line.split_ascii_whitespace().collect();
    let (inode, ends) = if protocol == "unix" {
        (fields.get(6)?, if fields.len() > 7 { fields[7..].join(" ") } else { format!("[{}]", fields[6]) })
    } else {
        let (local, peer) = (address(fields.get(1)?)?, address(fields.get(2)?)?);
        (fields.get(9)?, if peer.port() == 0 { format!("on {local}") } else { format!("{peer} on {local}") })
    };
    Some((format!("socket:[{inode}]"), format!("{protocol} {ends}")))
}

/// The kernel prints an address as 32-bit words in the machine's order.
fn address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let bytes = u128::from_str_radix(host, 16).ok()?.to_be_bytes();
    let bytes: [u8; 16] = std::array::from_fn(|index| bytes[index ^ 3]);
    let host = if host.len() == 8 { IpAddr::from(*bytes.last_chunk::<4>()?) } else { IpAddr::from(bytes) };
    Some(SocketAddr::new(host.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    #[test]
    fn addresses_are_read_in_both_families() {
        let read = |text| super::address(text).unwrap().to_string();
        assert_eq!(read("0100007F:1F90"), "127.0.0.1:8080");
        assert_eq!(read("00000000000000000000000001000000:0050"), "[::1]:80");
        assert_eq!(read("0000000000000000FFFF00000100007F:0050"), "127.0.0.1:80");
    }
}
