//! `$BUILD_PREFIX` and `$PREFIX`, laid out in a cell's folder as conda's tools lay them out.
//!
//! They hold what the recipe lists and no more, so that a missing requirement shows. Scripts edit
//! headers and Python files in place, so those are copies. Binaries are too large for that, and are
//! symbolic links into the store: unlike a hard link, such a one can be kept from being written.

use std::{
    io,
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::Result;
use fs_err as fs;
use kernel_matrix_cells::{Platform, Version};
use lazy_regex::regex_is_match;
use walkdir::WalkDir;

use super::{CondaBuildEnv, cuda_parts, host};
use crate::{
    sys::{
        elf,
        files::{self, text},
    },
    toolchain::{Gpu, Toolchain, Torch},
};

const TARGETS: &str = Platform::TARGET.cuda_targets;
const TRIPLET: &str = Platform::TARGET.conda_triple;
/// nvcc finds its headers from its own folder, so the real one is in a neighbour of the shim's.
const REAL_NVCC: &str = "nvcc-bin";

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

    pub(crate) fn python(&self) -> PathBuf {
        self.host.join("bin/python")
    }

    pub(crate) fn fill(&self, toolchain: &Toolchain, conda: &CondaBuildEnv) -> Result<()> {
        self.add_tools(toolchain, conda)?;
        for (name, program) in files::entries(&toolchain.gcc.root.join("bin")) {
            if name.starts_with(TRIPLET) {
                files::symlink(program, &self.build.join("bin").join(name))?;
            }
        }
        mirror(&toolchain.gcc.sysroot(), &self.build.join(TRIPLET).join("sysroot"), &|_| true)?;
        if let Some(gpu) = &toolchain.gpu {
            self.add_cuda(gpu, conda)?;
        }

        let python = &toolchain.python_version;
        let headers = self.host.join(format!("include/python{}", python.truncated(2)));
        mirror(&toolchain.python_headers(python), &headers, &|_| true)?;
        match (&conda.torch_prefix, &toolchain.torch) {
            (Some(prefix), _) => {
                // The Python packages that it needs stay in the store, behind those of `host`.
                let is_wanted = |name: &str| {
                    !name.contains("/site-packages/") || name.contains("/site-packages/torch/")
                };
                mirror(prefix, &self.host, &is_wanted)?;
            }
            (None, Some(torch)) => self.add_wheel(torch)?,
            (None, None) => {}
        }
        let Some(packages) = &conda.host else { return Ok(()) };
        mirror(packages, &self.host, &|name| !host::is_python(name))
    }

    /// Each place for a compiler's shim, with the real compiler.
    pub(crate) fn compilers(
        &self,
        toolchain: &Toolchain,
        conda: &CondaBuildEnv,
    ) -> Vec<(PathBuf, PathBuf)> {
        let mut build = conda.output.build.iter();
        let has_plain_names = build.any(|r| regex_is_match!(r"^(gcc|gxx|.*-compiler)$", &r.name));
        let (programs, mut compilers) = (self.build.join("bin"), Vec::new());
        for (name, real) in [("gcc", "gcc"), ("cc", "gcc"), ("g++", "g++"), ("c++", "g++")] {
            let real = toolchain.gcc.root.join(format!("bin/{TRIPLET}-{real}"));
            if has_plain_names {
                compilers.push((programs.join(name), real.clone()));
            }
            compilers.push((programs.join(format!("{TRIPLET}-{name}")), real));
        }
        if toolchain.gpu.is_some() {
            compilers.push((programs.join("nvcc"), self.build.join(REAL_NVCC).join("nvcc")));
        }
        compilers
    }

    /// Links to the programs of `build`, which find their own files in the store.
    fn add_tools(&self, toolchain: &Toolchain, conda: &CondaBuildEnv) -> Result<()> {
        let prefixes = conda.tools.iter().chain(&toolchain.meson).chain(&toolchain.requirements);
        let shared = toolchain.tools.iter().map(|(_, root)| root.join("programs"));
        for folder in prefixes.map(|root| root.join("bin")).chain(shared) {
            for (name, program) in files::entries(&folder) {
                let name = format!("bin/{name}");
                if !host::is_python(&name) {
                    files::symlink(program, &self.build.join(name))?;
                }
            }
        }
        let output = &conda.output;
        let needs_ninja = |name: &str| ["ninja", "meson", "meson-python"].contains(&name);
        if output.build.iter().chain(&output.host).any(|listed| needs_ninja(&listed.name)) {
            files::symlink(toolchain.python.join("bin/ninja"), &self.build.join("bin/ninja"))?;
        }
        Ok(())
    }

    /// nvcc with its runtime, and each library where the recipe lists its `-dev` package.
    fn add_cuda(&self, gpu: &Gpu, conda: &CondaBuildEnv) -> Result<()> {
        let (build, host) = (&conda.output.build, &conda.output.host);
        let from_conda = gpu.root.join(TARGETS).is_dir();
        mirror(&gpu.root, &self.build, &|name| {
            // The store adds these two links for builds that expect NVIDIA's own layout.
            let added = from_conda && ["include", "lib64"].contains(&name);
            !added && cuda_parts::package_of(name).is_none_or(|part| cuda_parts::lists(build, part))
        })?;
        mirror(&gpu.root.join("bin"), &self.build.join(REAL_NVCC), &|_| true)?;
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
        // Only the names for the linker: a run path to here must not come before the stand-ins.
        for (name, _) in
            files::entries(&targets.join("lib")).iter().filter(|(name, _)| name.ends_with(".so"))
        {
            files::symlink(format!("../{TARGETS}/lib/{name}"), &self.host.join("lib").join(name))?;
        }
        Ok(())
    }

    /// PyPI's PyTorch with its headers in `include` and its libraries in `lib`, as conda-forge's.
    fn add_wheel(&self, torch: &Torch) -> Result<()> {
        let package = self.site.join("torch");
        mirror(&torch.root, &package, &|name| !name.starts_with("include/"))?;
        mirror(&torch.root.join("include"), &self.host.join("include"), &|_| true)?;
        // conda-forge patches `cpp_extension.py` to put this folder on every include path.
        files::symlink(self.host.join("include"), &package.join("include"))?;
        for (name, library) in files::entries(&package.join("lib")) {
            if regex_is_match!(r"^lib(torch|c10|caffe2|shm)", &name) {
                files::symlink(library, &self.host.join("lib").join(name))?;
            }
        }
        Ok(())
    }
}

/// Gives `to` the files and links below `from` whose relative paths are `wanted`.
fn mirror(from: &Path, to: &Path, wanted: &dyn Fn(&str) -> bool) -> Result<()> {
    let (from, mut made) = (fs::canonicalize(from)?, PathBuf::new());
    for entry in WalkDir::new(&from) {
        let entry = entry?;
        let name = text(entry.path().strip_prefix(&from)?);
        if entry.file_type().is_dir() || name.starts_with("toolchain.") || !wanted(&name) {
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
        } else if is_binary(entry.path()) {
            fs::os::unix::fs::symlink(entry.path(), &target)?;
        } else {
            let names_prefix = regex_is_match!(r"^bin/|\.(pc|cmake|la|sh)$", &name);
            copy(entry.path(), &target, if names_prefix { Some((&from, to)) } else { None })?;
        }
    }
    Ok(())
}

fn is_binary(path: &Path) -> bool {
    match path.extension().and_then(|end| end.to_str()) {
        Some("a" | "bc") => true,
        Some("h" | "hpp" | "cuh" | "py" | "pyc" | "pyi") => false,
        _ => elf::is_elf(path),
    }
}

/// Copies a file. Where it names the first prefix of `moved`, the copy names the second.
fn copy(from: &Path, to: &Path, moved: Option<(&Path, &Path)>) -> Result<()> {
    let mut source = fs::File::open(from)?.into_parts().0;
    let (metadata, mut options) = (source.metadata()?, std::fs::File::options());
    options.write(true).create_new(true).mode(metadata.permissions().mode());
    let mut target = fs::OpenOptions::from_options(options).open(to)?.into_parts().0;
    match moved.and_then(|moved| Some((moved, fs::read_to_string(from).ok()?))) {
        Some(((old, new), content)) => {
            io::copy(&mut content.replace(&text(old), &text(new)).as_bytes(), &mut target)?
        }
        None => io::copy(&mut source, &mut target)?,
    };
    // Python's bytecode holds the time of its source.
    Ok(target.set_modified(metadata.modified()?)?)
}
