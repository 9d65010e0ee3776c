//! Help, completions and `doctor`.
