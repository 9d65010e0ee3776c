use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use kernel_matrix_cells::{
    Catalog, DEFAULT_PROFILE, InputError,
    feedstock::{Feedstock, Request},
    results::Verdict,
};
use kernel_matrix_harness::{Session, Store, Subject, catalog, feedstock::FeedstockPlan, out_dir};

use super::{publish, say, selection::Selection};

const HELP: &str = "--torch, --cuda, --gcc, --python and --glibc override the feedstock's pins. A \
    LIST is `2.5,2.6.0`, a range `2.4..2.8`, or `latest`; `--cuda none` selects the CPU variants.

Example:
  kernel-matrix feedstock my-feedstock --python 3.12 --migration pytorch213.yaml";

/// Build each linux-64 variant of a conda-forge feedstock, as its CI would
#[derive(clap::Args)]
#[command(
    after_help = HELP,
    mut_arg("subject", |arg| arg.value_name("DIR").help("The feedstock [default: the current folder]")),
    mut_arg("gcc", |arg| arg.help("gcc releases")),
    mut_arg("python", |arg| arg.help("Python releases")),
    mut_arg("glibc", |arg| arg.help("Releases of the sysroot")),
    mut_arg("arch", |arg| arg.help("Architectures, in place of the recipe's TORCH_CUDA_ARCH_LIST")),
    mut_arg("rocm", |arg| arg.hide(true)),
    mut_arg("setuptools", |arg| arg.hide(true)),
    mut_arg("profile", |arg| arg.hide(true))
)]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    flags: Flags,
    /// Show the variants and the builds that they come to, and build nothing
    #[arg(long)]
    list: bool,
    /// Also build without each patch in turn, and name those that no variant needs
    #[arg(long, conflicts_with_all = ["list", "fail_fast"])]
    unneeded_patches: bool,
}

/// The flags that `blame` and `fix` also take, for a feedstock.
#[derive(clap::Args)]
#[command(next_help_heading = "Feedstocks")]
pub(super) struct Flags {
    /// A folder or archive to use in place of the recipe's first source; its patches still apply
    #[arg(long, value_name = "DIR")]
    source: Option<PathBuf>,
    /// Take the pins from conda-forge's conda_build_config.yaml, as a rerender would
    #[arg(long, value_name = "FILE")]
    pinning: Option<PathBuf>,
    /// Add one of conda-forge's migrations to the pins; may be repeated
    #[arg(long, value_name = "FILE")]
    migration: Vec<PathBuf>,
    /// Only the variants that have this in their name; may be repeated
    #[arg(long, value_name = "NAME")]
    variant: Vec<String>,
    /// Only this output of the recipe; may be repeated
    #[arg(long, value_name = "NAME")]
    output: Vec<String>,
}

pub(crate) fn run(Args { selection, flags, list, unneeded_patches }: Args) -> Result<Verdict> {
    if list {
        say(&flags.plan(&selection)?.0.listing());
        return Ok(Verdict::AsExpected);
    }
    let report = flags.run(&selection, |plan, session, _| {
        let mut report = plan.check(session);
        if unneeded_patches {
            plan.try_without_patches(session, &mut report);
        }
        Ok(report)
    })?;
    publish(&report, &selection.out)
}

impl Flags {
    /// Whether the subject is a feedstock, by its files or by a flag that only those take.
    pub(super) fn apply_to(&self, selection: &Selection) -> bool {
        let named = !(self.variant.is_empty() && self.output.is_empty());
        named || self.files().next().is_some() || Subject::is_feedstock(folder(selection))
    }

    /// Settles the builds, does `work`, and records the toolchains that it used.
    pub(super) fn run<T>(
        &self,
        selection: &Selection,
        work: impl FnOnce(&FeedstockPlan, &Session<'_>, &Catalog) -> Result<T>,
    ) -> Result<T> {
        out_dir::remove_reports(&selection.out)?;
        let (plan, store, catalog) = self.plan(selection)?;
        selection.in_session(plan.subject(), &store, |session| work(&plan, session, &catalog))
    }

    fn plan(&self, selection: &Selection) -> Result<(FeedstockPlan, Store, Catalog)> {
        let profile = InputError::new("a feedstock has variants and no profiles; use --variant");
        ensure!(selection.profile == DEFAULT_PROFILE, profile);
        let tests = InputError::new("a feedstock's tests are not run; give --test to its source");
        ensure!(selection.tests.request().arguments().is_empty(), tests);
        let feedstock = Feedstock::open(folder(selection))?;
        let request = Request {
            pinning: self.pinning.clone(),
            migrations: self.migration.clone(),
            variants: self.variant.clone(),
            outputs: self.output.clone(),
            axes: selection.flags(),
        };
        let store = selection.registries.store()?;
        store.read_lock(&feedstock.root)?;
        let catalog = catalog(&store, &Default::default())?;
        let mut plan =
            FeedstockPlan::plan(&store, feedstock, &request, &catalog, self.source.as_deref())?;
        let text = |path: &Path| path.to_string_lossy().into_owned();
        for subject in plan.subjects_mut() {
            subject.arguments.push(text(folder(selection)));
            subject
                .arguments
                .extend(self.files().flat_map(|(flag, path)| [flag.to_owned(), text(path)]));
            subject.require(&selection.settings.settings());
        }
        Ok((plan, store, catalog))
    }

    /// The flags that name files, with those.
    fn files(&self) -> impl Iterator<Item = (&'static str, &PathBuf)> {
        let single = [("--source", &self.source), ("--pinning", &self.pinning)];
        let single = single.into_iter().filter_map(|(flag, path)| Some((flag, path.as_ref()?)));
        single.chain(self.migration.iter().map(|path| ("--migration", path)))
    }
}

fn folder(selection: &Selection) -> &Path {
    Path::new(selection.subject.as_deref().unwrap_or("."))
}
