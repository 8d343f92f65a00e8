//! Hooks that glibc's own version of a function stands behind.
//!
//! redhook's `real!` cannot ask for a symbol's version, and takes a lock that an allocator's first
//! call may already hold. Hooks that need either use `interpose!`.

use std::ffi::CStr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// The next definition of a symbol after this library's.
pub struct Next {
    name: &'static CStr,
    /// Needed where an older version with another layout exists.
    version: Option<&'static CStr>,
    address: AtomicUsize,
}

impl Next {
    pub const fn new(name: &'static str, version: Option<&'static CStr>) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("a name ends in NUL") };
        Self { name, version, address: AtomicUsize::new(0) }
    }

    #[inline]
    pub fn address(&self) -> usize {
        match self.address.load(Relaxed) {
            0 => self.resolve().unwrap_or_else(|| panic!("glibc has no {:?}", self.name)),
            address => address,
        }
    }

    #[cold]
    pub fn resolve(&self) -> Option<usize> {
        // SAFETY: both strings end in NUL.
        let address = unsafe {
            let versioned = self
                .version
                .map(|version| libc::dlvsym(libc::RTLD_NEXT, self.name.as_ptr(), version.as_ptr()));
            versioned
                .filter(|address| !address.is_null())
                .unwrap_or_else(|| libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr()))
        };
        self.address.store(address as usize, Relaxed);
        (!address.is_null()).then_some(address as usize)
    }
}

/// Exports functions that return an `int`, and defines `resolve`, which looks up what stands behind them.
/// In a body, `next` calls glibc's function with the same arguments.
macro_rules! interpose {
    ($(fn $name:ident $(@ $version:literal)? ($($argument:ident: $kind:ty),*) |$next:ident| $body:expr;)+) => {
        $(
            mod $name {
                pub static NEXT: $crate::next::Next =
                    $crate::next::Next::new(concat!(stringify!($name), "\0"), $crate::next::interpose!(@version $($version)?));
            }

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $kind),*) -> libc::c_int {
                // SAFETY: the address is that of the function of the same name, and the arguments are the caller's.
                let $next = move || unsafe {
                    std::mem::transmute::<usize, unsafe extern "C" fn($($kind),*) -> libc::c_int>($name::NEXT.address())($($argument),*)
                };
                $body
            }
        )+

        /// A look-up takes the loader's lock, which could deadlock once there are threads.
        pub fn resolve() {
            $($name::NEXT.resolve();)+
        }
    };
    (@version) => { None };
    (@version $version:literal) => { Some($version) };
}

pub(crate) use interpose;
