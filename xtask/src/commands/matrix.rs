use anyhow::Result;
use kernel_matrix_reports::{Lint, Report, Verdict};

use super::{
    publish,
    selection::{LIST_HELP, Selection},
};

/// Build a subject on many toolchains, check its numbers, and print what works
#[derive(clap::Args)]
#[command(after_help = format!("{LIST_HELP}\n\nExample:\n  kernel-matrix matrix my-extension --torch 2.5..2.8 --cuda 12.9"))]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Count these warnings in the subject's own code as a breakage: `deprecated`
    #[arg(long, value_name = "WARNING", value_parser = |name: &str| serde_json::from_value::<Lint>(name.into()))]
    deny: Vec<Lint>,
}

pub(crate) fn run(Args { selection, deny }: Args) -> Result<Verdict> {
    let mut report = selection.run(|selected| {
        let cells = selected.session.check(selected.subject, selected.cells);
        Ok(Report::new(selected.subject.name.clone(), cells))
    })?;
    report.deny = deny;
    publish(&report, &selection.out)
}
