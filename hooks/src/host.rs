//! What the loader knows about the process: where glibc is, and what else has been loaded.

use std::ffi::CStr;

use libc::{c_int, c_void, dl_phdr_info};
use runtime::arch::PAGE;
use runtime::gate::Object;
use runtime::glibc;
use runtime::sys::memory;

/// These keep per-thread state of their own, or watch system calls themselves.
const SANITIZERS: [&str; 5] = ["__asan_init", "__tsan_init", "__msan_init", "__lsan_init", "__hwasan_init"];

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

/// In the order of `glibc::FILES`.
pub fn glibc_objects() -> Vec<Object<'static>> {
    let rank = |object: &Object| {
        let name = object.path.to_bytes().rsplit(|&byte| byte == b'/').next()?;
        glibc::FILES.iter().position(|prefix| name.starts_with(prefix.as_bytes()))
    };
    let mut objects = Vec::new();
    each_object(|object| objects.extend(rank(&object).map(|_| object)));
    objects.sort_unstable_by_key(rank);
    objects
}

fn any_object(test: impl Fn(&Object) -> bool) -> bool {
    let mut is_found = false;
    each_object(|object| is_found = is_found || test(&object));
    is_found
}

pub fn has_sanitizer() -> bool {
    any_object(|object| SANITIZERS.iter().any(|name| object.symbol(name).is_some()))
}

/// Go's runtime makes its system calls itself, and relies on the kernel thread that it is on.
/// Its linker always puts a header among the variables, however the file was built or stripped.
pub fn has_go_runtime() -> bool {
    const BUILD_INFO: &[u8] = b"\xff Go buildinf:\x08";
    const ALIGNMENT: usize = 16;
    any_object(|object| {
        let constants = object.segments(libc::PT_GNU_RELRO).next();
        let constants_end = constants.map_or(0, |(header, _)| header.p_vaddr + header.p_memsz);
        let mut writable =
            object.segments(libc::PT_LOAD).filter(|(header, _)| header.p_flags & libc::PF_W != 0);
        writable.any(|(header, bytes)| {
            let first = header.p_vaddr.max(constants_end).next_multiple_of(ALIGNMENT as u64) - header.p_vaddr;
            let (blocks, _) = bytes.get(first as usize..).unwrap_or_default().as_chunks::<ALIGNMENT>();
            // The program may have protected some of its variables.
            let pages = blocks.chunk_by(|_, next| !next.as_ptr().addr().is_multiple_of(PAGE));
            pages
                .filter(|page| memory::is_readable(page.as_ptr().addr()))
                .flatten()
                .any(|block| block.starts_with(BUILD_INFO))
        })
    })
}
