//! Input as people really have it.
