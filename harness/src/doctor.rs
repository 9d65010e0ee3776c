//! What this machine can and cannot check.
