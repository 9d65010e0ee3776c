//! What any part may need of the machine: errors, processes, the pool and files.

pub(crate) mod elf;
pub(crate) mod events;
pub(crate) mod failure_classifier;
pub(crate) mod files;
pub(crate) mod limits;
pub(crate) mod machine;
pub(crate) mod panics;
pub(crate) mod pool;
pub(crate) mod process;
pub(crate) mod sandbox;
pub(crate) mod secrets;
pub(crate) mod size;
pub(crate) mod stop;
