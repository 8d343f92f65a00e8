//! How many CPUs a thread may use, and at what priority.

use alloc::format;
use alloc::string::String;

use super::own_fd::read_text;
use super::user::Plain;
use super::{Result, Sysno, syscall};

pub const IOPRIO_WHO_PROCESS: u32 = 1;

/// The smaller of the affinity mask and the cgroup quota, rounded up.
pub fn available() -> usize {
    let allowed = rustix::thread::sched_getaffinity(None).map_or(1, |set| set.count() as usize);
    quota(read_text).map_or(allowed, |quota| quota.min(allowed)).max(1)
}

pub type Mask = [u8; 128];

/// The first version of `struct sched_attr`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Attributes {
    size: u32,
    pub policy: u32,
    pub flags: u64,
    pub nice: i32,
    pub priority: u32,
    pub times: [u64; 3],
}

// SAFETY: integers, with no padding.
unsafe impl Plain for Attributes {}

/// A kernel thread's affinity, policy, priority and IO priority.
pub struct Settings {
    pub cpus: Mask,
    pub attributes: Attributes,
    pub io_priority: usize,
}

impl Settings {
    /// With the first error, if any. What is refused counts as zeros.
    fn ask(tid: i32) -> (Self, Result<usize>) {
        let (mut cpus, mut attributes) = ([0; size_of::<Mask>()], Attributes::default());
        // SAFETY: each call is given the size of its local.
        let [affinity, scheduling, io_priority] = unsafe {
            [
                syscall!(Sysno::sched_getaffinity, tid, size_of_val(&cpus), &raw mut cpus),
                syscall!(Sysno::sched_getattr, tid, &raw mut attributes, size_of_val(&attributes), 0),
                syscall!(Sysno::ioprio_get, IOPRIO_WHO_PROCESS, tid),
            ]
        };
        (
            Self { cpus, attributes, io_priority: io_priority.unwrap_or(0) },
            affinity.and(scheduling).and(io_priority),
        )
    }

    pub fn of(tid: i32) -> Result<Self> {
        let (settings, result) = Self::ask(tid);
        result.map(|_| settings)
    }
}

/// Changes with a kernel thread's `Settings`.
pub fn digest_of_settings(tid: i32) -> u64 {
    let (Settings { cpus, attributes, io_priority }, _) = Settings::ask(tid);
    let Attributes { policy, flags, nice, priority, times, .. } = attributes;
    let words = cpus.as_chunks().0.iter().copied().map(u64::from_ne_bytes);
    let mix = |digest: u64, word: u64| (digest.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    words
        .chain([policy.into(), flags, nice as u64, priority.into()])
        .chain(times)
        .fold(io_priority as u64, mix)
}

/// Whether the mask has every CPU that is online.
pub fn are_all_online(mask: &Mask) -> bool {
    let has = |cpu: usize| mask.get(cpu / 8).is_some_and(|byte| byte >> (cpu % 8) & 1 != 0);
    let has_range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        first.parse().ok().zip(last.parse().ok()).is_some_and(|(first, last)| (first..=last).all(has))
    };
    read_text("/sys/devices/system/cpu/online").is_some_and(|list| list.trim().split(',').all(has_range))
}

/// The tightest quota of the process's cgroup and its ancestors.
fn quota(read: impl Fn(&str) -> Option<String>) -> Option<usize> {
    let ratio = |quota: &str, period: &str| {
        let period = period.trim().parse().ok().filter(|&period| period > 0)?;
        Some(quota.trim().parse::<usize>().ok()?.div_ceil(period))
    };
    let groups = read("/proc/self/cgroup")?;
    let limits = groups.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let path = path.trim_end_matches('/');
        let ancestors = path.match_indices('/').map(|(at, _)| &path[..at]).chain([path]);
        let limit = |group: &str| {
            if controllers.is_empty() {
                let text = read(&format!("/sys/fs/cgroup{group}/cpu.max"))?;
                text.split_once(' ').and_then(|(quota, period)| ratio(quota, period))
            } else if controllers.split(',').any(|name| name == "cpu") {
                let file = |name| read(&format!("/sys/fs/cgroup/{controllers}{group}/cpu.cfs_{name}_us"));
                ratio(&file("quota")?, &file("period")?)
            } else {
                None
            }
        };
        ancestors.filter_map(limit).min()
    });
    limits.min()
}

#[cfg(test)]
mod tests {
    fn quota(files: &[(&str, &str)]) -> Option<usize> {
        super::quota(|path| files.iter().find(|file| file.0 == path).map(|file| file.1.into()))
    }

    #[test]
    fn the_tightest_ancestor_wins_and_is_rounded_up() {
        let files = [
            ("/proc/self/cgroup", "0::/a/b\n"),
            ("/sys/fs/cgroup/a/cpu.max", "150000 100000\n"),
            ("/sys/fs/cgroup/a/b/cpu.max", "max 100000\n"),
        ];
        assert_eq!(quota(&files), Some(2));
    }

    #[test]
    fn version_one_is_read_and_minus_one_is_no_limit() {
        for (text, expected) in [("300000\n", Some(3)), ("-1\n", None)] {
            let files = [
                ("/proc/self/cgroup", "3:cpu,cpuacct:/docker/x\n2:memory:/\n"),
                ("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", text),
                ("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"),
            ];
            assert_eq!(quota(&files), expected);
        }
    }
}
