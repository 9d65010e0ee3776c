//! The machine and the registries misbehave: nothing is lost, and nothing passes.
