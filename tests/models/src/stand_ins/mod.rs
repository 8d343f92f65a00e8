//! What the shipped files import, in forms that loom can schedule.
//!
//! All of loom's threads take turns on the test's own, and switch only at one of loom's operations.
//! So a `Cell` is safe to share, and the code between two such operations is one indivisible step.

pub mod arch;
pub mod fiber;
pub mod io;
pub mod kernel;
pub mod signal;
pub mod sockets;
pub mod sync;
pub mod sys;

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

pub mod glibc {
    pub const DESCRIPTOR: std::ops::Range<isize> = 0..0;
}

thread_local! {
    static LEAKED: RefCell<Vec<Rc<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

/// The runtime never frees what its threads share. This lasts until the next execution boots its kernel.
pub fn leak<T: 'static>(value: T) -> &'static T {
    let value = Rc::new(value);
    let pointer = Rc::as_ptr(&value);
    LEAKED.with_borrow_mut(|leaked| leaked.push(value));
    // SAFETY: the execution's threads end before it is freed, and statics that name it are reset before use.
    unsafe { &*pointer }
}
