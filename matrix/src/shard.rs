//! Splitting a run into shards.
