//! The benchmark's workloads, written for tokio.

use std::io;

use harness::{BATCH, checkpoint, time_operation};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Notify, Semaphore};

async fn echo(mut stream: TcpStream, buffer_size: usize) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut buffer = Vec::with_capacity(buffer_size);
    while stream.read_buf(&mut buffer).await? > 0 {
        stream.write_all(&buffer).await?;
        buffer.clear();
    }
    Ok(())
}

async fn serve(buffer_size: usize) -> io::Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let listener = socket.listen(4096)?;
    println!("{}", listener.local_addr()?.port());
    loop {
        tokio::spawn(echo(listener.accept().await?.0, buffer_size));
    }
}

async fn create_join(count: usize) {
    for i in 0..count {
        assert_eq!(tokio::spawn(async move { i }).await.unwrap(), i);
    }
}

async fn spawn(count: usize) {
    for _ in 0..count / BATCH {
        let tasks: Vec<_> = (0..BATCH).map(|i| tokio::spawn(async move { i })).collect();
        for (i, task) in tasks.into_iter().enumerate() {
            assert_eq!(task.await.unwrap(), i);
        }
    }
}

async fn handoff(count: usize) {
    static PING: Notify = Notify::const_new();
    static PONG: Notify = Notify::const_new();
    let partner = tokio::spawn(async move {
        for _ in 0..count / 2 {
            PING.notified().await;
            PONG.notify_one();
        }
    });
    for _ in 0..count / 2 {
        PING.notify_one();
        PONG.notified().await;
    }
    partner.await.unwrap();
}

async fn yield_in_turn(count: usize) {
    let keep_yielding = move || async move {
        for _ in 0..count / 2 {
            tokio::task::yield_now().await;
        }
    };
    let partner = tokio::spawn(keep_yielding());
    keep_yielding().await;
    partner.await.unwrap();
}

async fn park(count: usize) {
    static ARRIVED: Semaphore = Semaphore::const_new(0);
    static RELEASE: Semaphore = Semaphore::const_new(0);
    let member = || async {
        ARRIVED.add_permits(1);
        RELEASE.acquire().await.unwrap().forget();
    };
    checkpoint("empty");
    let tasks: Vec<_> = (0..count).map(|_| tokio::spawn(member())).collect();
    ARRIVED.acquire_many(count as u32).await.unwrap().forget();
    checkpoint("parked");
    RELEASE.add_permits(count);
    for task in tasks {
        task.await.unwrap();
    }
    checkpoint("released");
}

/// Runs the work as a task, because `block_on`'s own future is slower to wake.
fn run<T: Send + 'static>(runtime: &Runtime, work: impl Future<Output = T> + Send + 'static) -> T {
    runtime.block_on(runtime.spawn(work)).unwrap()
}

fn main() -> io::Result<()> {
    let (workload, number) = harness::arguments();
    let mut builder = match std::thread::available_parallelism()?.get() {
        1 => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    // With the IO driver on, each round of yields would also pay for a poll.
    if workload == "echo" {
        builder.enable_io();
    }
    let runtime = &builder.build()?;
    match workload.as_str() {
        "echo" => run(runtime, serve(number))?,
        "create-join" => time_operation(number, |count| run(runtime, create_join(count))),
        "spawn" => time_operation(number, |count| run(runtime, spawn(count))),
        "handoff" => time_operation(number, |count| run(runtime, handoff(count))),
        "yield" => time_operation(number, |count| run(runtime, yield_in_turn(count))),
        "park" => run(runtime, park(number)),
        _ => harness::usage(),
    }
    Ok(())
}
