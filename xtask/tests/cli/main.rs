//! The binary, run as a user runs it, on real toolchains from the user's cache.

mod blame;
mod builtin;
mod cases;
mod configuration;
mod fix;
mod project;
mod setup_py;
mod subjects;
mod targets;
