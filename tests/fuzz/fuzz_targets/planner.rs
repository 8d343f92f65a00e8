//! Plans any bytes as a function. Each site must be safe to move, and its stub must do what it did.

#![no_main]

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Instruction};
use runtime::arch::site::{self, Landmarks, STUB_SIZE, Site};

const AT: usize = 0x7000_0000_0000;
const STUB: usize = AT + (1 << 20);
const GATE: usize = AT + (2 << 20);
/// Two `lea` and a `jmp`, before the stub's own `syscall`.
const GATE_CALL: usize = 3;

fn decode(code: &[u8], address: usize) -> Vec<Instruction> {
    Decoder::with_ip(64, code, address as u64, DecoderOptions::NONE).into_iter().collect()
}

fn check(site: &Site, code: &[u8], function: &[Instruction]) {
    let (start, end) = (site.moved.start as u64, site.moved.end as u64);
    let bytes = &code[site.moved.start - AT..site.moved.end - AT];
    assert!(site::jump(site.moved.start, STUB).unwrap().len() <= bytes.len(), "the jump does not fit");
    assert!(
        function.iter().all(|one| !(start + 1..end).contains(&one.near_branch_target())),
        "a branch lands inside"
    );

    let mut moved: Vec<_> = function.iter().filter(|one| (start..end).contains(&one.ip())).collect();
    assert_eq!(moved[0].ip(), start, "it starts inside an instruction");
    let returns = moved.iter().position(|one| one.code() == Code::Retnq);
    moved.truncate(returns.map_or(moved.len(), |last| last + 1));
    assert!(returns.is_some() || moved.last().unwrap().next_ip() == end, "it ends inside an instruction");

    // A displacement may be out of reach.
    let Some(stub) = site.stub(bytes, STUB, GATE) else { return };
    assert_eq!(stub.len(), STUB_SIZE);
    let mut stub = decode(&stub, STUB).into_iter();
    for original in moved {
        if original.ip() == site.address as u64 {
            assert_eq!(original.code(), Code::Syscall);
            assert_eq!(stub.nth(GATE_CALL - 1).unwrap().near_branch_target(), GATE as u64);
        } else {
            assert!(matches!(original.flow_control(), FlowControl::Next | FlowControl::Return));
        }
        // The comparison leaves out where an instruction is, but not what its displacement reaches.
        assert_eq!(stub.next().as_ref(), Some(original));
    }
    assert!(returns.is_some() || stub.next().unwrap().near_branch_target() == end, "it does not jump back");
}

libfuzzer_sys::fuzz_target!(|code: &[u8]| {
    let Ok(sites) =
        site::plan(code, AT, Landmarks { raw_call: AT, fatal_error: Some(AT) }, |number| number % 2 == 0)
    else {
        return;
    };
    assert!(sites.is_sorted_by(|one, next| one.moved.end <= next.moved.start), "two sites overlap");
    let function = decode(code, AT);
    sites.iter().for_each(|site| check(site, code, &function));
});
