use std::io::ErrorKind;

use anyhow::Result;
use kernel_matrix_reports::{REPORT_FILE, Report, Verdict};

use super::{
    publish,
    selection::{LIST_HELP, Selected, Selection},
};

/// Build a subject on many toolchains, check its numbers, and print what works
#[derive(clap::Args)]
#[command(after_help = format!("{LIST_HELP}\n\nExample:\n  kernel-matrix matrix my-extension --torch 2.5..2.8 --cuda 12.9"))]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
}

pub(crate) fn run(Args { selection }: Args) -> Result<Verdict> {
    let Selected { subject, store, cells } = selection.resolve()?;
    // A run that is cut short must not leave an earlier run's verdict standing as its own.
    match fs_err::remove_file(selection.out.join(REPORT_FILE)) {
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
        _ => {}
    }
    let results = selection.session(&store)?.check(&subject, &cells);
    if let Err(error) = subject.save_lock(store.lock(), &selection.out) {
        eprintln!("warning: {error:#}");
    }
    publish(&Report::new(subject.name, results), &selection.out)
}
