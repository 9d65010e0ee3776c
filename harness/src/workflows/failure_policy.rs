//! What counts as a breakage: denied warnings, and the comparison with an earlier run.

use std::path::{Path, PathBuf};

use anyhow::Result;
use kernel_matrix_cells::results::{FailOn, Lint, REPORT_FILE, Report};

use super::{input, out_dir};

pub struct FailurePolicy {
    deny: Vec<Lint>,
    fail_on: FailOn,
    /// The earlier report, and its file.
    baseline: Option<(Report, PathBuf)>,
}

impl FailurePolicy {
    /// Reads the baseline, which is named by its file or its folder.
    pub fn load(deny: Vec<Lint>, baseline: Option<&Path>, fail_on: FailOn) -> Result<Self> {
        let baseline = match baseline.map(input::report_file) {
            Some(file) => Some((input::read(&file, Report::parse)?, file)),
            None => None,
        };
        Ok(Self { deny, fail_on, baseline })
    }

    /// Copies a baseline that a run into `out` would replace to `baseline.json` there.
    pub fn preserve_baseline(&self, out: &Path) -> Result<()> {
        if let Some((_, file)) = &self.baseline
            && Self::would_replace(file, out)
        {
            out_dir::write(out, "baseline.json", fs_err::read(file)?)?;
        }
        Ok(())
    }

    /// Whether `baseline` is the very report that a run into `out` replaces.
    pub fn would_replace(baseline: &Path, out: &Path) -> bool {
        out_dir::same_place(&input::report_file(baseline), &out.join(REPORT_FILE))
    }

    /// Whether it would leave a report as it is.
    pub fn is_empty(&self) -> bool {
        self.baseline.is_none() && self.deny.is_empty()
    }

    pub fn apply(&self, report: &mut Report) {
        report.deny.extend(&self.deny);
        report.deny.dedup();
        if let Some((baseline, _)) = &self.baseline {
            report.compare(baseline, self.fail_on);
        }
    }
}
