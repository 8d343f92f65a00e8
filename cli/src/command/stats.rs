//! `eastio stats`.

use std::io::{self, Write};

use eastio_inspect::state::{COUNTERS, Worker};
use serde_json::{Value, json};

use crate::process::{Process, Snapshot, State};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Prometheus,
}

const COUNTER_HELP: [&str; COUNTERS.len()] = [
    "Times that the worker started to run a fiber.",
    "Times that a fiber parked on the worker.",
    "Fibers that the worker took from another.",
    "Times that the worker moved to another kernel thread.",
    "Times that the worker had several fibers make their calls back to back.",
    "Calls that were made in those batches.",
    "Sends that were held back for another, which came at once.",
    "Sends that were held back in vain.",
];

pub fn print(out: &mut impl Write, process: &Process, format: Format) -> anyhow::Result<()> {
    let snapshot = process.snapshot()?;
    Ok(match format {
        Format::Text => {
            totals(&snapshot).try_for_each(|(name, value)| writeln!(out, "{name:<15}{value:>12}"))?;
            writeln!(out, "{:<15}{:>12.1}", "mean_batch", mean_batch(&snapshot))
        }
        Format::Json => writeln!(out, "{}", json(&snapshot)),
        Format::Prometheus => write_prometheus(out, &snapshot),
    }?)
}

fn totals(snapshot: &Snapshot) -> impl Iterator<Item = (&'static str, u64)> {
    let states = State::ALL.map(|state| (state.name(), snapshot.count(state)));
    let rest = [
        ("bound", snapshot.bound().count()),
        ("workers", snapshot.workers.len()),
        ("kernel_threads", snapshot.kernel_threads),
    ];
    let gauges = [("fibers", snapshot.fibers.len())].into_iter().chain(states).chain(rest);
    let sum = |index: usize| {
        snapshot.workers.iter().map(|worker| worker.counters[index]).fold(0, u64::saturating_add)
    };
    gauges.map(|(name, count)| (name, count as u64)).chain(COUNTERS.into_iter().zip((0..).map(sum)))
}

/// The calls in a batch, or 0 before the first.
fn mean_batch(snapshot: &Snapshot) -> f64 {
    let total = |wanted| totals(snapshot).find(|(name, _)| *name == wanted).map_or(0, |(_, total)| total);
    total("batched_calls") as f64 / total("batches").max(1) as f64
}

fn json(snapshot: &Snapshot) -> Value {
    let worker = |worker: &Worker| {
        let mut fields = Value::from_iter(COUNTERS.into_iter().zip(worker.counters));
        (fields["awake"], fields["queued"]) = (json!(worker.is_awake), json!(worker.queued));
        fields
    };
    let mut all = Value::from_iter(totals(snapshot));
    all["mean_batch"] = json!(mean_batch(snapshot));
    all["by_worker"] = snapshot.workers.iter().map(worker).collect();
    all
}

fn write_prometheus(out: &mut impl Write, snapshot: &Snapshot) -> io::Result<()> {
    let mut family = |name: &str, help: &str, samples: Vec<(String, u64)>| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        writeln!(out, "# HELP eastio_{name} {help}\n# TYPE eastio_{name} {kind}")?;
        samples.iter().try_for_each(|(labels, value)| writeln!(out, "eastio_{name}{labels} {value}"))
    };
    let single = |count: usize| vec![(String::new(), count as u64)];
    let by_worker = |value: &dyn Fn(&Worker) -> u64| {
        snapshot
            .workers
            .iter()
            .enumerate()
            .map(|(index, worker)| (format!("{{worker=\"{index}\"}}"), value(worker)))
            .collect()
    };
    let states =
        State::ALL.map(|state| (format!("{{state=\"{}\"}}", state.name()), snapshot.count(state) as u64));
    family("fibers", "Fibers by state.", states.into())?;
    family("bound_fibers", "Fibers with a kernel thread of their own.", single(snapshot.bound().count()))?;
    family("workers", "Workers.", single(snapshot.workers.len()))?;
    family("kernel_threads", "Kernel threads in the process.", single(snapshot.kernel_threads))?;
    family("queued_fibers", "Fibers that wait for the worker.", by_worker(&|worker| worker.queued))?;
    for (index, (name, help)) in COUNTERS.iter().zip(COUNTER_HELP).enumerate() {
        family(&format!("{name}_total"), help, by_worker(&|worker| worker.counters[index]))?;
    }
    Ok(())
}
