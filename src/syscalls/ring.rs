//! `io_uring`. A ring's requests belong to the kernel thread that submits them, and can close and change
//! descriptors. So they are read before the kernel gets them.

use alloc::collections::BTreeMap;

use super::{Call, signal};
use crate::io::{closing, facts};
use crate::outcome::Outcome;
use crate::signal::mask;
use crate::sync::{AtomicBool, GlobalLock, Rank, Relaxed};
use crate::sys::{Errno, Result, user};

// Flags of `io_uring_setup`.
const SQPOLL: u32 = 1 << 1;
const SQE128: u32 = 1 << 10;
const NO_MMAP: u32 = 1 << 14;
const NO_SQARRAY: u32 = 1 << 16;
const KNOWN_FLAGS: u32 = (1 << 19) - 1;
// Flags of `io_uring_enter`.
const GETEVENTS: i32 = 1;
const EXT_ARG: i32 = 1 << 3;
const REGISTERED_RING: i32 = 1 << 4;
const EXT_ARG_REG: i32 = 1 << 6;

const OFFSET_OF_ENTRIES: usize = 0x1000_0000;
const RESIZE_RINGS: u8 = 33;

/// A ring's submission queue.
#[derive(Clone, Copy)]
struct Queue {
    flags: u32,
    size: u32,
    /// Offsets in `control`.
    head: u32,
    array: u32,
    /// Where the program has mapped its two parts, or 0.
    control: usize,
    entries: usize,
}

/// By descriptor.
static QUEUES: GlobalLock<{ Rank::Rings as usize }, BTreeMap<i32, Queue>> = GlobalLock::new(BTreeMap::new());
static HAS_RINGS: AtomicBool = AtomicBool::new(false);

pub fn set_up(call: &mut Call) -> Outcome {
    let fd = call.forward()?;
    let [size, _, flags, _, _, _, _, _, _, _, head, _, _, _, _, _, array] =
        user::read::<[u32; 17]>(call.arguments[1])?;
    HAS_RINGS.store(true, Relaxed);
    QUEUES.lock().insert(fd as i32, Queue { flags, size, head, array, control: 0, entries: 0 });
    // A thread of the kernel's takes such a ring's requests, with no call.
    if flags & (SQPOLL | NO_MMAP | !KNOWN_FLAGS) != 0 {
        closing::distrust_all();
    }
    Ok(fd)
}

/// Called after each `mmap`.
#[inline]
pub fn note_mapping(call: &Call, address: usize) {
    if HAS_RINGS.load(Relaxed)
        && call.int(3) & libc::MAP_ANONYMOUS == 0
        && let Some(queue) = QUEUES.lock().get_mut(&call.int(4))
    {
        match call.arguments[5] {
            0 => queue.control = address,
            OFFSET_OF_ENTRIES => queue.entries = address,
            _ => {}
        }
    }
}

pub fn register(call: &mut Call) -> Outcome {
    if call.arguments[1] as u8 == RESIZE_RINGS {
        closing::distrust_all();
    }
    call.forward()
}

pub fn enter(call: &mut Call) -> Outcome {
    let ([_, count, _, _, extra, size], flags) = (call.arguments, call.int(3));
    if count as u32 != 0 && !facts::are_distrusted() {
        let queue = QUEUES.lock().get(&call.int(0)).copied().filter(|_| flags & REGISTERED_RING == 0);
        if queue.is_none_or(|queue| queue.read_requests(count as u32).is_err()) {
            closing::distrust_all();
        }
    }
    let (mask_at, size) = match flags & (GETEVENTS | EXT_ARG | EXT_ARG_REG) {
        GETEVENTS => (extra, size),
        kind if kind == GETEVENTS | EXT_ARG => {
            user::read::<[usize; 2]>(extra).map_or((0, 0), |[mask_at, size]| (mask_at, size as u32 as usize))
        }
        _ => (0, 0),
    };
    mask::during(call.fiber, signal::read_mask(mask_at, size).unwrap_or(None), || call.forward())
}

impl Queue {
    /// The kernel takes at most `count`. Any beyond the queue's tail are old ones, which do no harm here.
    fn read_requests(&self, count: u32) -> Result<()> {
        let head = user::read::<u32>(self.control + self.head as usize)?;
        let entry_size = if self.flags & SQE128 == 0 { 64 } else { 128 };
        (0..count.min(self.size)).try_for_each(|ahead| {
            let mut index = head.wrapping_add(ahead) % self.size;
            if self.flags & NO_SQARRAY == 0 {
                index = user::read(self.control + self.array as usize + index as usize * size_of::<u32>())?;
            }
            prepare_for(user::read(self.entries + (index % self.size) as usize * entry_size)?)
        })
    }
}

/// Takes the start of a `struct io_uring_sqe`. Fails if it cannot tell which descriptor that affects.
fn prepare_for(request: [u32; 12]) -> Result<()> {
    const SENDMSG: u8 = 9;
    const CLOSE: u8 = 19;
    const EPOLL_CTL: u8 = 29;
    const URING_CMD: u8 = 46;
    const SENDMSG_ZC: u8 = 48;
    const FIXED_FD_INSTALL: u8 = 54;
    const FIRST_UNKNOWN: u8 = 63;
    const FIXED_FILE: u8 = 1;
    let ([operation, flags, ..], fd, fixed_slot) = (request[0].to_ne_bytes(), request[1] as i32, request[11]);
    match operation {
        CLOSE if fixed_slot != 0 => {}
        // The last can set a socket's options.
        CLOSE | EPOLL_CTL | URING_CMD if flags & FIXED_FILE == 0 => closing::distrust(fd),
        URING_CMD | FIRST_UNKNOWN.. => return Err(Errno::OPNOTSUPP),
        SENDMSG | SENDMSG_ZC | FIXED_FD_INSTALL => facts::share_all(),
        _ => {}
    }
    Ok(())
}
