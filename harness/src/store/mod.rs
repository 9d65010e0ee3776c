//! The toolchain store: packages are fetched, verified and laid out beside their final folder,
//! which then appears in one rename. A folder's name is a digest of all that went into it.

mod conda;
mod pypi;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use anyhow::{Result, anyhow, ensure};
use fs_err as fs;
use kernel_matrix_cells::{Lock, Package, Registry, Version};
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    conda::{Conda, CondaBuild, CondaRequest},
    pypi::{Pip, unpack_wheel},
};
use crate::{Event, Home, Observer, files, process};

const MANIFEST: &str = "toolchain.json";
/// Raised whenever a recipe lays its folder out differently, so that old folders are not reused.
const LAYOUT: u32 = 1;

/// How to make one toolchain.
pub(crate) struct Recipe<'a> {
    /// Its key in the lock file.
    pub(crate) name: String,
    /// The other folders and settings that it is made from.
    pub(crate) basis: Vec<String>,
    /// Tried in order until one can be had. A toolchain derived from others has none.
    pub(crate) sources: Vec<Source>,
    /// Turns the packages into the toolchain, and trims it.
    pub(crate) finish: &'a dyn Fn(&Staging<'_>) -> Result<()>,
}

pub(crate) enum Source {
    Conda(CondaRequest),
    /// Wheels for this Python, with or without their dependencies.
    Wheels {
        requirements: Vec<String>,
        python: Version,
        dependencies: bool,
    },
}

/// A toolchain in the making.
pub(crate) struct Staging<'a> {
    /// Holds the installed conda packages, if there are any.
    pub(crate) root: &'a Path,
    pub(crate) wheels: &'a [PathBuf],
    /// Thrown away afterwards.
    pub(crate) scratch: &'a Path,
}

/// A toolchain in the store.
#[derive(Debug, Serialize, Deserialize)]
pub struct Installed {
    pub name: String,
    basis: String,
    pub packages: Vec<Package>,
    #[serde(skip)]
    pub folder: PathBuf,
}

impl Installed {
    /// The size of its files.
    pub fn bytes(&self) -> u64 {
        let entries = walkdir::WalkDir::new(&self.folder).into_iter().flatten();
        entries.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.len()).sum()
    }
}

type Outcome = Arc<OnceLock<Result<PathBuf, String>>>;

pub struct Store {
    pub(crate) home: Home,
    pub(crate) observer: Observer,
    conda: OnceLock<Result<Conda, String>>,
    lock: Mutex<Lock>,
    /// Each toolchain is tried once in a run, however many cells need it.
    outcomes: Mutex<HashMap<(String, String), Outcome>>,
}

impl Store {
    pub fn new(home: Home, observer: Observer) -> Self {
        let (conda, lock, outcomes) = Default::default();
        Self { home, observer, conda, lock, outcomes }
    }

    /// The store that makes each toolchain named in `lock` from exactly those packages.
    pub fn locked(self, lock: Lock) -> Self {
        Self { lock: Mutex::new(lock), outcomes: Mutex::default(), ..self }
    }

    /// The lock it was given, with every toolchain that has been used since.
    pub fn lock(&self) -> Lock {
        self.lock.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn installed(&self) -> Vec<Installed> {
        let read = |(_, folder): (String, PathBuf)| {
            let manifest = serde_json::from_slice(&fs::read(folder.join(MANIFEST)).ok()?).ok()?;
            Some(Installed { folder, ..manifest })
        };
        files::entries(&self.home.toolchains()).into_iter().filter_map(read).collect()
    }

    pub(crate) fn conda(&self) -> Result<&Conda> {
        let conda = self.conda.get_or_init(|| Conda::new(&self.home).map_err(|e| format!("{e:#}")));
        conda.as_ref().map_err(|message| anyhow!("{message}"))
    }

    pub(crate) fn notice(&self, text: &str) {
        (self.observer)(Event::Notice(text));
    }

    /// The folder of a toolchain, which is made first if need be.
    pub(crate) fn ensure(&self, recipe: &Recipe<'_>) -> Result<PathBuf> {
        process::unless_interrupted()?;
        // Conda packages hold their own path, so a cache that was moved is made again.
        let basis =
            files::short_digest(format!("{LAYOUT} {:?} {:?}", self.home.root(), recipe.basis));
        let outcome = {
            let mut outcomes = self.outcomes.lock().unwrap_or_else(PoisonError::into_inner);
            outcomes.entry((recipe.name.clone(), basis.clone())).or_default().clone()
        };
        let provide = || {
            let installed = self.provide(recipe, basis);
            let installed =
                installed.map_err(|e| format!("cannot set up {}: {e:#}", recipe.name))?;
            if !installed.packages.is_empty() {
                let mut lock = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
                lock.toolchains.insert(installed.name, installed.packages);
            }
            Ok(installed.folder)
        };
        outcome.get_or_init(provide).clone().map_err(|message| anyhow!(message))
    }

    fn provide(&self, recipe: &Recipe<'_>, basis: String) -> Result<Installed> {
        let name = recipe.name.as_str();
        let pinned = self.lock().toolchains.remove(name).map(|mut packages| {
            packages.sort();
            packages
        });
        let find = || {
            self.installed().into_iter().find(|have| {
                let as_pinned = pinned.as_ref().is_none_or(|pinned| *pinned == have.packages);
                have.name == name && have.basis == basis && as_pinned
            })
        };
        if let Some(installed) = find() {
            return Ok(installed);
        }
        let staging = self.home.toolchains().join(".staging");
        let _lock = files::lock(&staging.join(format!("{name}.lock")), || {
            self.notice(&format!("waiting for another run to finish fetching {name}"));
        })?;
        if let Some(installed) = find() {
            return Ok(installed);
        }

        let staging = staging.join(name);
        files::clear(&staging)?;
        (self.observer)(Event::Fetching { name, bytes: 0, total: 0 });
        let made = self.make(recipe, basis.clone(), pinned.as_deref(), &staging);
        (self.observer)(Event::Fetched { name });
        files::remove(&staging)?;
        made
    }

    fn make(
        &self,
        recipe: &Recipe<'_>,
        basis: String,
        pinned: Option<&[Package]>,
        staging: &Path,
    ) -> Result<Installed> {
        let (root, scratch) = (staging.join("root"), staging.join("scratch"));
        fs::create_dir_all(&root)?;
        let (name, observer) = (recipe.name.clone(), self.observer.clone());
        let progress: Progress =
            Arc::new(move |bytes, total| observer(Event::Fetching { name: &name, bytes, total }));

        let Chosen { mut packages, records, wheels } =
            self.first_available(&recipe.sources, pinned, &scratch, &progress)?;
        packages.sort();

        let digest = files::short_digest(format!("{basis} {}", serde_json::to_string(&packages)?));
        let folder = self.home.toolchains().join(format!("{}-{digest}", recipe.name));
        fs::create_dir_all(&scratch)?;
        if !records.is_empty() {
            self.conda()?.install(records, &root, &folder, &scratch, progress)?;
        }
        (recipe.finish)(&Staging { root: &root, wheels: &wheels, scratch: &scratch })?;

        let installed = Installed { name: recipe.name.clone(), basis, packages, folder };
        fs::write(root.join(MANIFEST), serde_json::to_vec_pretty(&installed)?)?;
        // A folder of this name can be there only if it has lost its manifest.
        files::remove(&installed.folder)?;
        fs::rename(&root, &installed.folder)?;
        Ok(installed)
    }

    /// The packages of the first source that can supply them. The error tells of every attempt.
    fn first_available(
        &self,
        sources: &[Source],
        pinned: Option<&[Package]>,
        scratch: &Path,
        progress: &Progress,
    ) -> Result<Chosen> {
        if sources.is_empty() {
            return Ok(Chosen::default());
        }
        let usable =
            |source: &&Source| pinned.is_none_or(|pins| pins.iter().all(|p| source.serves(p)));
        let mut failures = Vec::new();
        for source in sources.iter().filter(usable) {
            files::clear(scratch)?;
            match self.choose(source, pinned, scratch, progress) {
                Ok(chosen) => return Ok(chosen),
                Err(error) => failures.push(format!("{error:#}")),
            }
        }
        ensure!(
            !failures.is_empty(),
            "its entry in the lock file names packages of the wrong registry"
        );
        Err(anyhow!(failures.join("; then: ")))
    }

    fn choose(
        &self,
        source: &Source,
        pinned: Option<&[Package]>,
        scratch: &Path,
        progress: &Progress,
    ) -> Result<Chosen> {
        match source {
            Source::Conda(request) => {
                let conda = self.conda()?;
                let records =
                    pinned.map_or_else(|| conda.solve(request), |pins| conda.find(pins))?;
                let packages = records.iter().map(conda::package).collect::<Result<_>>()?;
                Ok(Chosen { packages, records, wheels: Vec::new() })
            }
            Source::Wheels { requirements, python, dependencies } => {
                let pip = Pip::new(self)?;
                let (wheels, packages) = match pinned {
                    Some(pins) => pip.download_pinned(pins, python, scratch, progress)?,
                    None => pip.download(requirements, python, *dependencies, scratch, progress)?,
                };
                Ok(Chosen { packages, records: Vec::new(), wheels })
            }
        }
    }
}

impl Source {
    fn serves(&self, package: &Package) -> bool {
        matches!(self, Self::Conda(_)) == (package.from == Registry::CondaForge)
    }
}

/// Told the bytes fetched so far, and the total.
type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

/// The packages of a toolchain: conda's still to be fetched, or wheels that already are.
#[derive(Default)]
struct Chosen {
    packages: Vec<Package>,
    records: Vec<rattler_conda_types::RepoDataRecord>,
    wheels: Vec<PathBuf>,
}
