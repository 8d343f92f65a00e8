//! Hooks that are reached by a jump written into glibc's own function when the gate opens.
//!
//! An exported symbol would catch the callers of every version of a function, whatever their ABI,
//! and miss those who find it through libc's handle. It would also cost a process that stays native.

/// Defines hooks for functions that return an `int`, and `detours`, which lists them.
/// In a body, `next` calls glibc's function with the same arguments.
macro_rules! detours {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) |$next:ident| $body:expr;)+) => {
        pub fn detours() -> impl Iterator<Item = runtime::gate::Detour> {
            [$({
                static ORIGINAL: runtime::sync::AtomicUsize = runtime::sync::AtomicUsize::new(0);
                unsafe extern "C" fn $name($($argument: $kind),*) -> libc::c_int {
                    type Function = unsafe extern "C" fn($($kind),*) -> libc::c_int;
                    // SAFETY: the gate stored the function's stub before it wrote the jump to here.
                    let $next = move || unsafe {
                        std::mem::transmute::<usize, Function>(ORIGINAL.load(runtime::sync::Relaxed))($($argument),*)
                    };
                    $body
                }
                runtime::gate::Detour { name: stringify!($name), hook: $name as *const () as usize, original: &ORIGINAL, only_reroutes: false }
            }),+].into_iter()
        }
    };
}

pub(crate) use detours;
