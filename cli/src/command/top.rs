//! `eastio top`. It only reads memory, and stops nothing.

use std::collections::HashMap;
use std::io::{IsTerminal, stdout};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Layout;
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::Paragraph;
use ratatui::{DefaultTerminal, Frame};

use crate::descriptors::Descriptors;
use crate::process::{Process, Sighting, Snapshot, State};
use crate::text::{counted, duration, printable};

const FIRST_INTERVAL: Duration = Duration::from_millis(250);
const INTERVAL: Duration = Duration::from_secs(1);

/// What changed between two snapshots.
struct View {
    snapshot: Snapshot,
    taken_at: Instant,
    /// Each worker's first counters, a second.
    rates: Vec<[f64; 4]>,
    /// The percentage of a CPU that each fiber used, and what it is doing, busiest first.
    busiest: Vec<(f64, Sighting, String)>,
}

impl View {
    fn take(process: &Process, earlier: Option<&Self>, rows: usize) -> Result<Self> {
        let (taken_at, snapshot) = (Instant::now(), process.snapshot()?);
        let (before, then) = earlier.map_or((&snapshot, taken_at), |view| (&view.snapshot, view.taken_at));
        let seconds = (taken_at - then).as_secs_f64().max(f64::EPSILON);
        let counters: HashMap<_, _> =
            before.workers.iter().map(|worker| (worker.address, worker.counters)).collect();
        let rates = snapshot.workers.iter().map(|worker| {
            let before = counters.get(&worker.address).copied().unwrap_or_default();
            std::array::from_fn(|index| worker.counters[index].saturating_sub(before[index]) as f64 / seconds)
        });
        let used: HashMap<_, _> =
            before.fibers.iter().map(|seen| (seen.fiber.id, seen.cpu_seconds)).collect();
        let share = |seen: &Sighting| {
            (seen.cpu_seconds - used.get(&seen.fiber.id).unwrap_or(&0.0)).max(0.0) / seconds
        };
        let mut ranked: Vec<_> = snapshot.fibers.iter().map(|seen| (100.0 * share(seen), seen)).collect();
        ranked.sort_by(|one, other| {
            other.0.total_cmp(&one.0).then(other.1.cpu_seconds.total_cmp(&one.1.cpu_seconds))
        });
        let (owners, descriptors) = (snapshot.owners(), Descriptors::of(process.pid));
        let busiest = ranked.into_iter().take(rows).filter_map(|(share, seen)| {
            // Its stack has moved on since the snapshot.
            let now = seen.fiber.again(&process.memory, &process.layout)?;
            let doing = process.call(&now).map(|call| {
                format!("{} {}", call.name.name(), descriptors.describe(&call.wait(&process.memory, &owners)))
            });
            Some((share, seen.clone(), doing.unwrap_or_default()))
        });
        Ok(Self { rates: rates.collect(), busiest: busiest.collect(), snapshot, taken_at })
    }

    fn summary(&self, process: &Process) -> Vec<Line<'static>> {
        let snapshot = &self.snapshot;
        let (fibers, threads) =
            (counted(snapshot.fibers.len(), "fiber"), counted(snapshot.kernel_threads, "kernel thread"));
        let states = State::ALL.map(|state| format!("{} {}", snapshot.count(state), state.name()));
        vec![
            format!("{} (pid {}): {fibers} on {threads}", printable(&process.name), process.pid)
                .bold()
                .into(),
            format!("{}; {} bound", states.join(", "), snapshot.bound().count()).into(),
        ]
    }

    fn workers(&self) -> Vec<String> {
        let row = |name: &str,
                   tid: &str,
                   state: &str,
                   queued: u64,
                   [switches, parks, steals, hand_offs]: [f64; 4]| {
            format!(
                "{name:>9} {tid:>8}  {state:<6}{queued:>7}{switches:>12.0}{parks:>11.0}{steals:>11.0}{hand_offs:>13.0}"
            )
        };
        let workers = &self.snapshot.workers;
        let queued = workers.iter().map(|worker| worker.queued).fold(0, u64::saturating_add);
        let total = std::array::from_fn(|index| self.rates.iter().fold(0.0, |sum, rates| sum + rates[index]));
        let each = workers.iter().zip(&self.rates).enumerate().map(|(index, (worker, &rates))| {
            let tid = if worker.tid == 0 { "-".into() } else { worker.tid.to_string() };
            row(&index.to_string(), &tid, if worker.is_awake { "busy" } else { "idle" }, worker.queued, rates)
        });
        std::iter::once(row("all", "", "", queued, total)).chain(each).collect()
    }

    fn draw(&self, frame: &mut Frame, process: &Process, first_bound: usize) {
        let label = |seen: &Sighting| format!("{:>9} {:<15}", seen.fiber.id, printable(&seen.fiber.name));
        let busiest = self.busiest.iter().map(|(share, seen, doing)| {
            format!(
                "{} {share:>5.1} {:>6} {:<8} {doing}",
                label(seen),
                duration(seen.cpu_seconds),
                seen.state.name()
            )
        });
        let bound = self.snapshot.bound().skip(first_bound);
        let bound: Vec<_> = bound
            .map(|seen| format!("{} {}", label(seen), process.why_bound(&seen.fiber).unwrap_or_default()))
            .collect();
        let workers = self.workers();
        let (width, most) = (usize::from(frame.area().width), usize::from(frame.area().height / 4));
        let fit = |rows: &[String]| Length(rows.len().min(most) as u16 + 1);
        let [summary, upper, middle, lower, keys] =
            Layout::vertical([Length(3), fit(&workers), Fill(1), fit(&bound), Length(1)]).areas(frame.area());
        frame.render_widget(Paragraph::new(self.summary(process)), summary);
        let mut table =
            |area: ratatui::layout::Rect, heading: &str, mut rows: Vec<String>, says_rest: bool| {
                let room = usize::from(area.height).saturating_sub(1);
                if says_rest && rows.len() > room && room > 0 {
                    rows[room - 1] = format!("{:>9} and {} more", "...", rows.len() - room + 1);
                }
                let heading = Line::from(format!("{heading:<width$}").reversed());
                let lines = std::iter::once(heading).chain(rows.into_iter().take(room).map(Line::from));
                frame.render_widget(Paragraph::new(Vec::from_iter(lines)), area);
            };
        table(
            upper,
            "   WORKER      TID  STATE  QUEUED  SWITCHES/s    PARKS/s   STEALS/s  HAND-OFFS/s",
            workers,
            true,
        );
        table(middle, "    FIBER NAME             CPU%   TIME STATE    CALL", busiest.collect(), false);
        table(lower, "    BOUND NAME            REASON", bound, true);
        frame.render_widget("q quits; up and down scroll the bound fibers".dim(), keys);
    }
}

pub fn watch(process: &Process) -> Result<()> {
    let first = View::take(process, None, 0)?;
    ensure!(stdout().is_terminal(), "top needs a terminal: use `eastio stats` in a script");
    std::thread::sleep(FIRST_INTERVAL);
    let result = show(&mut ratatui::try_init()?, process, first);
    ratatui::restore();
    result
}

fn show(terminal: &mut DefaultTerminal, process: &Process, mut view: View) -> Result<()> {
    let mut first_bound = 0;
    loop {
        view = View::take(process, Some(&view), terminal.size()?.height.into())?;
        let next = Instant::now() + INTERVAL;
        loop {
            first_bound = first_bound.min(view.snapshot.bound().count().saturating_sub(1));
            terminal.draw(|frame| view.draw(frame, process, first_bound))?;
            if !event::poll(next.saturating_duration_since(Instant::now()))? {
                break;
            }
            let Event::Key(key) = event::read()? else { continue };
            match key.code {
                KeyCode::Char('q' | 'Q') | KeyCode::Esc => return Ok(()),
                KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return Ok(()),
                KeyCode::Down => first_bound += 1,
                KeyCode::Up => first_bound = first_bound.saturating_sub(1),
                _ => {}
            }
        }
    }
}
