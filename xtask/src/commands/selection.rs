//! The flags that select a subject and its cells.

use std::{env, num::NonZero, path::PathBuf};

use anyhow::Result;
use kernel_matrix_cells::{Arch, Axes, Cell, List, Selector, plan};
use kernel_matrix_harness::{Home, Options, Session, Store, Subject, catalog};

use super::{DEFAULT_OUT, program, runner};
use crate::progress;

pub(super) const LIST_HELP: &str = "A LIST is `2.5,2.6.0`, a range `2.4..2.8`, or `latest`; `2.5` \
    means its newest patch. --torch, --cuda and --rocm also take `none`, and the path of an \
    installation. Naming --cuda or --rocm checks only the back ends named.";

#[derive(clap::Args)]
pub(super) struct Selection {
    /// A folder, or `builtin` [default: the project in the current folder]
    subject: Option<String>,
    /// PyTorch releases
    #[arg(long, value_name = "LIST")]
    torch: Option<List<Selector>>,
    /// CUDA releases, by the version of nvcc
    #[arg(long, value_name = "LIST")]
    cuda: Option<List<Selector>>,
    /// ROCm releases, by the version of HIP
    #[arg(long, value_name = "LIST")]
    rocm: Option<List<Selector>>,
    /// gcc releases [default: the newest that a cell's toolkit and PyTorch accept]
    #[arg(long, value_name = "LIST")]
    gcc: Option<List<Selector>>,
    /// Python releases [default: 3.12, where PyTorch has a wheel for it]
    #[arg(long, value_name = "LIST")]
    python: Option<List<Selector>>,
    /// glibc releases [default: 2.28]
    #[arg(long, value_name = "LIST")]
    glibc: Option<List<Selector>>,
    /// Architectures, all built in each cell [default: the subject's, or sm_80 and gfx942]
    #[arg(long, value_name = "LIST")]
    arch: Option<List<Arch>>,
    /// `quick`, `full`, or a profile of kernel-matrix.toml
    #[arg(long, value_name = "NAME", default_value = "quick")]
    profile: String,
    /// Compilers to run at once [default: what the cores and the memory allow]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// The folder for the report and the logs
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    pub(super) out: PathBuf,
}

/// A subject, and the cells to check it on.
pub(super) struct Selected {
    pub(super) subject: Subject,
    pub(super) store: Store,
    pub(super) cells: Vec<Cell>,
}

impl Selection {
    pub(super) fn resolve(&self) -> Result<Selected> {
        let home = Home::from_env()?;
        let subject = Subject::open(self.subject.as_deref(), &home)?;
        let flags = Axes {
            torch: self.torch.clone(),
            cuda: self.cuda.clone(),
            rocm: self.rocm.clone(),
            gcc: self.gcc.clone(),
            python: self.python.clone(),
            glibc: self.glibc.clone(),
            arch: self.arch.clone(),
        };
        let configured = subject.config.axes(&self.profile)?.anchored(&subject.root);
        let axes = flags.anchored(&env::current_dir()?).over(configured);
        let store = Store::new(home, subject.lock()?, progress::observer());
        let cells = plan(&axes, &subject.config, &catalog(&store, &axes)?)?;
        Ok(Selected { subject, store, cells })
    }

    pub(super) fn session<'a>(&self, store: &'a Store) -> Result<Session<'a>> {
        let (out, program) = (self.out.clone(), program().to_owned());
        Session::new(store, Options { jobs: self.jobs, out, runner: runner()?, program })
    }
}
