//! The flags that say what counts as a breakage.

use std::path::{Path, PathBuf};

use anyhow::Result;
use kernel_matrix_cells::results::{FailOn, Lint};
use kernel_matrix_harness::FailurePolicy;

use super::value_parsers::{OneOf, as_in_reports};

#[derive(clap::Args)]
pub(super) struct FailurePolicyArgs {
    /// Count these warnings in the subject's own code as a breakage: `deprecated`
    #[arg(long, value_name = "WARNING", hide_possible_values = true)]
    #[arg(value_parser = OneOf(&["deprecated"], as_in_reports::<Lint>))]
    deny: Vec<Lint>,
    /// An earlier report.json, or its folder: say what is newly broken, fixed and deprecated
    #[arg(long, value_name = "REPORT")]
    baseline: Option<PathBuf>,
    /// What gives exit code 1: `any` breakage, or only a `regression` from the baseline [default: any]
    #[arg(long, value_name = "WHAT", requires = "baseline", hide_possible_values = true)]
    #[arg(value_parser = OneOf(&["any", "regression"], as_in_reports::<FailOn>))]
    fail_on: Option<FailOn>,
}

impl FailurePolicyArgs {
    pub(super) fn load(&self) -> Result<FailurePolicy> {
        let fail_on = self.fail_on.unwrap_or_default();
        FailurePolicy::load(self.deny.clone(), self.baseline.as_deref(), fail_on)
    }

    /// As [`Self::load`], before a run that writes its report into `out`.
    pub(super) fn load_for(&self, out: &Path) -> Result<FailurePolicy> {
        let policy = self.load()?;
        policy.preserve_baseline(out)?;
        Ok(policy)
    }

    pub(super) fn baseline_is_in(&self, out: &Path) -> bool {
        self.baseline.as_ref().is_some_and(|baseline| FailurePolicy::would_replace(baseline, out))
    }

    /// `--deny`, for another command line.
    pub(super) fn denials(&self) -> Vec<String> {
        let name = |Lint::Deprecated: &Lint| ["--deny", "deprecated"].map(String::from);
        self.deny.iter().flat_map(name).collect()
    }

    /// `--baseline` and `--fail-on`, for another command line.
    pub(super) fn comparison(&self) -> Vec<String> {
        let baseline = self.baseline.iter().map(|path| format!("--baseline={}", path.display()));
        let only =
            (self.fail_on == Some(FailOn::Regression)).then(|| "--fail-on=regression".into());
        baseline.chain(only).collect()
    }
}
