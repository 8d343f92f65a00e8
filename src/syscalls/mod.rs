//! What becomes of each system call. `table.rs` says which way a call goes, `way.rs` takes it that
//! way, and the other files hold thin handlers, by family.

mod call;
mod cpu_clock;
mod descriptor;
mod futex;
mod identity;
mod memory;
mod message;
mod poll;
mod privilege;
mod proc_files;
mod process;
mod ring;
mod signal;
mod sleep;
mod socket;
pub mod table;
mod transfer;
mod vector;
mod way;

use call::Call;
pub(crate) use futex::serve_foreign;
pub(crate) use process::clone_arguments;
pub(crate) use table::serve;
pub use way::Way;
