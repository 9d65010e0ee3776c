//! The folder in which one cell is built, and what its stages find there.

pub(crate) mod build_systems;
mod emulated_torch;
pub(crate) mod external_paths;
mod findings;
mod integrity;
mod path_mapper;
mod prefix_paths;
pub(crate) mod python;
mod workspace;

pub(crate) use self::{
    findings::{ExternalInputs, Findings, Outcome},
    integrity::IntegrityGuard,
    path_mapper::PathMapper,
    prefix_paths::PrefixPath,
    workspace::{Origin, Workspace},
};
