//! Compiler commands: reading one, running it or finding its result, and judging what it printed.

mod arch_ends;
mod audit;
mod builder;
mod command;
mod compiler;
mod diagnostics;
mod inputs;
mod invocation;
mod lenders;
mod passes;
pub(crate) mod plan;
mod results;
mod shortcuts;

pub(crate) use self::{
    arch_ends::keep_arch_ends,
    audit::audit,
    builder::Builder,
    command::{CompilerCommand, Driver, with_architectures},
    compiler::{BuildCache, Part},
    inputs::is_our_output,
};
