//! What the loader knows about the process: where glibc is, and what else has been loaded.

use std::ffi::CStr;

use libc::{c_int, c_void, dl_phdr_info};
use runtime::gate::Object;

/// The objects whose system calls go through the gate.
const GLIBC: [&str; 5] = ["libc.so.", "ld-linux-x86-64.so.", "libpthread.so.", "librt.so.", "libanl.so."];
/// These keep per-thread state of their own, or watch system calls themselves.
const SANITIZERS: [&CStr; 5] =
    [c"__asan_init", c"__tsan_init", c"__msan_init", c"__lsan_init", c"__hwasan_init"];

pub fn symbol(name: &CStr) -> Option<usize> {
    // SAFETY: the name ends in NUL. A failed look-up leaves an error that is not the program's.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) as usize;
        if address == 0 {
            libc::dlerror();
        }
        (address != 0).then_some(address)
    }
}

/// Calls `visit` with each loaded object, which stays loaded meanwhile.
pub fn each_object(mut visit: impl FnMut(Object<'static>)) {
    unsafe extern "C" fn call(info: *mut dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader describes a loaded object, and `visit` is the closure below.
        unsafe {
            let headers = std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            let object =
                Object { path: CStr::from_ptr((*info).dlpi_name), base: (*info).dlpi_addr as usize, headers };
            (*visit.cast::<&mut dyn FnMut(Object<'static>)>())(object);
        }
        0
    }
    let mut visit: &mut dyn FnMut(Object<'static>) = &mut visit;
    // SAFETY: the callback matches its data.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
}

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

pub fn file_name<'a>(object: &Object<'a>) -> &'a [u8] {
    object.path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

pub fn glibc_objects() -> Vec<Object<'static>> {
    let mut objects = Vec::new();
    each_object(|object| {
        let name = file_name(&object);
        // Before 2.34 the loader can be started by its real name.
        if GLIBC.iter().any(|prefix| name.starts_with(prefix.as_bytes())) || name.starts_with(b"ld-2.") {
            objects.push(object);
        }
    });
    objects
}

pub fn has_sanitizer() -> bool {
    SANITIZERS.into_iter().any(|name| symbol(name).is_some())
}

/// Go's runtime makes its system calls itself, and relies on the kernel thread that it is on.
pub fn has_go_runtime() -> bool {
    const GO_NOTE_NAME: &[u8] = b"\x04\0\0\0Go\0\0";
    let mut is_found = false;
    each_object(|object| {
        let mut notes = object
            .headers
            .iter()
            .filter(|header| header.p_type == libc::PT_NOTE)
            .map(|header| object.memory(header));
        is_found |= notes.any(|notes| notes.windows(GO_NOTE_NAME.len()).any(|bytes| bytes == GO_NOTE_NAME));
    });
    is_found
}

pub fn symbol_after_ours(name: &CStr) -> bool {
    // SAFETY: the name ends in NUL.
    !unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) }.is_null()
}
