//! `eastio run`: becomes the command, so that its signals and exit status are its own.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::Result;
use clap::{Args, ValueHint};

use crate::{library, program};

#[derive(Args)]
pub struct Options {
    /// How many kernel threads run fibers; sets EASTIO_WORKERS
    #[arg(long, value_name = "N")]
    workers: Option<OsString>,
    /// Which threads become fibers, such as 'off,on:name=conn*'; sets EASTIO_HOOK
    #[arg(long, value_name = "RULES")]
    hook: Option<OsString>,
    /// The stack of a thread that asks for no size, such as 256k; sets EASTIO_STACK_SIZE
    #[arg(long, value_name = "SIZE")]
    stack_size: Option<OsString>,
    #[command(flatten)]
    library: library::Choice,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

/// Rust overwrites this before `main` and again at `exec`, but systemd starts services with it ignored.
static INHERITED_SIGPIPE: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn remember() {
        // SAFETY: ignoring a signal runs no code.
        INHERITED_SIGPIPE.store(unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) }, Relaxed);
    }
    remember
};

/// Returns only if the command cannot start, with the status that a shell would give.
pub fn run(options: &Options) -> Result<ExitCode> {
    let name = &options.command[0];
    let mut command = Command::new(name);
    command.args(&options.command[1..]).env("LD_PRELOAD", library::preload_list(&options.library.locate()?));
    let settings = [
        ("EASTIO_WORKERS", &options.workers),
        ("EASTIO_HOOK", &options.hook),
        ("EASTIO_STACK_SIZE", &options.stack_size),
    ];
    command.envs(settings.into_iter().filter_map(|(variable, value)| Some((variable, value.as_ref()?))));
    if let Ok((_, Some(obstacle))) = program::examine(name) {
        eprintln!("eastio: {} will not run on fibers: {}", name.display(), obstacle.cause);
    }
    // SAFETY: the disposition is the one that the process began with, and there is no `fork`.
    let error = unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGPIPE, INHERITED_SIGPIPE.load(Relaxed));
            Ok(())
        })
    }
    .exec();
    eprintln!("eastio: cannot run {}: {error}", name.display());
    Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }))
}
