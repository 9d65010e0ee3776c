//! The binary, run as a user runs it, on real toolchains from the user's cache.

mod blame;
mod builtin;
mod cache;
mod cases;
mod configuration;
mod containment;
mod cover;
mod faults;
mod feedstock;
mod fix;
mod gpu_answers;
mod install;
mod limits;
mod mock;
mod odd_input;
mod own_cases;
mod planted;
mod project;
mod registries;
mod reports;
mod review;
mod setup_py;
mod shards;
mod shortcuts;
mod subjects;
mod targets;
