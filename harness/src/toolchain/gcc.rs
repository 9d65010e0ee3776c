//! gcc, binutils and a glibc sysroot.

use std::path::{Path, PathBuf};

use anyhow::Result;
use kernel_matrix_cells::{Platform, Version};

use crate::{
    store::{CondaRequest, Recipe, Source, Staging, Store},
    sys::files,
};

const TARGET: &str = Platform::TARGET.conda_triple;
const RUNTIME: [&str; 3] = ["libstdc++.so.6", "libgcc_s.so.1", "libgomp.so.1"];

pub(super) struct Gcc {
    pub(super) root: PathBuf,
    version: Version,
}

impl Gcc {
    pub(super) fn ensure(store: &Store, version: &Version, glibc: &Version) -> Result<Self> {
        let specs = [("gxx_impl", version), ("sysroot", glibc)]
            .map(|(tool, release)| format!("{} =={release}", Platform::TARGET.conda_package(tool)));
        let root = store.ensure(&Recipe {
            name: format!("gcc-{version}-glibc-{glibc}"),
            basis: Vec::new(),
            sources: vec![Source::Conda(CondaRequest::of(specs))],
            finish: &finish,
        })?;
        Ok(Self { root, version: version.clone() })
    }

    /// The compiler and binutils under their usual names.
    pub(super) fn programs(&self) -> PathBuf {
        self.root.join("programs")
    }

    /// For the loader: libstdc++, libgcc_s and libgomp, and nothing else.
    pub(super) fn runtime(&self) -> PathBuf {
        self.root.join("runtime")
    }

    pub(super) fn sysroot(&self) -> PathBuf {
        sysroot(&self.root)
    }

    /// Where the C++ headers and start-up files are.
    pub(super) fn install_folder(&self) -> PathBuf {
        self.root.join(format!("lib/gcc/{TARGET}/{}", self.version))
    }

    /// Where the C and C++ run-time libraries are.
    pub(super) fn library_folders(&self) -> Vec<PathBuf> {
        let own =
            [self.install_folder(), self.root.join(TARGET).join("lib"), self.root.join("lib")];
        own.into_iter()
            .chain(["lib64", "usr/lib64"].map(|name| self.sysroot().join(name)))
            .collect()
    }
}

fn sysroot(root: &Path) -> PathBuf {
    root.join(TARGET).join("sysroot")
}

fn finish(staging: &Staging<'_>) -> Result<()> {
    let root = staging.root;
    files::remove_each(root, &["conda-meta", "share"])?;
    let unused =
        ["usr/share", "usr/bin", "usr/sbin", "sbin", "usr/lib64/locale", "usr/lib64/gconv"];
    files::remove_each(&sysroot(root), &unused)?;
    for folder in ["lib", "libexec"] {
        for (_, release) in files::entries(&root.join(folder).join("gcc").join(TARGET)) {
            files::remove_each(&release, &["cc1obj", "cc1objplus", "plugin"])?;
        }
    }
    for name in RUNTIME {
        if root.join("lib").join(name).exists() {
            files::symlink(format!("../lib/{name}"), &root.join("runtime").join(name))?;
        }
    }
    for (name, _) in files::entries(&root.join("bin")) {
        if let Some(plain) = name.strip_prefix(&format!("{TARGET}-")) {
            files::symlink(format!("../bin/{name}"), &root.join("programs").join(plain))?;
        }
    }
    Ok(())
}
