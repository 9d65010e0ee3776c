//! What the commands do, each as a use of a session.

pub mod bench;
pub(crate) mod blame;
pub mod bundle;
pub mod doctor;
pub(crate) mod failure_policy;
pub mod feedstock;
pub(crate) mod fix;
pub mod input;
pub mod matrix;
pub(crate) mod merge;
pub mod out_dir;
pub mod review;
pub mod run;
