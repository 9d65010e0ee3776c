//! The flags that say what counts as a breakage.

use std::path::{Path, PathBuf};

use anyhow::Result;
use kernel_matrix_cells::results::{FailOn, Lint, REPORT_FILE, Report};
use kernel_matrix_harness::write_atomically;

use super::{
    output, read, report_file,
    words::{OneOf, as_in_reports},
};

#[derive(clap::Args)]
pub(super) struct Judgement {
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

/// The flags, with the baseline read.
pub(super) struct Judge<'a> {
    flags: &'a Judgement,
    baseline: Option<Report>,
}

impl Judgement {
    /// Reads the baseline. One that a run into `out` would replace is kept as `baseline.json`.
    pub(super) fn load(&self, out: Option<&Path>) -> Result<Judge<'_>> {
        let Some(file) = self.baseline.as_deref().map(report_file) else {
            return Ok(Judge { flags: self, baseline: None });
        };
        let baseline = Some(read(&file, Report::parse)?);
        if let Some(out) = out.filter(|out| self.baseline_is_in(out)) {
            write_atomically(&out.join("baseline.json"), fs_err::read(file)?)
                .map_err(output::suggest_another)?;
        }
        Ok(Judge { flags: self, baseline })
    }

    /// Whether the baseline is the very report that a run into `out` replaces.
    pub(super) fn baseline_is_in(&self, out: &Path) -> bool {
        let file = self.baseline.as_deref().map(report_file);
        file.is_some_and(|file| output::same_place(&file, &out.join(REPORT_FILE)))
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

impl Judge<'_> {
    /// Whether it would leave a report as it is.
    pub(super) fn is_idle(&self) -> bool {
        self.baseline.is_none() && self.flags.deny.is_empty()
    }

    pub(super) fn apply(&self, report: &mut Report) {
        report.deny.extend(&self.flags.deny);
        report.deny.dedup();
        if let Some(baseline) = &self.baseline {
            report.compare(baseline, self.flags.fail_on.unwrap_or_default());
        }
    }
}
