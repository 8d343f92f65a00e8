//! An echo server with a thread for each connection, which blocks in inline system calls: rustix ADDRESS

use std::net::SocketAddrV4;
use std::os::fd::{IntoRawFd, OwnedFd};
use std::{env, thread};

use rustix::io::{self, Result};
use rustix::net::{self, AddressFamily, SocketType};

fn echo(stream: &OwnedFd) -> Result<()> {
    let mut buffer = [0; 4096];
    loop {
        let length = io::read(stream, &mut buffer)?;
        if length == 0 {
            return Ok(());
        }
        let mut unsent = &buffer[..length];
        while !unsent.is_empty() {
            unsent = &unsent[io::write(stream, unsent)?..];
        }
    }
}

fn serve(stream: OwnedFd) {
    echo(&stream).expect("echoing");
    // SAFETY: the descriptor is ours. Dropping it would close it through glibc.
    unsafe { io::close(stream.into_raw_fd()) };
}

fn main() -> Result<()> {
    let address: SocketAddrV4 = env::args().nth(1).and_then(|text| text.parse().ok()).expect("an address");
    let listener = net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
    net::bind(&listener, &address)?;
    net::listen(&listener, 128)?;
    loop {
        let stream = net::accept(&listener)?;
        thread::spawn(|| serve(stream));
    }
}
