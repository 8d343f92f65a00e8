//! Finding the object and the symbols of a start routine.

use std::ffi::{CStr, CString};

use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSymbol};
use rustix::fs::{Mode, OFlags};
use rustix::mm::{MapFlags, ProtFlags};

use super::rules::Routine;
use crate::host;

const PROGRAM: &CStr = c"/proc/self/exe";

/// If the loader was run as a command, it is the kernel's executable, and the program was its argument.
fn program() -> &'static CStr {
    unsafe extern "C" {
        static program_invocation_name: *const libc::c_char;
    }
    // SAFETY: glibc sets the name before any of our code runs, and keeps it.
    unsafe {
        if libc::getauxval(libc::AT_BASE) == 0 { CStr::from_ptr(program_invocation_name) } else { PROGRAM }
    }
}

/// An address as its object's file knows it.
pub struct Location {
    path: &'static CStr,
    offset: u64,
}

impl Location {
    /// Calls the loader, so it is not for runtime code. The object must stay loaded.
    pub fn of(address: usize) -> Option<Self> {
        let mut found = None;
        host::each_object(|object| {
            let offset = address.wrapping_sub(object.base) as u64;
            if object.segment_holding(address).is_some() {
                found =
                    Some(Self { path: if object.path.is_empty() { program() } else { object.path }, offset });
            }
        });
        found
    }

    /// Runtime code. A file that cannot be read has no names.
    pub fn describe(&self, wants_names: bool) -> Routine {
        let target = (self.path == PROGRAM).then(|| rustix::fs::readlink(PROGRAM, []).ok()).flatten();
        Routine {
            library: target.unwrap_or_else(|| CString::from(self.path)).to_string_lossy().into(),
            names: wants_names.then(|| self.names()).flatten().unwrap_or_default(),
        }
    }

    fn names(&self) -> Option<Vec<String>> {
        let file = rustix::fs::open(self.path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
        let size = rustix::fs::fstat(&file).ok()?.st_size as usize;
        // SAFETY: a new private mapping, which is unmapped once nothing borrows from it.
        unsafe {
            let start =
                rustix::mm::mmap(std::ptr::null_mut(), size, ProtFlags::READ, MapFlags::PRIVATE, file, 0)
                    .ok()?;
            let names = self.names_in(std::slice::from_raw_parts(start.cast(), size));
            rustix::mm::munmap(start, size).ok()?;
            names
        }
    }

    fn names_in(&self, bytes: &[u8]) -> Option<Vec<String>> {
        let file = ElfFile64::<Endianness>::parse(bytes).ok()?;
        let here =
            file.symbols().chain(file.dynamic_symbols()).filter(|symbol| symbol.address() == self.offset);
        Some(here.filter_map(|symbol| symbol.name().ok().map(String::from)).collect())
    }
}
