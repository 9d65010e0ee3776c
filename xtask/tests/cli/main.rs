//! The binary, run as a user runs it, on real toolchains from the user's cache.

mod blame;
mod builtin;
mod cases;
mod configuration;
mod feedstock;
mod fix;
mod gpu_answers;
mod own_cases;
mod planted;
mod project;
mod reports;
mod review;
mod setup_py;
mod shards;
mod subjects;
mod targets;
