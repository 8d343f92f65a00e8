//! Reading the settings at load time, and switching on at the first thread.

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use once_cell::race::OnceBox;
use runtime::gate::{self, Detour, Host};
use runtime::log;
use runtime::sys::clock::Clock;
use runtime::sys::log;
use runtime::thread::Observer;

use crate::settings::Settings;
use crate::{api, clocks, filters, hooking, host, locks, probes, threads};

unsafe extern "C" {
    fn secure_getenv(name: *const libc::c_char) -> *const libc::c_char;
    fn pthread_getattr_default_np(attributes: *mut libc::pthread_attr_t) -> libc::c_int;
    fn pthread_setattr_default_np(attributes: *const libc::pthread_attr_t) -> libc::c_int;
}

/// A program may clear its environment before it makes a thread.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn at_load() {
        settings();
        // The first reading finds the vDSO with `dlsym`, which would later wipe out a message of `dlerror`.
        Clock::Monotonic.now();
        threads::resolve();
        filters::resolve();
    }
    at_load
};

/// `None` after a bad value.
pub fn settings() -> Option<&'static Settings> {
    static SETTINGS: OnceBox<Option<Settings>> = OnceBox::new();
    SETTINGS.get_or_init(|| Box::new(read_settings())).as_ref()
}

fn read_settings() -> Option<Settings> {
    let variable = |name: &CStr| {
        // SAFETY: the name ends in NUL, and so does a value. A setuid program is given none.
        unsafe {
            secure_getenv(name.as_ptr())
                .as_ref()
                .map(|value| CStr::from_ptr(value).to_string_lossy().into_owned())
        }
    };
    let settings = Settings::read(variable)
        .inspect_err(|bad| log::write(format_args!("{bad}; running on kernel threads")))
        .ok()?;
    log::set_level(settings.log);
    runtime::io::workers::configure(settings.io);
    runtime::scheduler::batching::set_enabled(settings.batches);
    Some(settings)
}

static HAS_TRIED: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn has_tried() -> bool {
    HAS_TRIED.load(SeqCst)
}

/// Opens the gate, unless that has been tried.
#[inline]
pub fn switch_on() {
    if !has_tried() && !HAS_TRIED.swap(true, SeqCst) {
        // SAFETY: the calling thread's own errno.
        let errno = unsafe { &mut *libc::__errno_location() };
        let saved = *errno;
        if let Some(settings) = settings().filter(|settings| settings.rules.can_hook())
            && let Err(reason) = open_gate(settings)
        {
            log!(Warn, "running on kernel threads: {reason}");
        }
        *errno = saved;
    }
}

#[cold]
fn open_gate(settings: &Settings) -> Result<(), String> {
    if let Some(obstruction) = filters::obstruction() {
        return Err(obstruction.to_string());
    }
    let objects = host::Objects::loaded();
    if objects.has_sanitizer() {
        return Err("the program holds a sanitizer".into());
    } else if objects.glibc.is_empty() {
        return Err("glibc is not the C library".into());
    }
    let detours: Vec<_> = locks::detours()
        .chain(threads::detours())
        .chain(clocks::detours().map(|detour| Detour { only_reroutes: true, ..detour }))
        .collect();
    static OBSERVER: Observer = Observer {
        renamed: hooking::renamed,
        thread_ended: api::stop_if_alone,
        needs_fibers: api::is_used_by_fibers,
        unhook_all: hooking::unhook_all,
    };
    let host = Host {
        glibc: &objects.glibc,
        others: &objects.others,
        own_code: objects.own_code.clone(),
        audits: settings.audits,
        detours: &detours,
        // SAFETY: only reads the auxiliary vector.
        auxiliary: |key| unsafe { libc::getauxval(key) } as usize,
        observer: &OBSERVER,
    };
    // Another library's wrapper should not see a thread that the program did not ask for.
    let create = host.address_of("pthread_create").map_err(|fact| gate::Refusal::from(fact).to_string())?;
    // SAFETY: this is its type.
    let create = unsafe { std::mem::transmute::<usize, probes::Create>(create) };
    gate::open(&host, || probes::create_thread(create), probes::check_locks)
        .map_err(|refusal| refusal.to_string())?;
    if let Some(size) = settings.stack_size {
        set_default_stack_size(size);
    }
    Ok(())
}

fn set_default_stack_size(size: usize) {
    let mut attributes = MaybeUninit::uninit();
    // SAFETY: the first call initialises the attributes, and the last destroys them.
    unsafe {
        if pthread_getattr_default_np(attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), size);
            pthread_setattr_default_np(attributes.as_ptr());
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
}
