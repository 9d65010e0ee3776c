//! The whole result of a cell, for a run in which nothing has changed.

use std::{
    collections::BTreeMap,
    env,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use fs_err as fs;
use kernel_matrix_cells::Stage;
use kernel_matrix_reports::{CellReport, Work};
use serde::{Deserialize, Serialize};

use super::{
    Job, Stop,
    compile::{Part, inputs::is_our_output},
    normalize,
};
use crate::{
    cache::{Files, Key, Portable},
    files, review,
    subject::{Build, Kind},
};

/// In the folder of a failed cell: the key of the run whose scripts it holds.
const MARK: &str = "failure.json";
/// With one of these, kernels may run on a GPU, whose results no key describes.
const DEVICES: [&str; 3] = ["/dev/nvidiactl", "/dev/kfd", "/dev/dxg"];
const LOADER_VARIABLES: [&str; 2] = ["LD_LIBRARY_PATH", "LD_PRELOAD"];

/// Paths outside the subject and the toolchains, each with whether it was listed as a folder.
pub(super) type Looks = BTreeMap<PathBuf, bool>;

#[derive(Serialize, Deserialize)]
struct Record {
    report: CellReport,
    failure: Option<String>,
    log: String,
    looks: Looks,
    /// What those paths held.
    found: Vec<String>,
}

impl Job<'_> {
    /// The cell's toolchains, unless it is built without the cache.
    pub(super) fn fingerprints(&self) -> Option<Vec<Part>> {
        let (cache, mut labels) = (self.shared.cache?, self.toolchain_folders());
        // Python plays no part in a build without it, and has the most files to look at.
        let is_plain =
            matches!(self.shared.subject.build, Build::Targets) && self.cell.torch.is_none();
        labels.retain(|(label, _)| !(is_plain && label == "<python>"));
        let part = |(label, root): (String, PathBuf)| {
            Some(Part { fingerprint: cache.fingerprint(&root)?, label, root })
        };
        std::thread::scope(|scope| {
            let all: Vec<_> =
                labels.into_iter().map(|one| scope.spawn(move || part(one))).collect();
            all.into_iter().map(|thread| thread.join().ok()?).collect()
        })
    }

    pub(super) fn portable(&self) -> Portable {
        Portable::new(self.folders_of_build())
    }

    fn toolchain_folders(&self) -> Vec<(String, PathBuf)> {
        let requires = self.toolchain.requirements.clone().map(|root| ("<requires>".into(), root));
        let clang = self.toolchain.gpu.as_ref().and_then(|gpu| gpu.compiler.clone());
        let clang = clang.map(|root| ("<clang>".into(), root));
        self.toolchain.labels().into_iter().chain(requires).chain(clang).collect()
    }

    /// All that a key describes.
    pub(super) fn folders_of_build(&self) -> Vec<(String, PathBuf)> {
        let build = ("<build>".to_owned(), self.folder.clone());
        self.toolchain_folders().into_iter().chain([build]).collect()
    }

    /// The key of the cell, with the subject's files as they are now.
    pub(super) fn cell_key(&self) -> Option<Key> {
        let (subject, parts) = (self.shared.subject, self.parts.as_ref()?);
        let (root, edits) = (&subject.root, &subject.edits);
        // A recipe's script and a compilation database can draw on anything.
        let is_whole = subject.variant.is_none() && !matches!(subject.build, Build::Database(_));
        let mut reads_outside = false;
        for mut case in subject.config.cases() {
            case.visit_files(&mut |file| {
                reads_outside |= !normalize(&self.project().join(file)).starts_with(self.sources())
            });
        }
        (is_whole && !reads_outside && self.shared.suspects.is_empty()).then_some(())?;
        let mut tree = BTreeMap::new();
        for (name, kind) in subject.contents(Some(self.shared.out)).ok()? {
            let file = root.join(&name);
            let state = match kind {
                _ if is_our_output(&name) => continue,
                Kind::File => {
                    let may_run = file.metadata().ok()?.mode() & 0o100 != 0;
                    format!("{} {may_run}", files::file_sha256(&file).ok()?)
                }
                other => format!("{other:?}"),
            };
            tree.insert(name, state);
        }
        for (name, bytes) in edits {
            tree.entry(name.clone()).or_default().push_str(&files::sha256(bytes));
        }
        let toolchains: Vec<_> = parts.iter().map(|part| &part.fingerprint).collect();
        let settings = (self.cell, &subject.config, &subject.project, self.shared.arch_ends);
        let settings = (self.portable().describe(settings), &self.report.id, review::is_ci());
        Some(Key::of("cell", (self.shared.cache?.program()?, toolchains, settings, tree)))
    }

    /// The outcome of an earlier run, which then fills in the report and the log.
    pub(super) fn recall(&mut self) -> Option<Result<(), Stop>> {
        let subject = self.shared.subject;
        let key = self.key.clone()?;
        let (record, files) = self.shared.cache?.get::<Record>(&key, &self.portable())?;
        let mark = || serde_json::from_slice::<Key>(&fs::read(self.folder.join(MARK)).ok()?).ok();
        let has_scripts = record.failure.is_none() || mark() == Some(key);
        let is_same = found(&record.looks) == record.found && !may_use_gpu(&record.report);
        (has_scripts && is_same).then_some(())?;

        files::remove(&review::outputs_folder(self.shared.out, &self.report.id)).ok()?;
        for (name, bytes) in files {
            files::write_atomically(&self.shared.out.join(name), bytes).ok()?;
        }
        let Work { compiled, reused, shortcuts, .. } = record.report.work.clone();
        let work = Work { reused: compiled + reused, shortcuts, ..Work::default() };
        *self.report = CellReport { subject: subject.name.clone(), work, ..record.report };
        self.log = format!("Nothing has changed since this cell was built.\n{}", record.log);
        Some(record.failure.map_or(Ok(()), |reason| Err(Stop::Fail(reason))))
    }

    /// Keeps a pass or a failure for [`Self::recall`], if all that it depends on is known.
    pub(super) fn remember(&self, outcome: &Result<(), Stop>) -> Option<()> {
        let (key, looks) = self.key.as_ref().zip(self.looks.clone())?;
        let failure = match outcome {
            _ if may_use_gpu(self.report) => return None,
            Ok(()) => None,
            Err(Stop::Fail(reason)) if !self.had_error => Some(reason.clone()),
            Err(_) => return None,
        };
        if failure.is_some() {
            files::create(&self.folder.join(MARK), serde_json::to_vec(key).ok()?).ok()?;
        }
        let (report, log) = (self.report.clone(), self.log.clone());
        let record = Record { report, failure, log, found: found(&looks), looks };
        self.shared.cache?.put(key, &self.portable(), &record, &self.kept_files().ok()?);
        Some(())
    }

    /// What the numerics stage has put into the report's folder.
    fn kept_files(&self) -> Result<Files> {
        let (out, mut kept) = (self.shared.out, Files::new());
        let builds = self.report.device_build.iter().chain(&self.report.case_build);
        let named =
            builds.flat_map(|build| [&build.library, &build.snapshots]).map(|n| out.join(n));
        let outputs = review::outputs_folder(out, &self.report.id);
        let ran = self.report.stages.contains_key(&Stage::Numerics);
        for top in named.chain(ran.then_some(outputs)).filter(|path| path.exists()) {
            for entry in walkdir::WalkDir::new(top) {
                let path = entry?.into_path();
                if path.is_file() {
                    kept.push((files::text(path.strip_prefix(out)?), fs::read(&path)?));
                }
            }
        }
        Ok(kept)
    }
}

fn may_use_gpu(report: &CellReport) -> bool {
    let has_runtime = |name: &&str| {
        let folders = env::var_os(name).unwrap_or_default();
        let mut names = env::split_paths(&folders).flat_map(|folder| files::entries(&folder));
        (*name == "LD_PRELOAD" && !folders.is_empty())
            || names.any(|(name, _)| name.starts_with("libcuda.") || name.starts_with("libamdhip"))
    };
    !report.numerics.is_empty()
        && (DEVICES.iter().any(|device| Path::new(device).exists())
            || LOADER_VARIABLES.iter().any(has_runtime))
}

/// What each path holds now.
fn found(looks: &Looks) -> Vec<String> {
    let state = |(path, is_listed): (&PathBuf, &bool)| match path.metadata() {
        Ok(file) if file.is_file() => files::file_sha256(path).unwrap_or_default(),
        Ok(_) if *is_listed => files::sha256(format!("{:?}", files::entries(path))),
        Ok(file) => format!("{:o}", file.mode()),
        Err(error) => error.kind().to_string(),
    };
    looks.iter().map(state).collect()
}
