//! One conda prefix in a cell's folder, with shims in place of its compilers.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use anyhow::Result;
use fs_err as fs;
use lazy_regex::regex_is_match;
use walkdir::WalkDir;

use super::package::Staged;
use crate::{
    cell::{PrefixPath, Workspace, python},
    compile::shim,
    sys::files,
    toolchain::conda_build::Solved,
};

const CMAKE: &str = include_str!("cmake.sh");
/// A compiler finds its own files from its folder, so the real ones are in a neighbour of `bin`.
const REAL_PROGRAMS: &str = "real-bin";
/// What `--arch` names wins over the list that the recipe's script has exported by then.
const ARCHITECTURES: &str = "import os; 'KERNEL_MATRIX_ARCH_LIST' in os.environ and \
    os.environ.update(TORCH_CUDA_ARCH_LIST=os.environ['KERNEL_MATRIX_ARCH_LIST'])\n";

pub(super) struct Prefix {
    pub(super) root: PathBuf,
    /// Its `site-packages`, if it has a Python.
    pub(super) site: Option<PathBuf>,
    /// For each shared library's name, the packages that have such a file.
    pub(super) owners: HashMap<String, Vec<String>>,
    /// Where the loader finds the libraries that PyTorch's packages were spared.
    pub(super) stand_ins: Option<PathBuf>,
}

impl Prefix {
    /// Makes it anew at `path`. `staged` has the recipe's own packages.
    pub(super) fn make(
        workspace: &Workspace<'_>,
        path: PrefixPath,
        solved: &Solved,
        staged: &[Staged],
    ) -> Result<Self> {
        let (root, toolchain) = (path.below(&workspace.folder), workspace.toolchain);
        files::clear(&root)?;
        // Through a hard link, a script could write outside its sandbox.
        let allows_links = !workspace.is_sandboxed;
        let mut owners =
            workspace.pool.install(|| solved.install(&root, toolchain, allows_links))?;
        let site = solved.site_packages()?.map(|site| root.join(site));
        for package in
            staged.iter().filter(|one| one.is_package && solved.local.contains(&one.name))
        {
            package.install(workspace, &root, site.as_deref())?;
            for name in package.files.iter().filter_map(|file| file.file_name()) {
                owners.entry(files::text(name.as_ref())).or_default().push(package.name.clone());
            }
        }
        if !solved.has_other_compilers {
            add_shims(workspace, &root)?;
        }

        if let Some(site) = &site {
            python::add_path_file(workspace, site, Vec::new())?;
            files::create(&site.join("_kernel_matrix-arch.pth"), ARCHITECTURES)?;
        }
        let mut stand_ins = None;
        if solved.has_pytorch() {
            stand_ins = solved.stand_ins(workspace.store, toolchain)?;
        }
        Ok(Self { root, site, owners, stand_ins })
    }

    pub(super) fn python(&self) -> PathBuf {
        self.root.join("bin/python")
    }

    /// Its files and links, less Python's bytecode.
    pub(super) fn files(&self) -> HashSet<PathBuf> {
        let entries = WalkDir::new(&self.root).into_iter();
        let entries = entries.filter_entry(|entry| entry.file_name() != "__pycache__").flatten();
        let files = entries.filter(|entry| !entry.file_type().is_dir());
        files.filter_map(|file| Some(file.path().strip_prefix(&self.root).ok()?.into())).collect()
    }
}

fn add_shims(workspace: &Workspace<'_>, root: &Path) -> Result<()> {
    for (name, program) in files::entries(&root.join("bin")) {
        let real = root.join(REAL_PROGRAMS).join(&name);
        let is_compiler = regex_is_match!(r"^(.*-linux-gnu-)?(gcc|g\+\+|cc|c\+\+)$|^nvcc$", &name);
        if is_compiler && !program.is_symlink() {
            fs::create_dir_all(root.join(REAL_PROGRAMS))?;
            fs::rename(&program, &real)?;
            shim::install(&program, &real, &workspace.folder)?;
        } else {
            files::symlink(format!("../bin/{name}"), &real)?;
        }
    }
    let cmake = root.join("bin/cmake");
    if cmake.exists() && workspace.named_architectures().is_some() {
        fs::rename(&cmake, root.join("bin/real-cmake"))?;
        files::create(&cmake, CMAKE)?;
        files::set_mode(&cmake, 0o755)?;
    }
    Ok(())
}
