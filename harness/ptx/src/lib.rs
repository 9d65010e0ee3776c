//! Executes PTX on a CPU.
