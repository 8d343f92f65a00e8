use super::*;

const AT: usize = 0x1000;
const GLIBC: Maker = Maker::Glibc(Landmarks { raw_call: 0, fatal_error: Some(AT + 99) }, Traits::empty());
/// mov eax, 1
const NUMBER: [u8; 5] = [0xb8, 1, 0, 0, 0];
/// test esi, esi; je +2; jmp rdx
const SWITCH: [u8; 6] = [0x85, 0xf6, 0x74, 2, 0xff, 0xe2];

/// The unwind data covers all but the last `padding` bytes.
fn findings(maker: Maker, parts: &[&[u8]], padding: usize) -> Findings {
    let code = parts.concat();
    let candidates: Vec<_> = memchr::memmem::find_iter(&code, &SYSCALL).collect();
    let extent = Extent { code: &code, address: AT, length: code.len() - padding, has_landing_pads: false };
    let mut findings = Findings::default();
    plan(extent, &candidates, maker, |number| number != 39, &mut findings);
    findings
}

fn routes(maker: Maker, parts: &[&[u8]], padding: usize) -> Vec<(Range<usize>, Route)> {
    let Findings { sites, uncaught } = findings(maker, parts, padding);
    assert_eq!(uncaught, None);
    sites.iter().map(|site| (site.moved.start - AT..site.moved.end - AT, site.route)).collect()
}

fn window(parts: &[&[u8]], padding: usize) -> Range<usize> {
    let [(moved, Route::Window)] = &routes(GLIBC, parts, padding)[..] else { panic!("not one window") };
    moved.clone()
}

#[test]
fn a_window_takes_the_instruction_before() {
    assert_eq!(window(&[&NUMBER, &SYSCALL, &[0xc3]], 0), 0..7);
}

#[test]
fn a_window_takes_the_instruction_after_when_a_branch_lands_on_the_call() {
    // mov eax, 39; again: syscall; cmp rax, -4; je again
    assert_eq!(window(&[&[0xb8, 39, 0, 0, 0], &SYSCALL, &[0x48, 0x83, 0xf8, 0xfc, 0x74, 0xf8]], 0), 5..11);
}

#[test]
fn a_window_takes_a_return_and_the_padding_after_it() {
    assert_eq!(window(&[&SYSCALL, &[0xc3, 0x0f, 0x1f, 0]], 3), 0..5);
    // xor eax, eax; syscall; rep ret
    assert_eq!(window(&[&[0x31, 0xc0], &SYSCALL, &[0xf3, 0xc3]], 0), 0..6);
}

#[test]
fn a_window_leaves_an_instruction_whose_prefix_a_branch_skips() {
    // je +1; lock inc dword ptr [rdi]; syscall; mov rdi, rax
    assert_eq!(window(&[&[0x74, 1, 0xf0, 0xff, 7], &SYSCALL, &[0x48, 0x89, 0xc7]], 0), 5..10);
}

#[test]
fn code_may_run_on_past_its_unwind_data() {
    assert_eq!(window(&[&NUMBER, &SYSCALL, &[0xc3]], 3), 0..7);
}

#[test]
fn leaves_a_call_that_is_not_needed_and_the_return_from_a_signal() {
    assert_eq!(routes(GLIBC, &[&[0xb8, 39, 0, 0, 0], &SYSCALL, &[0xc3]], 0), []);
    assert_eq!(routes(Maker::Other, &[&SIGNAL_RETURN], 0), []);
}

#[test]
fn ignores_the_same_bytes_inside_another_instruction() {
    assert_eq!(routes(Maker::Other, &[&[0xb9], &SYSCALL, &[0, 0, 0xc3]], 0), []);
}

#[test]
fn vectors_are_dead_only_in_a_function_that_calls_the_fatal_error_and_uses_none() {
    let are_dead = |callee: u8, rest: &[u8]| {
        let parts = [&NUMBER[..], &SYSCALL, &[0xe8, callee - 12, 0, 0, 0], rest, &[0xc3]];
        findings(GLIBC, &parts, 0).sites[0].traits.contains(Traits::DEAD_VECTORS)
    };
    assert!(are_dead(99, &[]));
    assert!(!are_dead(98, &[]));
    // movups [rdi], xmm0
    assert!(!are_dead(99, &[0x0f, 0x11, 0x07]));
}

#[test]
fn glibc_gets_no_trap() {
    // again: syscall; jmp again
    let parts = [&SYSCALL[..], &[0xeb, 0xfc]];
    assert_eq!(findings(GLIBC, &parts, 0).uncaught, Some(AT));
    assert_eq!(routes(Maker::Other, &parts, 0), [(0..2, Route::Trap)]);
}

#[test]
fn finds_a_displacement_from_the_instruction_pointer() {
    // lea rdi, [rip + 16]; syscall
    let found = findings(GLIBC, &[&[0x48, 0x8d, 0x3d, 16, 0, 0, 0], &SYSCALL], 0);
    assert_eq!(found.sites[0].displacement, Some(3));
}

#[test]
fn beside_a_jump_table_a_jump_covers_only_one_instruction() {
    // mov edi, ebx
    let with_number = [&SWITCH[..], &NUMBER, &[0x89, 0xdf], &SYSCALL, &[0xc3]];
    assert_eq!(routes(Maker::Other, &with_number, 0), [(6..15, Route::Ahead)]);
    // xor eax, eax; syscall; mov rdi, rax; ret
    let short = [0x31, 0xc0, 0x0f, 5, 0x48, 0x89, 0xc7, 0xc3];
    assert_eq!(routes(Maker::Other, &[&short], 0), [(0..7, Route::Window)]);
    assert_eq!(routes(Maker::Other, &[&SWITCH, &short], 0), [(8..10, Route::Trap)]);
}

#[test]
fn a_hop_uses_the_padding_after_a_function_or_a_long_nop() {
    let (call, nop) = ([0x31, 0xc0, 0x0f, 5, 0xc3], [0x0f, 0x1f, 0x80, 0, 0, 0, 0]);
    let after = routes(Maker::Other, &[&call, &[0xcc; 11]], 11);
    assert_eq!(after, [(2..4, Route::Hop { to: AT + 5, nop_end: None })]);
    let inside = routes(Maker::Other, &[&nop, &call], 0);
    assert_eq!(inside, [(9..11, Route::Hop { to: AT + 2, nop_end: Some(AT + 7) })]);
}

#[test]
fn what_no_path_reaches_is_never_patched() {
    // jmp over; what looks like a call; over: ret
    let Findings { sites, uncaught } = findings(Maker::Other, &[&[0xeb, 7], &NUMBER, &SYSCALL, &[0xc3]], 0);
    assert_eq!((sites, uncaught), (vec![], Some(AT + 7)));
    assert_eq!(routes(Maker::Other, &[&[0xc3], &SYSCALL, &[0, 0]], 0), []);
}

#[test]
fn a_case_of_a_jump_table_is_code() {
    assert_eq!(routes(Maker::Other, &[&[0xff, 0xe2], &NUMBER, &SYSCALL, &[0xc3]], 0), [(2..9, Route::Ahead)]);
}
