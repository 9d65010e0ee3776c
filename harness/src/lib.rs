//! Doing it: the toolchain store, build capture, and the stages that check a cell.
//!
//! Nothing here prints; progress is told through [`Event`]s. This crate is a part of the
//! `kernel-matrix` binary and has no stable Rust interface.
#![doc(hidden)]

pub mod bench;
mod blame;
pub mod bundle;
mod cache;
mod catalog;
pub mod doctor;
mod elf;
mod events;
pub mod feedstock;
mod files;
mod fix;
mod home;
mod limits;
mod machine;
mod panics;
mod pool;
mod process;
pub mod review;
mod runner;
mod secrets;
mod session;
mod size;
mod stages;
mod store;
mod subject;
mod toolchain;

pub use blame::blame;
pub use cache::{Area, prune, usage};
pub use catalog::catalog;
pub use events::{Event, Observer};
pub use files::write_atomically;
pub use fix::{Attempt, Patch, Rule, fix};
pub use home::Home;
pub use panics::contain;
pub use process::{interrupt, interrupted};
pub use runner::Runner;
pub use secrets::without_credentials;
pub use session::{Options, Session};
pub use size::Size;
pub use store::{Installed, Policy, Store};
pub use subject::{Subject, write_starter};
pub use toolchain::{install, libclang};
