//! An echo server on smol's executor threads: smol ADDRESS
//!
//! async-io makes each socket non-blocking with an inline system call, after glibc has made it.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::{env, io};

use smol::Async;
use smol::io::{AsyncReadExt, AsyncWriteExt};

async fn echo(mut stream: Async<TcpStream>) -> io::Result<()> {
    let mut buffer = [0; 4096];
    loop {
        match stream.read(&mut buffer).await? {
            0 => return Ok(()),
            length => stream.write_all(&buffer[..length]).await?,
        }
    }
}

fn main() -> io::Result<()> {
    let address: SocketAddr = env::args().nth(1).and_then(|text| text.parse().ok()).expect("an address");
    // Inside a task, so that the executor's threads exist before the first socket does.
    smol::block_on(smol::spawn(async move {
        let listener = Async::<TcpListener>::bind(address)?;
        loop {
            smol::spawn(echo(listener.accept().await?.0)).detach();
        }
    }))
}
