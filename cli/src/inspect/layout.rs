//! The descriptor that the runtime's `inspect` module publishes.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use crate::image::Image;
use crate::memory::Memory;

const MAGIC: &[u8] = b"eastio\0\x01";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const TEXT: usize = 24;
const ENTRY: usize = TEXT + 8;
const HEADER: usize = MAGIC.len() + TEXT + 8;
const MOST_ENTRIES: u64 = 256;

macro_rules! layout {
    ($($name:ident)+) => {
        /// Addresses, sizes and offsets, under the runtime's names for them.
        pub struct Layout {
            $(pub $name: u64,)+
        }

        impl Layout {
            pub fn from_entries(mut entry: impl FnMut(&str) -> Result<u64>) -> Result<Self> {
                Ok(Self { $($name: entry(stringify!($name))?,)+ })
            }
        }
    };
}

layout! {
    fibers slots_in_use newest_scheduler tick_length tick_fraction_bits first_segment
    fiber_size fiber_id fiber_name fiber_flags fiber_park fiber_in_runtime fiber_running_on fiber_frame
    fiber_saved_sp fiber_switched_at fiber_called_at fiber_cpu_used fiber_carrier_clock fiber_clear_tid
    fiber_start_routine fiber_pinned_by flag_bound flag_unhooked least_parked frame_registers
    scheduler_workers scheduler_in_use scheduler_older
    worker_size worker_rest worker_backlog worker_tid worker_switches worker_parks worker_steals worker_hand_offs
    worker_batches worker_batched_calls worker_corks_right worker_corks_wrong
}

/// The text before the first NUL.
pub fn text(padded: &[u8]) -> String {
    String::from_utf8_lossy(padded.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

impl Layout {
    /// The address of the descriptor, if `image` is the library.
    pub fn find(memory: &(impl Memory + ?Sized), image: &Image) -> Option<u64> {
        let note = image.note(memory, b"eastio")?;
        Some(note.wrapping_add(memory.word(note, 0)?))
    }

    pub fn read(memory: &(impl Memory + ?Sized), descriptor: u64) -> Result<Self> {
        const DAMAGED: &str = "its eastio descriptor is damaged";
        let header = memory.bytes(descriptor, HEADER as u64).filter(|header| header.starts_with(MAGIC));
        let header = header.context(DAMAGED)?;
        let version = text(&header[MAGIC.len()..][..TEXT]);
        ensure!(
            version == VERSION,
            "it runs eastio {}, and this command is {VERSION}: use the command of that version",
            version.escape_debug()
        );
        let count =
            header.word(0, HEADER as u64 - 8).filter(|&count| count <= MOST_ENTRIES).context(DAMAGED)?;
        let entries =
            memory.bytes(descriptor.wrapping_add(HEADER as u64), count * ENTRY as u64).context(DAMAGED)?;
        let entries: HashMap<_, _> = entries
            .chunks(ENTRY)
            .filter_map(|entry| Some((text(&entry[..TEXT]), entry.word(0, TEXT as u64)?)))
            .collect();
        Self::from_entries(|name| {
            entries
                .get(name)
                .copied()
                .with_context(|| format!("it runs another build of eastio, which has no {name}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(version: &str, count: u64) -> String {
        let bytes = [MAGIC, format!("{version:\0<TEXT$}").as_bytes(), &count.to_le_bytes()].concat();
        Layout::read(&bytes[..], 0).err().unwrap().to_string()
    }

    #[test]
    fn a_descriptor_that_does_not_fit_is_refused_with_the_cause() {
        assert!(error("9.9\x1b", 0).starts_with("it runs eastio 9.9\\u{1b}, and this command is"));
        assert!(error(VERSION, u64::MAX).contains("damaged"));
        assert!(error(VERSION, 0).contains("another build"));
    }
}
