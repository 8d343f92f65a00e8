//! The benchmark's workloads, written for may.
//!
//! may's `go!` macro hides an `unsafe` spawn. It is sound here: no coroutine uses a thread-local
//! across a switch, or needs more than the default stack.

use std::io::{self, Read, Write};
use std::sync::Arc;

use harness::{BATCH, checkpoint, time_operation};
use may::go;
use may::net::{TcpListener, TcpStream};
use may::sync::{Semphore, spsc};

fn echo(mut stream: TcpStream, buffer_size: usize) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut buffer = vec![0; buffer_size];
    loop {
        match stream.read(&mut buffer)? {
            0 => return Ok(()),
            got => stream.write_all(&buffer[..got])?,
        }
    }
}

fn serve(buffer_size: usize) -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("{}", listener.local_addr()?.port());
    loop {
        let stream = listener.accept()?.0;
        go!(move || echo(stream, buffer_size));
    }
}

fn create_join(count: usize) {
    for i in 0..count {
        assert_eq!(go!(move || i).join().unwrap(), i);
    }
}

fn spawn(count: usize) {
    for _ in 0..count / BATCH {
        let tasks: Vec<_> = (0..BATCH).map(|i| go!(move || i)).collect();
        for (i, task) in tasks.into_iter().enumerate() {
            assert_eq!(task.join().unwrap(), i);
        }
    }
}

fn handoff(count: usize) {
    let (ping, pinged) = spsc::channel();
    let (pong, ponged) = spsc::channel();
    let partner = go!(move || pinged.iter().for_each(|i| pong.send(i).unwrap()));
    for i in 0..count / 2 {
        ping.send(i).unwrap();
        assert_eq!(ponged.recv().unwrap(), i);
    }
    drop(ping);
    partner.join().unwrap();
}

fn yield_in_turn(count: usize) {
    let keep_yielding = move || (0..count / 2).for_each(|_| may::coroutine::yield_now());
    let partner = go!(keep_yielding);
    keep_yielding();
    partner.join().unwrap();
}

fn park(count: usize) {
    let (arrived, release) = (Arc::new(Semphore::new(0)), Arc::new(Semphore::new(0)));
    let start_member = |_| {
        let (arrived, release) = (arrived.clone(), release.clone());
        go!(move || {
            arrived.post();
            release.wait();
        })
    };
    checkpoint("empty");
    let tasks: Vec<_> = (0..count).map(start_member).collect();
    (0..count).for_each(|_| arrived.wait());
    checkpoint("parked");
    (0..count).for_each(|_| release.post());
    tasks.into_iter().for_each(|task| task.join().unwrap());
    checkpoint("released");
}

fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    go!(work).join().unwrap()
}

fn main() -> io::Result<()> {
    let (workload, number) = harness::arguments();
    // The pool spares a batch its mmap calls, but would hide the memory of parked coroutines.
    may::config().set_pool_capacity(if workload == "park" { 1 } else { 2 * BATCH });
    match workload.as_str() {
        "echo" => run(move || serve(number))?,
        "create-join" => time_operation(number, |count| run(move || create_join(count))),
        "spawn" => time_operation(number, |count| run(move || spawn(count))),
        "handoff" => time_operation(number, |count| run(move || handoff(count))),
        "yield" => time_operation(number, |count| run(move || yield_in_turn(count))),
        "park" => run(move || park(number)),
        _ => harness::usage(),
    }
    Ok(())
}
