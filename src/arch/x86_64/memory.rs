//! The memory functions that the compiler calls, private to the library.
//!
//! glibc's versions destroy the upper halves of the vector registers, which the gate does not save,
//! and the program may have replaced them with its own.

use core::arch::global_asm;

#[cfg(not(test))]
macro_rules! name {
    ($name:literal) => {
        $name
    };
}

/// Tests call the same code by other names, so that the harness and the expected results do not rest on it.
#[cfg(test)]
macro_rules! name {
    ($name:literal) => {
        concat!("tested_", $name)
    };
}

global_asm!(
    function!(name!("memmove")),
    symbol!(name!("memcpy")),
    "mov rax, rdi",
    "mov rcx, rdi",
    "sub rcx, rsi",
    "cmp rcx, rdx",
    "jb 5f", // the destination starts inside the source
    "neg rcx",
    "cmp rcx, 256",
    "jb 3f", // `rep movsb` is slow between near addresses
    "cmp rdx, 256",
    "jb 3f",
    "mov rcx, rdx",
    "rep movsb",
    "ret",
    "2:",
    "movups xmm0, [rsi]",
    "movups [rdi], xmm0",
    "add rsi, 16",
    "add rdi, 16",
    "3:",
    "sub rdx, 16",
    "jae 2b",
    "test dl, 8",
    "jz 8f",
    "mov rcx, [rsi]",
    "mov [rdi], rcx",
    "add rsi, 8",
    "add rdi, 8",
    "8:",
    "and edx, 7",
    "jz 7f",
    "4:",
    "mov cl, [rsi]",
    "mov [rdi], cl",
    "inc rsi",
    "inc rdi",
    "dec edx",
    "jnz 4b",
    "ret",
    "5:",
    "cmp rdx, 8",
    "jb 6f",
    "sub rdx, 8",
    "mov rcx, [rsi + rdx]",
    "mov [rdi + rdx], rcx",
    "jmp 5b",
    "6:",
    "sub rdx, 1",
    "jb 7f",
    "mov cl, [rsi + rdx]",
    "mov [rdi + rdx], cl",
    "jmp 6b",
    "7:",
    "ret",
    end_function!(name!("memmove")),
    //
    function!(name!("memset")),
    "mov r8, rdi",
    "movzx eax, sil",
    "cmp rdx, 512",
    "ja 4f", // below that, `rep stosb` takes longer to start than a loop to finish
    "mov rcx, 0x0101010101010101",
    "imul rax, rcx",
    "movq xmm0, rax",
    "punpcklqdq xmm0, xmm0",
    "jmp 3f",
    "2:",
    "movups [rdi], xmm0",
    "add rdi, 16",
    "3:",
    "sub rdx, 16",
    "jae 2b",
    "and edx, 15",
    "jz 5f",
    "4:",
    "mov rcx, rdx",
    "rep stosb",
    "5:",
    "mov rax, r8",
    "ret",
    end_function!(name!("memset")),
    //
    function!(name!("memcmp")),
    symbol!(name!("bcmp")),
    "xor eax, eax",
    "xor ecx, ecx",
    "2:",
    "cmp rcx, rdx",
    "je 3f",
    "movzx eax, byte ptr [rdi + rcx]",
    "movzx r8d, byte ptr [rsi + rcx]",
    "inc rcx",
    "sub eax, r8d",
    "jz 2b",
    "3:",
    "ret",
    end_function!(name!("memcmp")),
);

#[cfg(test)]
mod tests {
    use proptest::prelude::Rng;
    use proptest::test_runner::{RngAlgorithm, TestRng};

    use crate::arch::PAGE;
    use crate::sys::memory;

    type Move = unsafe extern "C" fn(*mut u8, *const u8, usize) -> *mut u8;
    type Compare = unsafe extern "C" fn(*const u8, *const u8, usize) -> i32;

    unsafe extern "C" {
        fn tested_memmove(to: *mut u8, from: *const u8, size: usize) -> *mut u8;
        fn tested_memcpy(to: *mut u8, from: *const u8, size: usize) -> *mut u8;
        fn tested_memset(to: *mut u8, byte: i32, size: usize) -> *mut u8;
        fn tested_memcmp(left: *const u8, right: *const u8, size: usize) -> i32;
        fn tested_bcmp(left: *const u8, right: *const u8, size: usize) -> i32;
    }

    /// Bytes on each side of a range, in which a stray write shows.
    const MARGIN: usize = 32;
    const LARGE: [usize; 5] = [1023, PAGE, PAGE + 1, 65_543, (1 << 20) + 13];

    /// Bytes of which no stretch repeats at any distance that the tests use.
    fn noise(size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        TestRng::deterministic_rng(RngAlgorithm::XorShift).fill_bytes(&mut bytes);
        bytes
    }

    /// Moves `size` bytes up by `distance`, and then down, and compares with glibc.
    fn check_move(function: Move, noise: &[u8], size: usize, distance: usize, misalignment: usize) {
        let (low, high) = (MARGIN + misalignment, MARGIN + misalignment + distance);
        let before = &noise[..high + size + MARGIN];
        for (from, to) in [(low, high), (high, low)] {
            let (mut actual, mut expected) = (before.to_vec(), before.to_vec());
            expected.copy_within(from..from + size, to);
            let base = actual.as_mut_ptr();
            // SAFETY: both ranges are inside `actual`.
            unsafe { assert_eq!(function(base.add(to), base.add(from), size), base.add(to)) };
            assert!(actual == expected, "{size} bytes from {from} to {to}");
        }
    }

    #[test]
    fn small_moves_are_exact_at_every_overlap_and_alignment() {
        let noise = noise(PAGE);
        // The method changes at a size of 256, and at a distance of 256.
        for size in 0..=300 {
            for distance in 0..=320 {
                let is_short = size <= 64 && distance <= 80;
                for misalignment in if is_short { 0..16 } else { 3..4 } {
                    check_move(tested_memmove, &noise, size, distance, misalignment);
                }
            }
            for misalignment in 0..16 {
                check_move(tested_memcpy, &noise, size, size + misalignment / 2, misalignment);
            }
        }
    }

    #[test]
    fn large_moves_are_exact() {
        let noise = noise(3 << 20);
        for size in LARGE {
            for distance in [0, 1, 7, 8, 15, 16, 255, 256, 257, size - 1, size, size + 300] {
                check_move(tested_memmove, &noise, size, distance, distance % 5);
            }
            check_move(tested_memcpy, &noise, size, size, 1);
        }
    }

    #[test]
    fn a_fill_sets_its_range_to_the_low_byte() {
        for size in (0..=600).chain(LARGE) {
            for start in MARGIN..MARGIN + 16 {
                for value in [0, 0x1a5, -1] {
                    let mut actual = vec![0x33; start + size + MARGIN];
                    let expected = [vec![0x33; start], vec![value as u8; size], vec![0x33; MARGIN]].concat();
                    let to = actual.as_mut_ptr().wrapping_add(start);
                    // SAFETY: the range is inside `actual`.
                    assert_eq!(unsafe { tested_memset(to, value, size) }, to);
                    assert!(actual == expected, "{size} bytes of {value} at {start}");
                }
            }
        }
    }

    #[test]
    fn the_first_difference_in_range_decides_as_unsigned_bytes() {
        let noise = noise(2 << 20);
        let small = (0..=70).flat_map(|size| (0..=size).map(move |at| (size, at)));
        for (size, at) in small.chain(LARGE.into_iter().flat_map(|size| [(size, size - 1), (size, size)])) {
            let (mut low, mut high) = (noise[..size + 2].to_vec(), noise[..size + 2].to_vec());
            low[at..at + 2].copy_from_slice(&[0x7f, 0xff]);
            high[at..at + 2].copy_from_slice(&[0x80, 0]);
            for (left, right) in [(&low, &high), (&high, &low)] {
                // SAFETY: both are longer than `size`.
                let call = |compare: Compare| unsafe { compare(left.as_ptr(), right.as_ptr(), size) };
                let expected = left[..size].cmp(&right[..size]);
                assert_eq!(call(tested_memcmp).cmp(&0), expected, "{size} bytes that differ at {at}");
                assert_eq!(call(tested_bcmp) == 0, expected.is_eq(), "{size} bytes that differ at {at}");
            }
        }
    }

    /// A stray read leaves no trace in a margin, but here it faults.
    #[test]
    fn nothing_is_read_beyond_a_range_that_borders_a_guard() {
        let page = memory::map(3 * PAGE).unwrap() + PAGE;
        // SAFETY: the mapping is new, and every range is inside its middle page.
        unsafe {
            memory::guard(page - PAGE, PAGE).unwrap();
            memory::guard(page + PAGE, PAGE).unwrap();
            for size in (0..=600).chain([PAGE - 300, PAGE - 1]) {
                let (first, last) = (page as *mut u8, (page + PAGE - size) as *mut u8);
                for (from, to) in [(first, last), (last, first)] {
                    tested_memset(to, 0, size);
                    tested_memset(from, 0xa5, size);
                    tested_memmove(to, from, size);
                    assert_eq!(tested_memcmp(to, from, size), 0);
                }
            }
        }
    }
}
