//! What a build stands on: its folder and its toolchains. If either changes under it, what it came
//! to says nothing of the subject.

use std::{fs::File, os::unix::fs::MetadataExt, path::PathBuf, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use fs_err as fs;
use kernel_matrix_cells::Stage;

use super::{Job, Stop, gaps};
use crate::{files, review, store::Inventory};

/// An empty file in a cell's folder, which goes when that does.
const SENTINEL: &str = "in-use";

pub(super) struct Footing {
    path: PathBuf,
    /// While it is open, no file of another run can have its inode.
    sentinel: File,
    toolchains: Vec<Arc<Inventory>>,
}

impl Footing {
    /// An error if anything has changed, which has to be asked before a result is kept.
    pub(super) fn examine(&self) -> Result<()> {
        for toolchain in &self.toolchains {
            let changed = || format!("{} was changed during the run", toolchain.folder.display());
            if let Some(change) = toolchain.change().with_context(changed)? {
                bail!("{}, as {change}; run again", changed());
            }
        }
        let inode = self.sentinel.metadata()?.ino();
        let is_there = self.path.metadata().is_ok_and(|file| file.ino() == inode);
        ensure!(is_there, "the cell's folder was deleted during the run; run again");
        Ok(())
    }
}

impl Job<'_> {
    /// Starts to watch over the cell's new folder and its toolchains.
    pub(super) fn take_footing(&mut self) -> Result<()> {
        let path = self.folder.join(SENTINEL);
        let sentinel = fs::File::create(&path)?.into_parts().0;
        let toolchains = self.shared.store.inventories(&self.toolchain.paths());
        self.footing = Some(Arc::new(Footing { path, sentinel, toolchains }));
        Ok(())
    }

    /// What the stages came to, unless that may be the machine's doing.
    pub(super) fn vouch(&mut self, outcome: Result<(), Stop>) -> Result<(), Stop> {
        let upset = self.footing.as_ref().and_then(|footing| footing.examine().err());
        // A script may give up in its own words once a program of its has met a fault.
        let gave_up =
            matches!((&outcome, self.report.stage), (Err(Stop::Fail(_)), Some(Stage::Setup)));
        let sign = || gave_up.then(|| gaps::sign_of_fault(&self.places.shorten(&self.log)))?;
        let Some(fault) = upset.map(|error| format!("{error:#}")).or_else(sign) else {
            return outcome;
        };
        self.report.diagnostics.clear();
        self.report.numerics.clear();
        self.report.codegen.clear();
        (self.report.device_build, self.report.case_build) = (None, None);
        files::remove(&review::outputs_folder(self.shared.out, &self.report.id))?;
        Err(Stop::Error(fault))
    }
}
