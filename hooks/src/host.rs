//! What the loader knows about the process: where glibc is, and what else has been loaded.

use std::ffi::CStr;
use std::ops::Range;

use libc::{c_int, c_void, dl_phdr_info};
use runtime::gate::Object;
use runtime::glibc;

/// These keep per-thread state of their own, or watch system calls themselves.
const SANITIZERS: [&str; 5] = ["__asan_init", "__tsan_init", "__msan_init", "__lsan_init", "__hwasan_init"];

/// Changes whenever an object is loaded.
pub fn load_count() -> u64 {
    unsafe extern "C" fn first(info: *mut dl_phdr_info, _: usize, count: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object, and `count` is the local below.
        unsafe { *count.cast() = (*info).dlpi_adds };
        1
    }
    let mut count = 0u64;
    // SAFETY: the callback matches its data.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut count).cast()) };
    count
}

/// Calls `visit` with each loaded object, which stays loaded meanwhile.
pub fn each_object(mut visit: impl FnMut(Object<'static>)) {
    unsafe extern "C" fn call(info: *mut dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader describes a loaded object, and `visit` is the closure below.
        unsafe {
            let headers = std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            let object = Object::new(CStr::from_ptr((*info).dlpi_name), (*info).dlpi_addr as usize, headers);
            (*visit.cast::<&mut dyn FnMut(Object<'static>)>())(object);
        }
        0
    }
    let mut visit: &mut dyn FnMut(Object<'static>) = &mut visit;
    // SAFETY: the callback matches its data.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
}

fn glibc_rank(object: &Object) -> Option<usize> {
    let name = object.path.to_bytes().rsplit(|&byte| byte == b'/').next()?;
    glibc::FILES.iter().position(|prefix| name.starts_with(prefix.as_bytes()))
}

/// The loaded objects, as the gate sees them.
#[derive(Default)]
pub struct Objects {
    /// In the order of `glibc::FILES`.
    pub glibc: Vec<Object<'static>>,
    pub others: Vec<Object<'static>>,
    pub own_code: Range<usize>,
}

impl Objects {
    pub fn loaded() -> Self {
        // SAFETY: only reads the auxiliary vector.
        let vdso = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as usize;
        let mut objects = Self::default();
        each_object(|object| match object.segment_holding(runtime::arch::gate::entry()) {
            Some(code) => objects.own_code = code,
            None if glibc_rank(&object).is_some() => objects.glibc.push(object),
            None if object.segment_holding(vdso).is_none() => objects.others.push(object),
            None => {}
        });
        objects.glibc.sort_unstable_by_key(glibc_rank);
        objects
    }

    pub fn has_sanitizer(&self) -> bool {
        self.others.iter().any(|object| SANITIZERS.iter().any(|name| object.symbol(name).is_some()))
    }
}

/// The address of one of glibc's functions, found without the loader's lock or libc's heap.
pub fn glibc_symbol(name: &str) -> Option<usize> {
    let mut found = None;
    each_object(|object| {
        found = found.or_else(|| glibc_rank(&object).and_then(|_| object.symbol(name)).map(|at| at.start))
    });
    found
}

/// Whether the address is in one of glibc's objects.
pub fn is_in_glibc(address: usize) -> bool {
    let mut is_found = false;
    each_object(|object| {
        is_found |= object.segment_holding(address).is_some() && glibc_rank(&object).is_some()
    });
    is_found
}
