//! How the Rust peers talk to the driver; `bench/harness.h` does the same for C.

use std::io::{self, Read};
use std::time::Instant;

/// Tasks that the `spawn` workload starts before it joins any.
pub const BATCH: usize = 1024;

/// The workload's name and its number: a buffer size, a duration or a count.
pub fn arguments() -> (String, usize) {
    let mut arguments = std::env::args().skip(1);
    let workload = arguments.next();
    let number = arguments.next().and_then(|text| text.parse().ok());
    workload.zip(number).unwrap_or_else(|| usage())
}

pub fn usage() -> ! {
    eprintln!(
        "usage: echo BUFFER_BYTES | create-join|spawn|handoff|yield MILLISECONDS | park TASKS"
    );
    std::process::exit(2)
}

/// Doubles the count until one batch lasts long enough, and prints that batch's cost per operation.
pub fn time_operation(milliseconds: usize, operation: impl Fn(usize)) {
    operation(BATCH); // warm-up
    let mut count = BATCH;
    loop {
        let start = Instant::now();
        operation(count);
        let elapsed = start.elapsed();
        if elapsed.as_millis() >= milliseconds as u128 {
            return println!("ns={:.2}", elapsed.as_nanos() as f64 / count as f64);
        }
        count *= 2;
    }
}

/// Waits while the driver looks at this process.
pub fn checkpoint(name: &str) {
    println!("{name}");
    io::stdin()
        .read_exact(&mut [0])
        .expect("the driver has gone");
}
