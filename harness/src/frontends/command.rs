//! The user's own line for the shell, which runs make or calls a lazy `load()`.

use std::{
    path::Path,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use kernel_matrix_cells::Axis;
use lazy_regex::regex_is_match;

use super::{Built, Frontend, binaries, step};
use crate::{
    cell::Outcome,
    compile::Builder,
    sys::files::{self, text},
};

pub(super) struct Command(pub(super) String);

impl Frontend for Command {
    fn build(&self, builder: &Builder<'_>) -> Outcome<Built> {
        Outcome::of(|findings| {
            let workspace = builder.workspace;
            let mut environment = workspace.environment();
            // A `pip install` builds against the cell's PyTorch. pip reads this one inverted.
            let mut defaults = vec![("PIP_NO_BUILD_ISOLATION", "0")];
            match workspace.toolchain.gpu.as_ref().map(|gpu| gpu.axis) {
                Some(Axis::Cuda) => defaults.push(("NVCC", "nvcc")),
                Some(_) => defaults.push(("HIPCC", "hipcc")),
                None => {}
            }
            for (name, value) in defaults {
                environment.entry(name.to_owned()).or_insert_with(|| value.to_owned());
            }
            outdate_products(&workspace.sources())?;
            let mut shell = workspace.build_command("/bin/sh")?;
            shell.envs(environment).args(["-c", &self.0]);
            step::run(builder, "the build command", &mut shell, findings)?;
            Ok(Built::linked(builder)?)
        })
    }
}

/// What an earlier build left in the folder came from another compiler. With an old date, make
/// builds again whatever it has a rule for.
fn outdate_products(copy: &Path) -> Result<()> {
    let is_object = |file: &Path| regex_is_match!(r"\.(o|lo|a|ptx|cubin|fatbin|gch)$", &text(file));
    let all = files::files_below(copy)?.into_iter().map(|name| copy.join(name));
    for file in
        all.filter(|file| is_object(file) && !file.is_symlink()).chain(binaries::below(copy))
    {
        fs_err::File::open(file)?
            .file()
            .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(86_400))?;
    }
    Ok(())
}
