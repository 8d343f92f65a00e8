//! The floating-point environment and the wide vector registers, which a stack switch does not save.

use core::arch::asm;
use core::arch::x86_64::{__cpuid, __cpuid_count};
use core::mem::MaybeUninit;

use super::site::Traits;
use crate::sync::{AtomicBool, AtomicU32, Relaxed};

/// Rounding modes, exception masks and exception flags: MXCSR, then the x87 control word and flags.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Environment(u64);

impl Environment {
    pub const DEFAULT: Self = Self(0x1f80 | 0x37f << 32);

    #[inline]
    pub fn read() -> Self {
        let (mut mxcsr, mut x87_control) = (MaybeUninit::<u32>::uninit(), MaybeUninit::<u16>::uninit());
        let x87_status: u16;
        // SAFETY: fills in two locals.
        unsafe {
            asm!(
                "stmxcsr [{}]", "fnstcw [{}]", "fnstsw ax",
                in(reg) &raw mut mxcsr, in(reg) &raw mut x87_control, out("ax") x87_status,
                options(nostack, preserves_flags),
            );
            Self(
                u64::from(mxcsr.assume_init())
                    | u64::from(x87_control.assume_init()) << 32
                    | u64::from(x87_status as u8) << 48,
            )
        }
    }

    /// Installs this environment in place of `current`.
    #[inline]
    pub fn replace(self, current: Self) {
        if self != current {
            self.load(current);
        }
    }

    #[inline(never)]
    fn load(self, current: Self) {
        // SAFETY: the value came from the processor, and the runtime does no floating-point arithmetic.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &self.0, options(nostack, readonly)) };
        if self.0 >> 32 != current.0 >> 32 {
            const EMPTY_TAGS: u32 = 0xffff;
            let image = [u32::from((self.0 >> 32) as u16), (self.0 >> 48) as u32, EMPTY_TAGS, 0, 0, 0, 0];
            // SAFETY: as above; the x87 stack is empty at every call.
            unsafe { asm!("fnclex", "fldenv [{}]", in(reg) &image, options(nostack, readonly)) };
        }
    }
}

const X87: u32 = 1;
const LEGACY: u32 = 0b11;
const UPPER_YMM: u32 = 1 << 2;
const UPPER_ZMM: u32 = 1 << 6;
const AVX512: u32 = 0b111 << 5;
const PROTECTION_KEYS: u32 = 1 << 9;
const TILE_CONFIGURATION: u32 = 1 << 17;
pub(super) const TILE_DATA: u32 = 1 << 18;
const HEADER: core::ops::Range<usize> = 512..576;

/// The `xsave` components that are enabled and that we care for.
static COMPONENTS: AtomicU32 = AtomicU32::new(LEGACY);
static IMAGE_SIZE: AtomicU32 = AtomicU32::new(HEADER.end as u32);
static HAS_KEYS: AtomicBool = AtomicBool::new(false);
static REPORTS_USE: AtomicBool = AtomicBool::new(false);

fn xgetbv(register: u32) -> u32 {
    let low;
    // SAFETY: `detect` checks for each register before it is read.
    unsafe { asm!("xgetbv", in("ecx") register, out("eax") low, out("edx") _, options(nomem, nostack)) };
    low
}

/// Asks the processor what it has. False if it lacks `xsave`.
pub fn detect() -> bool {
    const OSXSAVE: u32 = 1 << 27;
    if __cpuid(1).ecx & OSXSAVE == 0 {
        return false;
    }
    let components = xgetbv(0) & (LEGACY | UPPER_YMM | AVX512 | PROTECTION_KEYS);
    COMPONENTS.store(components, Relaxed);
    const OSPKE: u32 = 1 << 4;
    HAS_KEYS.store(components & PROTECTION_KEYS != 0 && __cpuid_count(7, 0).ecx & OSPKE != 0, Relaxed);
    REPORTS_USE.store(__cpuid_count(0xd, 1).eax & 4 != 0, Relaxed);
    if components != LEGACY {
        let last = __cpuid_count(0xd, components.ilog2());
        IMAGE_SIZE.store(last.ebx + last.eax, Relaxed);
    }
    true
}

/// The components and the size of the image that `save_all` writes.
pub(super) fn image_layout() -> (u32, usize) {
    (COMPONENTS.load(Relaxed), IMAGE_SIZE.load(Relaxed) as usize)
}

/// # Safety
/// `image` is aligned to 64 and as large as `image_layout` says.
pub(super) unsafe fn save(image: *mut u8, components: u32) {
    // SAFETY: by the caller's promise.
    unsafe {
        image.add(HEADER.start).write_bytes(0, HEADER.len());
        asm!("xsave64 [{}]", in(reg) image, in("eax") components, in("edx") 0, options(nostack));
    }
}

#[inline(always)]
pub(super) fn has_protection_keys() -> bool {
    HAS_KEYS.load(Relaxed)
}

/// Whether the calling thread has AMX tiles set up.
pub fn tiles_in_use() -> bool {
    REPORTS_USE.load(Relaxed) && xgetbv(1) & (TILE_CONFIGURATION | TILE_DATA) != 0
}

/// Whether the caller at a site with these traits may have values in registers that the gate does not
/// save. The runtime's own code leaves them alone, but another fiber would not.
#[inline(always)]
pub fn has_other_live_registers(site: Traits) -> bool {
    site.intersects(Traits::INLINE | Traits::WIDE_VECTORS | Traits::MAYBE_WIDE) && {
        let in_use = if REPORTS_USE.load(Relaxed) { xgetbv(1) } else { COMPONENTS.load(Relaxed) };
        let live =
            if site.contains(Traits::INLINE) { X87 | UPPER_YMM | AVX512 } else { UPPER_YMM | UPPER_ZMM };
        site.contains(Traits::WIDE_VECTORS) || in_use & live != 0
    }
}

/// Runs `work`, which switches fibers, and then puts those registers back.
#[cold]
#[inline(never)]
pub fn keeping_other_registers(work: impl FnOnce()) {
    #[repr(align(64))]
    struct Image(MaybeUninit<[u8; 2688]>);

    let components = COMPONENTS.load(Relaxed) & (X87 | UPPER_YMM | AVX512);
    let mut image = Image(MaybeUninit::uninit());
    // SAFETY: the image reaches to the end of the AVX-512 state. The next fiber expects an empty x87 stack.
    unsafe {
        save(image.0.as_mut_ptr().cast(), components);
        asm!("emms", options(nomem, nostack));
        if components & UPPER_YMM != 0 {
            asm!("vzeroupper", options(nomem, nostack));
        }
    }
    work();
    // SAFETY: the image was written above; compiled code here uses none of these components.
    unsafe { asm!("xrstor64 [{}]", in(reg) &image, in("eax") components, in("edx") 0, options(nostack)) };
}
