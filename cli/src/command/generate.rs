//! The files that go under `share/`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

pub fn write_all(share: &Path) -> Result<()> {
    write(share).with_context(|| format!("cannot write under {}", share.display()))
}

fn write(share: &Path) -> std::io::Result<()> {
    let directory = |name| fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    clap_mangen::generate_to(crate::Command::command(), directory("man/man1")?)?;
    for (shell, place) in [
        (Shell::Bash, "bash-completion/completions"),
        (Shell::Zsh, "zsh/site-functions"),
        (Shell::Fish, "fish/vendor_completions.d"),
    ] {
        clap_complete::generate_to(shell, &mut crate::Command::command(), "eastio", directory(place)?)?;
    }
    fs::write(directory("eastio")?.join("eastio-gdb.py"), include_str!("../../gdb/eastio_gdb.py"))
}
