//! Renderings of the result model. Nothing here runs anything.
//!
//! This crate is a part of the `kernel-matrix` binary and has no stable Rust interface.
#![doc(hidden)]

mod advice;
mod alerts;
mod faults;
mod feedstock;
mod findings;
mod format;
pub mod github;
mod html;
pub mod jobs;
mod junit;
mod markdown;
mod phrases;
mod sarif;
mod test_summary;
pub mod text;

pub use advice::next_command;
pub use format::{Format, Logs};
