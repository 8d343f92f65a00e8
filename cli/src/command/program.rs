//! What a program's file says about whether it can run on fibers.

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use object::elf::EM_X86_64;
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{LittleEndian as LE, Object, ObjectSymbol, ReadCache};

/// The kernel's limits.
const MOST_INTERPRETERS: usize = 5;
const FIRST_LINE: u64 = 256;

pub struct Obstacle {
    pub cause: &'static str,
    pub remedy: &'static str,
}

/// The file that the kernel would load for `name`, and what keeps it off fibers.
pub fn examine(name: &OsStr) -> Result<(PathBuf, Option<Obstacle>)> {
    let mut path = find(name)?;
    for _ in 0..MOST_INTERPRETERS {
        let file = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut start = Vec::new();
        (&file).take(FIRST_LINE).read_to_end(&mut start)?;
        let Some(script) = start.strip_prefix(b"#!") else {
            let obstacle = privilege(&path)?.or_else(|| contents(file));
            return Ok((path, obstacle));
        };
        let line = script.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        let is_env = |word: &[u8]| word.ends_with(b"/env") || word.starts_with(b"-") || word.contains(&b'=');
        path = find(OsStr::from_bytes(
            words.find(|word| !is_env(word)).context("the script names no interpreter")?,
        ))?;
    }
    bail!("{} is one of too many nested interpreters", path.display())
}

fn find(name: &OsStr) -> Result<PathBuf> {
    let candidates: Vec<_> = match name.as_bytes().contains(&b'/') {
        true => vec![name.into()],
        false => std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .map(|place| place.join(name))
            .collect(),
    };
    let is_program =
        |path: &PathBuf| path.metadata().is_ok_and(|status| status.is_file() && status.mode() & 0o111 != 0);
    candidates.into_iter().find(is_program).with_context(|| format!("there is no executable file {name:?}"))
}

/// Whether the loader would run it in secure mode for this user.
fn privilege(path: &Path) -> Result<Option<Obstacle>> {
    let (status, name) = (path.metadata()?, CString::new(path.as_os_str().as_bytes())?);
    // SAFETY: both names end in NUL, and a size of 0 asks only for the length.
    let (user, group, capabilities) = unsafe {
        (
            libc::getuid(),
            libc::getgid(),
            libc::getxattr(name.as_ptr(), c"security.capability".as_ptr(), std::ptr::null_mut(), 0),
        )
    };
    let gains_rights = (status.mode() & libc::S_ISUID != 0 && status.uid() != user)
        || (status.mode() & libc::S_ISGID != 0 && status.gid() != group)
        || (capabilities > 0 && user != 0);
    Ok(gains_rights.then_some(Obstacle {
        cause: "it is setuid, setgid or has file capabilities, so the loader ignores LD_PRELOAD",
        remedy: "Run a plain copy, and let the service manager give it its user and capabilities.",
    }))
}

fn contents(file: File) -> Option<Obstacle> {
    let obstacle = |cause, remedy| Some(Obstacle { cause, remedy });
    let data = &ReadCache::new(file);
    let Some(elf) =
        ElfFile64::<LE, _>::parse(data).ok().filter(|elf| elf.elf_header().e_machine(LE) == EM_X86_64)
    else {
        return obstacle(
            "it is not an x86-64 ELF program",
            "Use an x86-64 build, or give a script a #! line.",
        );
    };
    let loader = elf.elf_program_headers().iter().find_map(|header| header.interpreter(LE, data).ok()?);
    let is_sanitizer = |name: &str| name.starts_with("__") && name.ends_with("san_init");
    if [".note.go.buildid", ".go.buildinfo"].iter().any(|name| elf.section_by_name(name).is_some()) {
        obstacle("it holds a Go runtime", "Run it as it is: goroutines already share kernel threads.")
    } else if loader.is_none() {
        obstacle("it is statically linked, so nothing can be preloaded", "Link it dynamically against glibc.")
    } else if loader.is_some_and(|loader| String::from_utf8_lossy(loader).contains("ld-musl")) {
        obstacle("it is linked against musl", "Use a build for glibc, such as Debian's in place of Alpine's.")
    } else if elf.dynamic_symbols().any(|symbol| symbol.name().is_ok_and(is_sanitizer)) {
        obstacle("it holds a sanitizer", "Build it without -fsanitize.")
    } else {
        None
    }
}
