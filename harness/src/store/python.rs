//! Python, with what every `setup.py` may count on.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use fs_err as fs;
use kernel_matrix_cells::{Rules, Version};
use lazy_regex::{regex_captures, regex_is_match};

use crate::{
    store::{CondaRequest, Recipe, Source, Staging, Store},
    sys::{
        files::{self, remove_each},
        limits,
        process::{self, HELPER_LIMIT},
    },
};

/// `setuptools` is the newest that `torch` can use: 2.1 imports what setuptools 70 removed.
pub(crate) fn ensure(store: &Store, version: &Version, torch: Option<&Version>) -> Result<PathBuf> {
    let old = torch.is_some_and(|torch| torch.truncated(2).to_string() == "2.1");
    with_recipe(version, old, |recipe| store.ensure(recipe))
}

fn with_recipe<T>(version: &Version, old: bool, then: impl FnOnce(&Recipe<'_>) -> T) -> T {
    let (suffix, setuptools) =
        if old { ("-setuptools-69", "setuptools 69.*") } else { ("", "setuptools") };
    let python = format!("python =={version}");
    let mut specs = vec![python.as_str(), setuptools, "pip", "wheel", "ninja"];
    specs.extend(["packaging", "typing_extensions", "filelock"]);
    let modules = format!("lib/python{}", version.truncated(2));
    then(&Recipe {
        name: format!("python-{version}{suffix}"),
        basis: Vec::new(),
        sources: vec![Source::Conda(CondaRequest::of(specs))],
        finish: &|staging: &Staging<'_>| {
            remove_each(staging.root, &["conda-meta", "man", "share"])?;
            set_runtime_aside(staging.root)?;
            // Nothing may write here later, so without this each build would compile setuptools
            // again, and the standard library too, whose own bytecode is out of date.
            let mut compile = Command::new(executable(staging.root));
            compile
                .env_clear()
                .args([
                    "-I",
                    "-m",
                    "compileall",
                    "-q",
                    "-x",
                    "/(tests?|idlelib|turtledemo|lib2to3)/",
                ])
                .arg(staging.root.join(&modules));
            process::run(&mut compile, HELPER_LIMIT)?.checked().map(drop)
        },
    })
}

/// Python's run path would put its own libstdc++ before the cell's. Only ninja needs it.
fn set_runtime_aside(root: &Path) -> Result<()> {
    let mut moved = vec!["bin/ninja".to_owned()];
    for (name, _) in files::entries(&root.join("lib")) {
        if regex_is_match!(r"^lib(stdc\+\+|gcc_s|gomp)\.so", &name) {
            moved.push(format!("lib/{name}"));
        }
    }
    if !root.join(&moved[0]).exists() {
        return Ok(());
    }
    for folder in ["ninja/bin", "ninja/lib"] {
        fs::create_dir_all(root.join(folder))?;
    }
    for name in &moved {
        fs::rename(root.join(name), root.join("ninja").join(name))?;
    }
    files::symlink("../ninja/bin/ninja", &root.join("bin/ninja"))
}

/// As in a wheel's name, such as `cp312`.
pub(crate) fn tag(version: &Version) -> String {
    format!("cp{}", version.truncated(2)).replace('.', "")
}

pub(crate) fn executable(root: &Path) -> PathBuf {
    root.join("bin/python")
}

/// The interpreter that runs pip and the harness's own scripts. It builds nothing, so the lock does
/// not gain it; but one that the lock names or the cache has is taken before any other is fetched.
pub(crate) fn for_tools(store: &Store) -> Result<PathBuf> {
    let series = Rules::get().default_python(None);
    let parse = |name: &String| {
        let (_, version, old) = regex_captures!(r"^python-([\d.]+)(-setuptools-69)?$", name)?;
        let version: Version = version.parse().ok()?;
        // Earlier patch releases of the older series cannot unpack an archive safely.
        (version >= *series || store.policy.locked).then_some((version, !old.is_empty()))
    };
    let locked: Vec<_> = store.lock().toolchains.keys().filter_map(parse).collect();
    let cached: Vec<_> = store.usable().filter_map(|have| parse(&have.name)).collect();
    let known =
        locked.iter().chain(cached.iter().filter(|_| !store.policy.locked || locked.is_empty()));
    let best =
        known.max_by_key(|python| (cached.contains(python), python.0.is_in(series), *python));
    let (version, old) = match best {
        Some(best) => best.clone(),
        None => {
            store.may_fetch(&format!("Python {series}"))?;
            let versions = store.conda()?.versions("python")?.into_iter();
            let newest = versions.filter(|version| version.is_in(series)).max();
            (newest.with_context(|| format!("conda-forge has no Python {series}"))?, false)
        }
    };
    Ok(executable(&with_recipe(&version, old, |recipe| store.obtain(recipe))?.folder))
}

/// That interpreter with the user's settings for indexes and proxies, and none for another Python.
pub(crate) fn fetching(python: &Path) -> Command {
    let mut command = Command::new(python);
    command.args(["-I", "-B", "-X", "utf8"]);
    for name in
        ["_PYTHON_SYSCONFIGDATA_NAME", "_CONDA_PYTHON_SYSCONFIGDATA_NAME", "LD_LIBRARY_PATH"]
    {
        command.env_remove(name);
    }
    if let Some(silence) = limits::named_silence() {
        command.env_remove("PIP_DEFAULT_TIMEOUT").env("PIP_TIMEOUT", silence.as_secs().to_string());
    }
    command
}
