//! The `eastio` command.

mod descriptors;
mod doctor;
mod dump;
mod generate;
mod kernel_thread;
mod library;
mod process;
mod program;
mod run;
mod stats;
mod symbols;
mod text;
mod top;

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Parser, ValueHint, value_parser};

use crate::process::Process;

/// Run a program's threads as fibers, and look inside it
#[derive(Parser)]
#[command(name = "eastio", version, disable_help_subcommand = true)]
enum Command {
    /// Run a command with its threads as fibers
    Run(run::Options),
    /// Say whether this machine, and a program, will run on fibers
    Doctor {
        #[command(flatten)]
        library: library::Choice,
        /// The program to check. It is not started, and its arguments are ignored
        #[arg(trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
        command: Vec<OsString>,
    },
    /// Print what each fiber waits for, and its backtrace
    Dump {
        #[command(flatten)]
        target: Target,
        /// List every fiber of a group, not only those that have waited longest
        #[arg(long)]
        all: bool,
        /// Print JSON, with every fiber
        #[arg(long)]
        json: bool,
    },
    /// Watch the workers and the busiest fibers
    Top(Target),
    /// Print the fibers by state, and the workers' counters
    Stats {
        #[command(flatten)]
        target: Target,
        /// How to print them
        #[arg(long, value_enum, ignore_case = true, default_value = "text")]
        format: stats::Format,
    },
    /// Write the manual pages, the shell completions and the gdb script
    Generate {
        /// Where to put them, such as /usr/local/share
        #[arg(value_hint = ValueHint::DirPath)]
        directory: PathBuf,
    },
}

#[derive(Args)]
struct Target {
    /// The process to read
    #[arg(value_parser = value_parser!(i32).range(1..))]
    pid: i32,
}

fn execute(command: Command) -> Result<ExitCode> {
    let out = &mut BufWriter::new(io::stdout());
    let mut status = ExitCode::SUCCESS;
    match command {
        Command::Run(options) => status = run::run(&options)?,
        Command::Doctor { library, command } => status = doctor::examine(out, &library, command.first())?,
        Command::Dump { target, all, json } => dump::print(out, &Process::open(target.pid)?, all, json)?,
        Command::Top(target) => top::watch(&Process::open(target.pid)?)?,
        Command::Stats { target, format } => stats::print(out, &Process::open(target.pid)?, format)?,
        Command::Generate { directory } => generate::write_all(&directory)?,
    }
    out.flush()?;
    Ok(status)
}

fn main() -> ExitCode {
    if std::env::var_os(doctor::PROBE).is_some() {
        return doctor::probe();
    }
    execute(Command::parse()).unwrap_or_else(|error| {
        if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            eprintln!("eastio: {error:#}");
        }
        ExitCode::FAILURE
    })
}
