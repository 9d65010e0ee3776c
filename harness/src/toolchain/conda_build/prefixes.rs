//! `$BUILD_PREFIX` and `$PREFIX`, laid out in a cell's folder as conda's tools lay them out.
//!
//! They hold what the recipe lists and no more, so that a missing requirement shows.

use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;
use kernel_matrix_cells::{Platform, Version};
use lazy_regex::regex_is_match;
use walkdir::WalkDir;

use super::{CondaBuildEnv, cuda_parts};
use crate::{
    sys::files::{self, text},
    toolchain::{Gpu, Toolchain, Torch},
};

const TARGETS: &str = Platform::TARGET.cuda_targets;
const TRIPLET: &str = Platform::TARGET.conda_triple;

pub(crate) struct Prefixes {
    pub(crate) build: PathBuf,
    pub(crate) host: PathBuf,
    /// The host's `site-packages`.
    pub(crate) site: PathBuf,
}

impl Prefixes {
    pub(crate) fn in_folder(folder: &Path, python: &Version) -> Self {
        let host = folder.join("host");
        let site = host.join(format!("lib/python{}/site-packages", python.truncated(2)));
        Self { build: folder.join("build"), host, site }
    }

    pub(crate) fn fill(
        &self,
        toolchain: &Toolchain,
        conda: &CondaBuildEnv,
        python: &Version,
    ) -> Result<()> {
        for (name, program) in files::entries(&toolchain.gcc.root.join("bin")) {
            if name.starts_with(TRIPLET) {
                files::symlink(program, &self.build.join("bin").join(name))?;
            }
        }
        mirror(&toolchain.gcc.sysroot(), &self.build.join(TRIPLET).join("sysroot"), &|_| true)?;
        let output = &conda.output;
        if output.build.iter().chain(&output.host).any(|requirement| requirement.name == "ninja") {
            files::symlink(toolchain.python.join("bin/ninja"), &self.build.join("bin/ninja"))?;
        }
        if let Some(gpu) = &toolchain.gpu {
            self.add_cuda(gpu, conda)?;
        }

        let headers = self.host.join(format!("include/python{}", python.truncated(2)));
        mirror(&toolchain.python_headers(python), &headers, &|_| true)?;
        if let Some(host) = &conda.host {
            // The cell has a Python of its own.
            let is_python = |name: &str| {
                regex_is_match!(
                    r"^(bin/(python|pip)|(include|lib)/(lib)?python|toolchain.json)",
                    name
                )
            };
            mirror(host, &self.host, &|name| name.contains("/site-packages/") || !is_python(name))?;
        }
        toolchain.torch.as_ref().map_or(Ok(()), |torch| self.add_torch(torch, conda))
    }

    /// nvcc with its runtime, and each library where the recipe lists its `-dev` package.
    fn add_cuda(&self, gpu: &Gpu, conda: &CondaBuildEnv) -> Result<()> {
        let (build, host) = (&conda.output.build, &conda.output.host);
        let from_conda = gpu.root.join(TARGETS).is_dir();
        mirror(&gpu.root, &self.build, &|name| {
            // The store adds these two links for builds that expect NVIDIA's own layout.
            let added =
                name == "toolchain.json" || (from_conda && ["include", "lib64"].contains(&name));
            !added && cuda_parts::package_of(name).is_none_or(|part| cuda_parts::lists(build, part))
        })?;
        if !from_conda {
            files::symlink("..", &self.build.join(TARGETS))?;
        }

        let runtime =
            host.iter().any(|requirement| cuda_parts::has_runtime_headers(&requirement.name));
        let listed = |name: &str| {
            cuda_parts::package_of(name).map_or(runtime, |part| cuda_parts::lists(host, part))
        };
        let targets = self.host.join(TARGETS);
        mirror(&gpu.root.join("include"), &targets.join("include"), &listed)?;
        mirror(&gpu.root.join("lib64"), &targets.join("lib"), &listed)?;
        for (name, _) in
            files::entries(&targets.join("lib")).iter().filter(|(name, _)| name.contains(".so"))
        {
            files::symlink(format!("../{TARGETS}/lib/{name}"), &self.host.join("lib").join(name))?;
        }
        Ok(())
    }

    /// Headers in `include`, libraries in `lib`, and a Python package that links to both.
    fn add_torch(&self, torch: &Torch, conda: &CondaBuildEnv) -> Result<()> {
        let package = self.site.join("torch");
        mirror(&torch.root, &package, &|name| !name.starts_with("include/"))?;
        mirror(&torch.root.join("include"), &self.host.join("include"), &|_| true)?;
        if conda.torch_is_from_pypi {
            // conda-forge patches `cpp_extension.py` to put this folder on every include path.
            files::symlink(self.host.join("include"), &package.join("include"))?;
        } else {
            for (name, _) in files::entries(&torch.root.join("include")) {
                files::symlink(
                    self.host.join("include").join(&name),
                    &package.join("include").join(&name),
                )?;
            }
        }
        for (name, library) in files::entries(&package.join("lib")) {
            if regex_is_match!(r"^lib(torch|c10|caffe2|shm)", &name) {
                files::symlink(library, &self.host.join("lib").join(name))?;
            }
        }
        Ok(())
    }
}

/// Gives `to` the files and links below `from` whose relative paths are `wanted`.
///
/// Scripts edit headers and Python files in place, so those are copied; binaries are hard links.
fn mirror(from: &Path, to: &Path, wanted: &dyn Fn(&str) -> bool) -> Result<()> {
    let (from, mut made) = (fs::canonicalize(from)?, PathBuf::new());
    for entry in WalkDir::new(&from) {
        let entry = entry?;
        let name = text(entry.path().strip_prefix(&from)?);
        if entry.file_type().is_dir() || !wanted(&name) {
            continue;
        }
        let target = to.join(&name);
        if let Some(folder) = target.parent().filter(|folder| *folder != made) {
            fs::create_dir_all(folder)?;
            made = folder.to_owned();
        }
        files::remove(&target)?;
        if entry.path_is_symlink() {
            fs::os::unix::fs::symlink(fs::read_link(entry.path())?, &target)?;
        } else if !is_binary(entry.path()) || fs::hard_link(entry.path(), &target).is_err() {
            fs::copy(entry.path(), &target)?;
        }
    }
    Ok(())
}

fn is_binary(path: &Path) -> bool {
    let is_archive = path.extension().is_some_and(|end| end == "a" || end == "bc");
    is_archive || crate::sys::elf::is_elf(path)
}
