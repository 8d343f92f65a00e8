//! Notices a seccomp filter that the program installs before the gate is open. Under one that could harm
//! eastio's own calls, even asking whether there is a filter might end the process.

use libc::{c_int, c_long, sock_fprog};
use runtime::sync::{AtomicUsize, Relaxed};
use runtime::sys::Sysno;
use runtime::sys::filter::{self, Evaluator, Filter, Obstruction};
use runtime::sys::log::{self, Level};

use crate::{host, startup};

/// The number of a call that a filter obstructs, plus one, or 0.
static OBSTRUCTED: AtomicUsize = AtomicUsize::new(0);

type Syscall = unsafe extern "C" fn(c_long, usize, usize, usize, usize, usize, usize) -> c_long;
type Prctl = unsafe extern "C" fn(c_int, usize, usize, usize, usize) -> c_int;

/// The definition that a hook passes its calls to.
struct Next(&'static std::ffi::CStr, AtomicUsize);

static SYSCALL: Next = Next(c"syscall", AtomicUsize::new(0));
static PRCTL: Next = Next(c"prctl", AtomicUsize::new(0));

impl Next {
    /// An allocator makes such calls while it starts, when `dlsym` would call it back.
    fn get(&self) -> usize {
        match self.1.load(Relaxed) {
            0 => self.0.to_str().ok().and_then(host::glibc_symbol).expect("glibc has this function"),
            address => address,
        }
    }
}

pub fn resolve() {
    for next in [&SYSCALL, &PRCTL] {
        // SAFETY: the name ends in NUL.
        next.1.store(unsafe { libc::dlsym(libc::RTLD_NEXT, next.0.as_ptr()) } as usize, Relaxed);
    }
}

pub fn obstruction() -> Option<Obstruction> {
    Sysno::new(OBSTRUCTED.load(Relaxed).checked_sub(1)?).map(Obstruction)
}

/// Makes a call that may install a filter.
fn watch(number: c_long, arguments: [usize; 3], call: impl FnOnce() -> c_long) -> c_long {
    let Some(program) = filter::installed_by(number as usize, arguments).filter(|_| !startup::has_tried())
    else {
        return call();
    };
    let (mut evaluator, result) = (Evaluator::default(), call());
    if result < 0 {
        return result;
    }
    let filter = program.map_or(Filter::Strict, |address| {
        // SAFETY: the kernel has just read both.
        Filter::Program(unsafe {
            let program = &*(address as *const sock_fprog);
            std::slice::from_raw_parts(program.filter, program.len.into())
        })
    });
    if let Some(call) = evaluator.obstructed(filter) {
        OBSTRUCTED.store(call.id() as usize + 1, Relaxed);
    }
    if !evaluator.allows(filter, Sysno::write) {
        log::set_level(Level::Off);
    }
    result
}

/// # Safety
/// As for glibc's.
#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    // Choosing a function, and not calling one, leaves this a jump that takes no stack.
    let next = match SYSCALL.1.load(Relaxed) {
        address @ 1.. if !matches!(number, libc::SYS_seccomp | libc::SYS_prctl) => address,
        _ => watched_syscall as *const () as usize,
    };
    // SAFETY: the caller's arguments, and whatever was in the place of those that it left out.
    unsafe { std::mem::transmute::<usize, Syscall>(next)(number, a, b, c, d, e, f) }
}

#[inline(never)]
unsafe extern "C" fn watched_syscall(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    // SAFETY: as above.
    watch(number, [a, b, c], || unsafe {
        std::mem::transmute::<usize, Syscall>(SYSCALL.get())(number, a, b, c, d, e, f)
    })
}

/// # Safety
/// As for glibc's.
#[unsafe(no_mangle)]
unsafe extern "C" fn prctl(option: c_int, a: usize, b: usize, c: usize, d: usize) -> c_int {
    // SAFETY: as above.
    let next = move || unsafe { std::mem::transmute::<usize, Prctl>(PRCTL.get())(option, a, b, c, d) }.into();
    watch(libc::SYS_prctl, [option as usize, a, b], next) as c_int
}
