use std::cell::Cell;
use std::os::fd::AsRawFd;
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;

use proptest::prelude::*;
use rustix::fs::{MemfdFlags, fstat, memfd_create};
use rustix::io::{FdFlags, fcntl_getfd};

use super::*;
use crate::testing::seeded;

/// Tests take turns, so that none is given a number that another has just closed and will look at.
fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Tells one file from another. `None` if the number is closed.
fn inode(fd: i32) -> Option<u64> {
    fstat(borrow(fd).unwrap()).ok().map(|status| status.st_ino)
}

fn new_file() -> Result<OwnedFd> {
    memfd_create(c"test", MemfdFlags::empty())
}

fn opened() -> &'static OwnFd {
    let own: &'static OwnFd = Box::leak(Box::default());
    own.open(new_file).unwrap();
    own
}

fn number(own: &OwnFd) -> Result<i32> {
    own.with(|fd| Ok(fd.as_raw_fd()))
}

/// Closes a number that was revealed, as the program would.
fn close_revealed(fd: i32) {
    // SAFETY: the runtime has given it up, and nothing else knows it.
    unsafe { rustix::io::close(fd) }
}

#[test]
fn it_is_hidden_from_open_to_close() {
    let _turn = take_turn();
    let own = opened();
    let fd = number(own).unwrap();
    assert!(is_hidden(fd));
    assert!(fd as u64 > soft_limit().min(HIGHEST_WANTED) / 2, "{fd} is in the program's way");
    assert_eq!(fcntl_getfd(borrow(fd).unwrap()), Ok(FdFlags::CLOEXEC));
    assert_eq!(unless_hidden(0, fd, || ()), None);
    assert_eq!(unless_hidden(0, 2, || ()), Some(()));
    own.close();
    assert_eq!((is_hidden(fd), inode(fd), number(own)), (false, None, Err(Errno::BADF)));
    assert_eq!(unless_hidden(fd, fd, || ()), Some(()));
}

#[test]
fn closing_again_spares_the_next_owner_of_the_number() {
    let _turn = take_turn();
    let first = opened();
    let fd = number(first);
    first.close();
    let second = opened();
    assert_eq!(number(second), fd);
    first.close();
    assert!(inode(fd.unwrap()).is_some());
    second.close();
}

#[test]
fn the_duplicate_of_a_blocked_call_does_not_move() {
    let _turn = take_turn();
    let file = new_file().unwrap();
    let fd = hide(file.as_fd()).unwrap();
    assert_eq!(vacate(fd, || ()), Ok(false));
    assert_eq!((is_hidden(fd), inode(fd)), (true, inode(file.as_raw_fd())));
    close(fd);
    assert_eq!((is_hidden(fd), inode(fd)), (false, None));
}

#[test]
fn a_use_under_way_keeps_the_old_number_until_it_ends() {
    let _turn = take_turn();
    let own = opened();
    let old = number(own).unwrap();
    let (hurry, hurried) = mpsc::sync_channel(0);
    // Nothing is asserted during the use: a panic would never end it, and the mover would wait for ever.
    let used = own.with(move |_| {
        let mover = thread::spawn(move || vacate(old, || _ = hurry.send(())));
        let waits = hurried.recv().is_ok();
        // A use that begins now has the new number, and its end must not pass for the old one's.
        let new = number(own);
        // The first of these may come from a look that was taken before that.
        let still_waits = hurried.iter().take(2).count() == 2;
        Ok((mover, new, [waits, still_waits, is_hidden(old)]))
    });
    let (mover, new, during_use) = used.unwrap();
    assert_eq!(mover.join().unwrap(), Ok(true));
    assert_eq!(during_use, [true; 3]);
    assert_eq!(new, number(own));
    assert_ne!(new, Ok(old));
    assert!(!is_hidden(old));
    close_revealed(old);
    own.close();
}

#[test]
fn closing_waits_for_a_use_under_way() {
    let _turn = take_turn();
    let own = opened();
    let used = own.with(|fd| {
        let closer = thread::spawn(|| own.close());
        while own.old_users.load(Acquire) == 0 && !closer.is_finished() {
            thread::yield_now();
        }
        Ok((closer, fd.as_raw_fd(), number(own), inode(fd.as_raw_fd())))
    });
    let (closer, fd, later_use, file) = used.unwrap();
    closer.join().unwrap();
    assert_eq!((later_use, file.is_some(), inode(fd)), (Err(Errno::BADF), true, None));
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn each_keeps_its_file_however_often_its_number_is_wanted(moves in prop::collection::vec(0..4usize, 0..20)) {
        let _turn = take_turn();
        let others = hidden_between(0, i32::MAX);
        let owners = [(); 4].map(|()| opened());
        let numbers = || owners.map(|own| number(own).unwrap());
        let (files, hurries, mut revealed) = (numbers().map(inode), Cell::new(0), Vec::new());
        for which in moves {
            let wanted = numbers()[which];
            prop_assert_eq!(vacate(wanted, || hurries.set(hurries.get() + 1)), Ok(true));
            // It stays open, so that nothing else can take it before the program replaces it.
            prop_assert_eq!((is_hidden(wanted), inode(wanted)), (false, files[which]));
            revealed.push(wanted);
            prop_assert_eq!(numbers().map(inode), files);
            prop_assert!(numbers().into_iter().all(is_hidden));
        }
        prop_assert_eq!(hurries.get(), 0);
        for own in owners {
            own.close();
        }
        prop_assert_eq!(hidden_between(0, i32::MAX), others);
        for fd in revealed {
            close_revealed(fd);
        }
    }
}
