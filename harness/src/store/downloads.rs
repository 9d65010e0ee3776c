//! The progress of a conda installation.

use std::{collections::HashMap, sync::Mutex};

use rattler::install::{Reporter, Transaction};
use rattler_conda_types::{PrefixRecord, RepoDataRecord};

use super::Progress;

/// Adds up the progress of an installation's downloads.
pub(super) struct Downloads {
    pub(super) progress: Progress,
    pub(super) total: u64,
    pub(super) bytes: Mutex<HashMap<usize, u64>>,
}

impl Reporter for Downloads {
    fn on_download_progress(&self, download: usize, bytes: u64, _: Option<u64>) {
        if let Ok(mut all) = self.bytes.lock() {
            all.insert(download, bytes);
            (self.progress)(all.values().sum(), self.total);
        }
    }

    fn on_populate_cache_start(&self, operation: usize, _: &RepoDataRecord) -> usize {
        operation
    }

    fn on_download_start(&self, entry: usize) -> usize {
        entry
    }

    fn on_validate_start(&self, entry: usize) -> usize {
        entry
    }

    fn on_unlink_start(&self, operation: usize, _: &PrefixRecord) -> usize {
        operation
    }

    fn on_link_start(&self, operation: usize, _: &RepoDataRecord) -> usize {
        operation
    }

    fn on_post_link_start(&self, _: &str, _: &str) -> usize {
        0
    }

    fn on_pre_unlink_start(&self, _: &str, _: &str) -> usize {
        0
    }

    fn on_transaction_start(&self, _: &Transaction<PrefixRecord, RepoDataRecord>) {}
    fn on_transaction_operation_start(&self, _: usize) {}
    fn on_validate_complete(&self, _: usize) {}
    fn on_download_completed(&self, _: usize) {}
    fn on_populate_cache_complete(&self, _: usize) {}
    fn on_unlink_complete(&self, _: usize) {}
    fn on_link_complete(&self, _: usize) {}
    fn on_transaction_operation_complete(&self, _: usize) {}
    fn on_transaction_complete(&self) {}
    fn on_post_link_complete(&self, _: usize, _: bool) {}
    fn on_pre_unlink_complete(&self, _: usize, _: bool) {}
}
