//! What the commands do, each as a use of a session.

pub mod bench;
pub(crate) mod blame;
pub mod bundle;
pub mod doctor;
pub mod feedstock;
pub(crate) mod fix;
pub mod review;
