//! Plans any bytes as a function. By another decoder's reading, each site must be safe to move, and its
//! stub must do what it did.

#![no_main]

use std::collections::BTreeMap;

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Instruction};
use runtime::arch::site::{self, Extent, Findings, Landmarks, Maker, Route, SYSCALL, Site, Traits};

const AT: usize = 0x7000_0000_0000;
const STUB: usize = AT + (1 << 20);
const GATE: usize = AT + (2 << 20);
/// Two `lea` and a `jmp`, before the stub's own `syscall`.
const GATE_CALL: usize = 3;

fn decode(code: &[u8], address: usize) -> Vec<Instruction> {
    Decoder::with_ip(64, code, address as u64, DecoderOptions::NONE).into_iter().collect()
}

/// The instructions that direct branches lead to from the start. `None` if the processor would refuse one.
fn reachable(code: &[u8]) -> Option<BTreeMap<u64, Instruction>> {
    let (mut found, mut entries) = (BTreeMap::new(), vec![AT as u64]);
    while let Some(at) = entries.pop() {
        let Some(rest) = code.get((at as usize).wrapping_sub(AT)..).filter(|rest| !rest.is_empty()) else {
            continue;
        };
        let one = Decoder::with_ip(64, rest, at, DecoderOptions::NONE).decode();
        if one.is_invalid() {
            return None;
        } else if found.insert(at, one).is_none() {
            let goes_on = matches!(
                one.flow_control(),
                FlowControl::Next | FlowControl::ConditionalBranch | FlowControl::Call
            );
            entries.extend((goes_on && one.code() != Code::Hlt).then_some(one.next_ip()));
            entries.push(one.near_branch_target());
        }
    }
    Some(found)
}

fn check(site: &Site, code: &[u8], function: &BTreeMap<u64, Instruction>) {
    let (start, end) = (site.moved.start as u64, site.moved.end as u64);
    let bytes = &code[site.moved.start - AT..site.moved.end - AT];
    if site.route == Route::Window {
        assert!(
            site::jump(site.moved.start, STUB).unwrap().bytes.len() <= bytes.len(),
            "the jump does not fit"
        );
        let is_entered = function.values().any(|one| (start + 1..end).contains(&one.near_branch_target()));
        assert!(!is_entered, "a branch lands inside");
    }
    let mut moved = decode(bytes, site.moved.start);
    let returns = moved.iter().position(|one| one.code() == Code::Retnq);
    moved.truncate(returns.map_or(moved.len(), |last| last + 1));

    // A displacement may be out of reach.
    let Some(stub) = site.stub(bytes, STUB, GATE).filter(|_| !moved.iter().any(Instruction::is_invalid))
    else {
        return;
    };
    let mut stub = decode(&stub, STUB).into_iter();
    for original in moved {
        if original.ip() == site.address as u64 {
            assert_eq!(original.code(), Code::Syscall);
            assert_eq!(stub.nth(GATE_CALL - 1).unwrap().near_branch_target(), GATE as u64);
        } else {
            assert_eq!(original.near_branch_target(), 0, "a branch has moved");
        }
        // The comparison leaves out where an instruction is, but not what its displacement reaches.
        assert_eq!(stub.next(), Some(original));
    }
    assert!(returns.is_some() || stub.next().unwrap().near_branch_target() == end, "it does not jump back");
}

libfuzzer_sys::fuzz_target!(|code: &[u8]| {
    let candidates: Vec<_> = (0..code.len()).filter(|&at| code[at..].starts_with(&SYSCALL)).collect();
    let glibc = Maker::Glibc(Landmarks { raw_call: AT, fatal_error: Some(AT) }, Traits::empty());
    for maker in [glibc, Maker::Other] {
        let (extent, mut findings) =
            (Extent { code, address: AT, length: code.len(), has_landing_pads: false }, Findings::default());
        site::plan(extent, &candidates, maker, |number| number % 2 == 0, &mut findings);
        let mut patches: Vec<_> =
            findings.sites.iter().flat_map(|site| site.patches(STUB).unwrap()).collect();
        patches.sort_by_key(|patch| patch.address);
        assert!(
            patches.is_sorted_by(|one, next| one.address + one.bytes.len() <= next.address),
            "two patches overlap"
        );
        assert!(
            findings.sites.is_sorted_by(|one, next| one.moved.end <= next.moved.start),
            "two sites overlap"
        );
        if let Some(function) = reachable(code) {
            findings.sites.iter().for_each(|site| check(site, code, &function));
        }
    }
});
