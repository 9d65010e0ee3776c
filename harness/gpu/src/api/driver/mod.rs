//! The driver's functions.

mod context;
mod memory;
mod module;
mod stream;
