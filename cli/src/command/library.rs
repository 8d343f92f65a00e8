//! Finds `libeastio.so`, or unpacks the copy that the command carries.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, OpenOptions};
use std::hash::{DefaultHasher, Hasher};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{env, process};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueHint};

static BUNDLED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/bundled.so"));
const SONAME: &str = concat!("libeastio.so.", env!("CARGO_PKG_VERSION_MAJOR"));
/// What separates the entries of `LD_PRELOAD`, or is expanded in them.
const LOADER_SYNTAX: &[u8] = b" :$";

#[derive(Args)]
pub struct Choice {
    /// The libeastio.so to load, in place of the one that came with this command
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    library: Option<PathBuf>,
}

impl Choice {
    pub fn locate(&self) -> Result<PathBuf> {
        let path = match &self.library {
            Some(path) => path.clone(),
            None if BUNDLED.is_empty() => installed()?,
            None => unpack().context("cannot unpack the library (XDG_CACHE_HOME says where it goes)")?,
        };
        // Links are not followed, so that the name still holds for a child after an upgrade.
        let path = std::path::absolute(path)?;
        ensure!(path.is_file(), "there is no library at {}: name one with --library", path.display());
        ensure!(
            !path.as_os_str().as_encoded_bytes().iter().any(|byte| LOADER_SYNTAX.contains(byte)),
            "LD_PRELOAD cannot name {}, which has a space, a colon or a dollar sign",
            path.display()
        );
        Ok(path)
    }
}

/// The caller's `LD_PRELOAD` with the library at its end.
pub fn preload_list(library: &Path) -> OsString {
    let mut list = env::var_os("LD_PRELOAD").unwrap_or_default();
    // A second copy would start a second runtime.
    let entries = list.as_encoded_bytes().split(|byte| b" :".contains(byte));
    if !entries
        .filter_map(|entry| entry.rsplit(|&byte| byte == b'/').next())
        .any(|name| name.starts_with(b"libeastio.so"))
    {
        list.push(if list.is_empty() { "" } else { ":" });
        list.push(library);
    }
    list
}

/// In `lib/` beside the command's `bin/`, or next to it in a build directory.
fn installed() -> Result<PathBuf> {
    let command = env::current_exe()?;
    let prefix = command.ancestors().nth(2).unwrap_or(Path::new("/"));
    Ok(Some(command.with_file_name(SONAME))
        .filter(|path| path.exists())
        .unwrap_or(prefix.join("lib").join(SONAME)))
}

fn unpack() -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache =
        cache.or_else(|| Some(env::home_dir()?.join(".cache"))).context("there is no home directory")?;
    let mut hasher = DefaultHasher::new();
    hasher.write(BUNDLED);
    let directory = cache.join(format!("eastio/{:016x}", hasher.finish()));
    DirBuilder::new()
        .recursive(true)
        .mode(0o755)
        .create(&directory)
        .with_context(|| directory.display().to_string())?;
    let directory = directory.canonicalize()?;
    for place in directory.ancestors() {
        ensure_private(place, place != directory)?;
    }
    let path = directory.join(SONAME);
    if ensure_private(&path, false).is_err() || fs::read(&path)? != BUNDLED {
        // A running program may have the old file mapped, and another command may be doing the same.
        let draft = directory.join(format!("draft-{}", process::id()));
        OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o644)
            .open(&draft)?
            .write_all(BUNDLED)?;
        fs::rename(draft, &path)?;
    }
    Ok(path)
}

/// Others may add to a sticky directory, such as `/tmp`, but cannot replace what is ours in it.
fn ensure_private(path: &Path, may_be_sticky: bool) -> Result<()> {
    let status = path.symlink_metadata()?;
    // SAFETY: takes no argument and cannot fail.
    let is_ours = [0, unsafe { libc::geteuid() }].contains(&status.uid());
    let is_sticky = may_be_sticky && status.mode() & libc::S_ISVTX != 0;
    ensure!(
        is_ours && (status.mode() & 0o022 == 0 || is_sticky),
        "another user can change {}",
        path.display()
    );
    Ok(())
}
