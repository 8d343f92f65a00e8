//! An object's unwind data, which says where its functions are.

use core::ops::Range;

use gimli::{BaseAddresses, EhFrame, EhFrameHdr, EndianSlice, NativeEndian, ParsedEhFrameHdr, UnwindSection};
use libc::{PT_GNU_EH_FRAME, PT_LOAD};

use super::Object;

type Bytes<'a> = EndianSlice<'a, NativeEndian>;

#[derive(PartialEq, Eq)]
pub struct Function {
    pub addresses: Range<usize>,
    pub has_landing_pads: bool,
}

pub struct UnwindTable<'a> {
    index: ParsedEhFrameHdr<Bytes<'a>>,
    frames: EhFrame<Bytes<'a>>,
    bases: BaseAddresses,
}

impl<'a> UnwindTable<'a> {
    pub fn of(object: &Object<'a>) -> Option<Self> {
        let (_, index) = object.segments(PT_GNU_EH_FRAME).next()?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(index.as_ptr() as u64);
        let index = EhFrameHdr::new(index, NativeEndian).parse(&bases, size_of::<usize>() as u8).ok()?;
        let frames_at = index.eh_frame_ptr().direct().ok()?;
        let frames = object.segments(PT_LOAD).find_map(|(_, segment)| {
            segment.get((frames_at as usize).checked_sub(segment.as_ptr() as usize)?..)
        })?;
        Some(Self { index, frames: EhFrame::new(frames, NativeEndian), bases: bases.set_eh_frame(frames_at) })
    }

    /// The last function that starts at or before `address`. It may end before that too.
    pub fn function_before(&self, address: usize) -> Option<Function> {
        let table = self.index.table()?;
        let offset = table.pointer_to_offset(table.lookup(address as u64, &self.bases).ok()?).ok()?;
        let entry = self.frames.fde_from_offset(&self.bases, offset, EhFrame::cie_from_offset).ok()?;
        let addresses = entry.initial_address() as usize..entry.end_address() as usize;
        (addresses.start <= address).then(|| Function { addresses, has_landing_pads: entry.lsda().is_some() })
    }
}
