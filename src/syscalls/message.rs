//! The `send` and `recv` families.

use libc::{
    MSG_DONTWAIT, MSG_ERRQUEUE, MSG_NOSIGNAL, MSG_OOB, MSG_PEEK, MSG_WAITALL, MSG_WAITFORONE, cmsghdr,
    mmsghdr, msghdr,
};

use super::Call;
use super::vector::Buffers;
use crate::io::{Descriptor, Event, Kind, Transfer, cork, tracking};
use crate::outcome::{CannotPark, Outcome};
use crate::sys::{Sysno, user};

const MOST_MESSAGES: usize = 1024;

/// Moves some of what follows the first `done` bytes, with no address or control data.
#[inline(always)]
pub fn attempt(call: &Call, fd: i32, event: Event, buffers: Buffers, done: usize, flags: i32) -> Outcome {
    // The kernel raises no SIGPIPE for a call that has already sent something.
    let flags =
        (flags | MSG_DONTWAIT | if done > 0 && event == Event::Write { MSG_NOSIGNAL } else { 0 }) as usize;
    let (flat, scattered) = if event == Event::Read {
        (Sysno::recvfrom, Sysno::recvmsg)
    } else {
        (Sysno::sendto, Sysno::sendmsg)
    };
    if let (Buffers::Flat { address, length }, 0) = (buffers, done) {
        return call.at_once(flat, [fd as usize, address, length, flags, 0, 0]);
    }
    buffers.after(done, |segments, count| {
        // SAFETY: zeros are an empty message.
        let mut header =
            msghdr { msg_iov: segments as *mut _, msg_iovlen: count, ..unsafe { core::mem::zeroed() } };
        call.at_once(scattered, [fd as usize, &raw mut header as usize, flags, 0, 0, 0])
    })
}

/// What `sendto`, `sendmsg`, `recvfrom` and `recvmsg` have in common.
struct Message {
    buffers: Buffers,
    /// Which argument holds the flags.
    flags_at: usize,
    flags: i32,
    has_address: bool,
    control: (usize, usize),
}

impl Message {
    #[inline]
    fn of(call: &Call) -> Outcome<Self> {
        let [_, address, length, _, peer, _] = call.arguments;
        if call.is(Sysno::sendto) || call.is(Sysno::recvfrom) {
            return Ok(Self {
                buffers: Buffers::Flat { address, length },
                flags_at: 3,
                flags: call.int(3),
                has_address: peer != 0,
                control: (0, 0),
            });
        }
        let header: msghdr = user::read(address)?;
        Ok(Self {
            buffers: Buffers::Scattered { segments: header.msg_iov as usize, count: header.msg_iovlen },
            flags_at: 2,
            flags: call.int(2),
            has_address: !header.msg_name.is_null() && header.msg_namelen != 0,
            control: (header.msg_control as usize, header.msg_controllen),
        })
    }

    /// The first attempt is the program's own call, so that the address and control data go once.
    #[inline(always)]
    fn transfer(&self, call: &Call, socket: &Descriptor, transfer: Transfer) -> Outcome {
        socket.block_on(transfer, |fd, done| {
            let flags = self.flags | cork::flags(call.fiber);
            if done > 0 {
                return attempt(call, fd, transfer.event, self.buffers, done, flags);
            }
            let mut arguments = call.arguments;
            arguments[0] = fd as usize;
            arguments[self.flags_at] = (flags | MSG_DONTWAIT) as usize;
            call.at_once(call.name(), arguments)
        })
    }
}

/// The socket, if the runtime knows how to wait for it.
#[inline]
fn socket_to_wait_for(call: &Call, flags: i32) -> Outcome<Option<Descriptor>> {
    match call.descriptor() {
        Some(socket)
            if socket.kind().is_opaque()
                && flags & MSG_DONTWAIT == 0
                && socket.is_nonblocking() == Ok(false) =>
        {
            Err(CannotPark)
        }
        socket => Ok(socket.filter(|socket| socket.kind().is_socket())),
    }
}

pub fn receive(call: &mut Call) -> Outcome {
    let Some(message) =
        Message::of(call).ok().filter(|message| message.flags & (MSG_OOB | MSG_ERRQUEUE) == 0)
    else {
        tracking::distrust_short_reads(call.int(0));
        return call.forward();
    };
    let Some(socket) = socket_to_wait_for(call, message.flags)? else { return call.forward() };
    let (length, may_wait) = (message.buffers.length(), message.flags & MSG_DONTWAIT == 0);
    let waits_for_all = message.flags & MSG_WAITALL != 0 && socket.kind() != Kind::Datagram && may_wait;
    if waits_for_all && (message.flags & MSG_PEEK != 0 || message.control.1 != 0) {
        return Err(CannotPark);
    }
    let transfer = Transfer {
        is_exclusive: message.flags & MSG_PEEK == 0,
        capacity: length.filter(|_| message.flags & !(MSG_NOSIGNAL | MSG_DONTWAIT) == 0),
        may_wait,
        ..Transfer::whole(Event::Read, length.filter(|_| waits_for_all).unwrap_or(0))
    };
    message.transfer(call, &socket, transfer)
}

pub fn send(call: &mut Call) -> Outcome {
    let message = Message::of(call);
    let is_plain = message.as_ref().is_ok_and(|message| {
        message.flags & !(MSG_NOSIGNAL | MSG_DONTWAIT) == 0 && !message.has_address && message.control.1 == 0
    });
    if !is_plain {
        cork::end_burst(call.fiber);
    }
    let Ok(message) = message else { return call.forward() };
    let has_other_control = share_passed_descriptors(message.control);
    let Some(socket) = socket_to_wait_for(call, message.flags)? else {
        cork::end_burst(call.fiber);
        return call.forward();
    };
    let (is_datagram, may_wait) = (socket.kind() == Kind::Datagram, message.flags & MSG_DONTWAIT == 0);
    // These concern the call as a whole, so it cannot be made in parts.
    if message.flags & (MSG_OOB | libc::MSG_FASTOPEN) != 0
        || (!is_datagram && (message.flags & libc::MSG_ZEROCOPY != 0 || has_other_control))
    {
        return if may_wait { Err(CannotPark) } else { call.forward() };
    }
    let transfer = Transfer {
        is_exclusive: !is_datagram,
        // The sender is not told when a Unix socket that it is not connected to has room.
        can_park: !(is_datagram && message.has_address),
        may_wait,
        ..Transfer::whole(Event::Write, message.buffers.length().filter(|_| !is_datagram).unwrap_or(0))
    };
    let send = || message.transfer(call, &socket, transfer);
    if is_plain { socket.sending(Some(call.site()), send, |sent| sent != 0) } else { send() }
}

/// Whoever receives a descriptor can change its flags. Returns whether there is control data that
/// does not just go with the first byte, such as the type of a TLS record.
#[inline]
fn share_passed_descriptors((control, length): (usize, usize)) -> bool {
    let (mut offset, mut has_other) = (0, false);
    while length.saturating_sub(offset) >= size_of::<cmsghdr>()
        && let Ok(header) = user::read::<cmsghdr>(control + offset)
        && (size_of::<cmsghdr>()..=length - offset).contains(&header.cmsg_len)
    {
        if (header.cmsg_level, header.cmsg_type) == (libc::SOL_SOCKET, libc::SCM_RIGHTS) {
            let numbers = (size_of::<cmsghdr>()..header.cmsg_len).step_by(size_of::<i32>());
            numbers.map_while(|at| user::read(control + offset + at).ok()).for_each(tracking::share);
        } else {
            has_other = true;
        }
        offset += header.cmsg_len.next_multiple_of(size_of::<usize>());
    }
    has_other
}

/// Moves messages until `wanted` have gone.
fn transfer_many(call: &Call, socket: &Descriptor, transfer: Transfer) -> Outcome {
    let [_, messages, _, flags, ..] = call.arguments;
    socket.block_on(transfer, |fd, done| {
        let rest = messages + done * size_of::<mmsghdr>();
        call.at_once(
            call.name(),
            [fd as usize, rest, message_count(call) - done, flags | MSG_DONTWAIT as usize, 0, 0],
        )
    })
}

fn message_count(call: &Call) -> usize {
    (call.arguments[2] as u32 as usize).min(MOST_MESSAGES)
}

pub fn receive_many(call: &mut Call) -> Outcome {
    let flags = call.int(3);
    if flags & MSG_OOB != 0 {
        tracking::distrust_short_reads(call.int(0));
    }
    let Some(socket) =
        socket_to_wait_for(call, flags)?.filter(|_| flags & (MSG_ERRQUEUE | MSG_DONTWAIT) == 0)
    else {
        return call.forward();
    };
    if call.arguments[4] != 0 || flags & (MSG_WAITALL | MSG_PEEK | MSG_OOB) != 0 {
        return Err(CannotPark);
    }
    transfer_many(
        call,
        &socket,
        Transfer::whole(Event::Read, if flags & MSG_WAITFORONE == 0 { message_count(call) } else { 0 }),
    )
}

pub fn send_many(call: &mut Call) -> Outcome {
    let headers = (0..message_count(call))
        .map_while(|index| user::read::<msghdr>(call.arguments[1] + index * size_of::<mmsghdr>()).ok());
    let mut has_address = false;
    for header in headers {
        share_passed_descriptors((header.msg_control as usize, header.msg_controllen));
        has_address |= !header.msg_name.is_null();
    }
    let Some(socket) = socket_to_wait_for(call, call.int(3))?.filter(|_| call.int(3) & MSG_DONTWAIT == 0)
    else {
        return call.forward();
    };
    let [fd, messages, _, flags, ..] = call.arguments;
    let count = message_count(call);
    // Datagrams go whole or not at all, so as many as fit can go in one call.
    let mut sent = 0;
    if socket.kind() == Kind::Datagram || count == 0 {
        sent = transfer_many(
            call,
            &socket,
            Transfer { is_exclusive: false, can_park: !has_address, ..Transfer::whole(Event::Write, count) },
        )?;
        if !has_address {
            return Ok(sent);
        }
    }
    while sent < count {
        let header = messages + sent * size_of::<mmsghdr>();
        let mut one = Call {
            fiber: call.fiber,
            frame: call.frame,
            number: Sysno::sendmsg.id() as usize,
            arguments: [fd, header, flags, 0, 0, 0],
            needs: call.needs,
        };
        let wanted = Message::of(&one).ok().and_then(|message| message.buffers.length()).unwrap_or(0);
        let length =
            send(&mut one).or_else(|error| if error == CannotPark { one.slow() } else { Err(error) });
        match length.and_then(|length| {
            user::write(header + size_of::<msghdr>(), &(length as u32))?;
            Ok(length)
        }) {
            Ok(length) if length < wanted => return Ok(sent + 1),
            Ok(_) => sent += 1,
            Err(error) => return if sent > 0 { Ok(sent) } else { Err(error) },
        }
    }
    Ok(sent)
}
