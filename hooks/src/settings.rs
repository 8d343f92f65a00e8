//! The `EASTIO_` environment variables.

use std::ffi::CStr;
use std::fmt::{self, Display, Formatter};

use runtime::io::{self, Backend};
use runtime::sys::log::Level;

use crate::hooking::Rules;

pub const MOST_WORKERS: usize = 1024;
const STACK_SIZES: std::ops::RangeInclusive<usize> = 16 << 10..=1 << 30;

pub struct Settings {
    pub rules: Rules,
    pub io: io::workers::Settings,
    pub stack_size: Option<usize>,
    pub log: Level,
    pub audits: bool,
    pub batches: bool,
}

#[derive(Debug)]
pub struct BadValue {
    name: &'static CStr,
    value: String,
    accepted: String,
}

impl Display for BadValue {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        write!(
            formatter,
            "{}={:?} is not valid: expected {}",
            self.name.to_string_lossy(),
            self.value,
            self.accepted
        )
    }
}

impl Settings {
    pub fn read(variable: impl Fn(&CStr) -> Option<String>) -> Result<Self, BadValue> {
        /// An empty value is the same as none.
        fn get<T>(
            variable: impl Fn(&CStr) -> Option<String>,
            name: &'static CStr,
            parse: fn(&str) -> Result<T, String>,
        ) -> Result<Option<T>, BadValue> {
            let Some(value) = variable(name) else { return Ok(None) };
            let text = value.trim_matches(|character: char| character.is_whitespace() || character == ',');
            (!text.is_empty()).then(|| parse(text)).transpose().map_err(|accepted| BadValue {
                name,
                value: value.clone(),
                accepted,
            })
        }
        Ok(Self {
            log: get(&variable, c"EASTIO_LOG", level)?.unwrap_or_default(),
            rules: get(&variable, c"EASTIO_HOOK", Rules::parse)?.unwrap_or_default(),
            io: io::workers::Settings {
                workers: get(&variable, c"EASTIO_WORKERS", workers)?,
                backend: get(&variable, c"EASTIO_POLLER", backend)?.unwrap_or_default(),
            },
            stack_size: get(&variable, c"EASTIO_STACK_SIZE", stack_size)?,
            audits: get(&variable, c"EASTIO_AUDIT", on_or_off)?.unwrap_or(false),
            batches: get(&variable, c"EASTIO_BATCH", on_or_off)?.unwrap_or(true),
        })
    }
}

fn keyword<T: Copy>(text: &str, choices: &[(&str, T)]) -> Option<T> {
    choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(text)).map(|choice| choice.1)
}

pub fn switch(text: &str) -> Option<bool> {
    keyword(
        text,
        &[
            ("on", true),
            ("1", true),
            ("true", true),
            ("yes", true),
            ("off", false),
            ("0", false),
            ("false", false),
            ("no", false),
        ],
    )
}

fn on_or_off(text: &str) -> Result<bool, String> {
    switch(text).ok_or_else(|| "on or off".into())
}

fn level(text: &str) -> Result<Level, String> {
    let levels = [
        ("off", Level::Off),
        ("warn", Level::Warn),
        ("warning", Level::Warn),
        ("info", Level::Info),
        ("debug", Level::Debug),
    ];
    keyword(text, &levels).ok_or_else(|| "off, warn, info or debug".into())
}

fn backend(text: &str) -> Result<Backend, String> {
    keyword(text, &[("epoll", Backend::Epoll), ("poll", Backend::Poll)]).ok_or_else(|| "epoll or poll".into())
}

fn workers(text: &str) -> Result<usize, String> {
    text.parse()
        .ok()
        .filter(|count| (1..=MOST_WORKERS).contains(count))
        .ok_or_else(|| format!("a number from 1 to {MOST_WORKERS}"))
}

fn stack_size(text: &str) -> Result<usize, String> {
    let (digits, unit) =
        text.split_at(text.find(|character: char| !character.is_ascii_digit()).unwrap_or(text.len()));
    let unit = unit.trim().to_ascii_lowercase();
    let shift = keyword(
        unit.strip_suffix("ib").or(unit.strip_suffix('b')).unwrap_or(&unit),
        &[("", 0), ("k", 10), ("m", 20), ("g", 30)],
    );
    let size =
        digits.parse::<usize>().ok().zip(shift).and_then(|(count, shift)| count.checked_mul(1 << shift));
    let size =
        size.filter(|size| STACK_SIZES.contains(size)).ok_or("a size from 16k to 1G, such as 256k or 1M")?;
    Ok(size.next_multiple_of(runtime::arch::PAGE))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(name: &CStr, value: &str) -> Result<Settings, BadValue> {
        Settings::read(|asked| (asked == name).then(|| value.into()))
    }

    #[test]
    fn sizes_are_read_as_people_type_them() {
        for text in ["256k", "256K", " 256 kB ", "256KiB,", "262144"] {
            assert_eq!(read(c"EASTIO_STACK_SIZE", text).unwrap().stack_size, Some(256 << 10), "{text}");
        }
        assert_eq!(read(c"EASTIO_STACK_SIZE", " ").unwrap().stack_size, None);
    }

    #[test]
    fn a_bad_value_is_named_on_one_line() {
        for text in ["100", "2G", "k", "-1M", "1.5M", "1x\ny", "99999999999999999999"] {
            let message = read(c"EASTIO_STACK_SIZE", text).err().unwrap().to_string();
            assert!(
                message.starts_with("EASTIO_STACK_SIZE=")
                    && message.contains("256k")
                    && !message.contains('\n'),
                "{message}"
            );
        }
        assert!(["0", "1025", "two"].iter().all(|text| read(c"EASTIO_WORKERS", text).is_err()));
    }
}
