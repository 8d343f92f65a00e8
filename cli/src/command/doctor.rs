//! `eastio doctor`. Whether the library can switch on is not guessed: a child process tries it.

use std::ffi::OsString;
use std::io::Write;
use std::process::{Command, ExitCode};
use std::{env, fs, ptr, thread};

use anyhow::Result;

use crate::text::printable;
use crate::{library, program};

/// Set in the child.
pub const PROBE: &str = "EASTIO_DOCTOR_PROBE";
const FIRST_VIRTUAL_ID: i32 = 1 << 22;
const ENOUGH_DESCRIPTORS: u64 = 16 << 10;
const ENOUGH_FIBERS: u64 = 100_000;

enum Finding {
    Good(String),
    /// What was found, and what to do.
    Warning(String, &'static str),
    Fatal(String, &'static str),
}
use Finding::{Fatal, Good, Warning};

pub fn examine(out: &mut impl Write, library: &library::Choice, name: Option<&OsString>) -> Result<ExitCode> {
    let mut findings = vec![switching_on(library)?, descriptors(), mappings(), address_space(), inspection()];
    if let Some((path, obstacle)) = name.map(|name| program::examine(name)).transpose()? {
        let path = printable(&path.to_string_lossy());
        findings.push(match obstacle {
            Some(obstacle) => Fatal(format!("{path}: {}", obstacle.cause), obstacle.remedy),
            None => Good(format!("{path} is dynamically linked against glibc")),
        });
    }
    for finding in &findings {
        match finding {
            Good(found) => writeln!(out, "ok    {found}"),
            Warning(found, remedy) => writeln!(out, "warn  {found}\n      {remedy}"),
            Fatal(found, remedy) => writeln!(out, "FAIL  {found}\n      {remedy}"),
        }?;
    }
    let fails = findings.iter().any(|finding| matches!(finding, Fatal(..)));
    writeln!(out, "\nThreads will {}run as fibers.", if fails { "not " } else { "" })?;
    Ok(u8::from(fails).into())
}

/// Succeeds if a new thread is a fiber.
pub fn probe() -> ExitCode {
    // SAFETY: `gettid` takes no argument.
    let id = thread::spawn(|| unsafe { libc::syscall(libc::SYS_gettid) }).join();
    u8::from(!id.is_ok_and(|id| id >= FIRST_VIRTUAL_ID.into())).into()
}

fn switching_on(library: &library::Choice) -> Result<Finding> {
    let library = library.locate()?;
    let mut child = Command::new(env::current_exe()?);
    let child = child.env(PROBE, "1").env("LD_PRELOAD", &library).env("EASTIO_LOG", "warn").output()?;
    if child.status.success() {
        return Ok(Good(format!("a test thread ran as a fiber with {}", library.display())));
    }
    let said = String::from_utf8_lossy(&child.stderr);
    let reason = said.lines().next().map(|line| line.trim_start_matches("eastio: ").to_owned());
    let reason = reason.unwrap_or_else(|| match env::var("EASTIO_HOOK") {
        Ok(rules) => format!("EASTIO_HOOK is {rules:?}"),
        Err(_) => format!("the test ended with {}", child.status),
    });
    let remedies = [
        ("forbids", "Allow it to patch glibc: MemoryDenyWriteExecute=no, or SELinux's execmem and execmod."),
        ("wrfsbase", "It needs Linux 5.9 or later, booted without nofsgsbase, on a processor with FSGSBASE."),
        ("shadow", "Take glibc.cpu.hwcaps=SHSTK out of GLIBC_TUNABLES."),
        ("EASTIO_", "Correct or unset that variable."),
        ("preloaded", "Name a libeastio.so on a file system that is not mounted noexec."),
    ];
    let remedy = remedies.iter().find(|(word, _)| reason.contains(word));
    let remedy = remedy.map_or("Programs still run, on kernel threads.", |(_, remedy)| remedy);
    Ok(Fatal(format!("a test thread did not run as a fiber: {reason}"), remedy))
}

fn limit(resource: libc::__rlimit_resource_t) -> libc::rlimit {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: writes to a local.
    unsafe { libc::getrlimit(resource, &raw mut limit) };
    limit
}

fn sysctl(name: &str) -> Option<u64> {
    fs::read_to_string(format!("/proc/sys/{name}")).ok()?.trim().parse().ok()
}

fn descriptors() -> Finding {
    let limit = limit(libc::RLIMIT_NOFILE);
    let found = format!("the descriptor limit is {} (hard limit {})", limit.rlim_cur, limit.rlim_max);
    match limit.rlim_cur {
        ENOUGH_DESCRIPTORS.. => Good(found),
        _ => Warning(found, "Each connection takes one. Raise it with ulimit -n or LimitNOFILE=."),
    }
}

fn has_light_guards() -> bool {
    const MADV_GUARD_INSTALL: i32 = 102;
    // SAFETY: an empty range changes nothing, but advice that the kernel does not know is still refused.
    unsafe { libc::madvise(ptr::null_mut(), 0, MADV_GUARD_INSTALL) == 0 }
}

fn mappings() -> Finding {
    // A stack and its guard are two mappings.
    match sysctl("vm/max_map_count").map(|count| count / 2) {
        _ if has_light_guards() => Good("stack guards do not count against vm.max_map_count".into()),
        Some(fibers @ ENOUGH_FIBERS..) => Good(format!("vm.max_map_count allows about {fibers} fibers")),
        fibers => Warning(
            format!(
                "vm.max_map_count allows about {} fibers",
                fibers.map_or("an unknown number of".into(), |count| count.to_string())
            ),
            "For more, raise it with sysctl, or use Linux 6.13 or later.",
        ),
    }
}

fn address_space() -> Finding {
    const REMEDY: &str = "Each stack counts in full. Lift the limit, or use a smaller --stack-size.";
    match (limit(libc::RLIMIT_AS).rlim_cur, sysctl("vm/overcommit_memory")) {
        (libc::RLIM_INFINITY, Some(2)) => Warning("vm.overcommit_memory is 2".into(), REMEDY),
        (libc::RLIM_INFINITY, _) => Good("the address space for stacks is not limited".into()),
        (bytes, _) => Warning(format!("the address space is limited to {} MiB", bytes >> 20), REMEDY),
    }
}

fn inspection() -> Finding {
    match sysctl("kernel/yama/ptrace_scope") {
        None | Some(0) => Good("dump, top and stats can read your own processes".into()),
        Some(3) => Warning(
            "kernel.yama.ptrace_scope is 3".into(),
            "Nobody can use dump, top or stats until a reboot.",
        ),
        Some(scope) => {
            Warning(format!("kernel.yama.ptrace_scope is {scope}"), "Run dump, top and stats as root.")
        }
    }
}
