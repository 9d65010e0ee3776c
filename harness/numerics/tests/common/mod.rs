//! A scratch copy of the built-in kernels, to change, compile and run.

// Each test binary uses its own part of this.
#![allow(dead_code)]

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use kernel_matrix_cells::results::{CaseResult, CaseStatus, Executor};
use kernel_matrix_kernels::FILES;
use kernel_matrix_numerics::builtin::{cases, run};
use tempfile::TempDir;

pub(crate) const KERNELS: &[&str] = &["deform_attn", "sinkhorn", "normalize"];

pub(crate) struct Subject(TempDir);

impl Subject {
    pub(crate) fn new() -> Self {
        let subject = Self(TempDir::new().unwrap());
        for (path, bytes) in FILES {
            let path = subject.path(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes).unwrap();
        }
        subject
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    /// Replaces the first `old` in a file.
    pub(crate) fn edit(&self, file: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.path(file)).unwrap();
        assert!(text.contains(old), "{file} no longer contains `{old}`");
        fs::write(self.path(file), text.replacen(old, new, 1)).unwrap();
    }

    pub(crate) fn host_library(&self, kernels: &[&str], extra: &[&str]) -> PathBuf {
        let sources = kernels.iter().map(|kernel| format!("{kernel}/{kernel}_cpu.cpp"));
        self.link(Command::new("c++").arg("-fPIC").args(extra).args(sources))
    }

    pub(crate) fn cuda_library(&self, kernels: &[&str], architecture: &str) -> PathBuf {
        let sources = kernels.iter().map(|kernel| format!("{kernel}/{kernel}.cu"));
        self.link(Command::new("nvcc").args(["-Xcompiler=-fPIC", architecture]).args(sources))
    }

    fn link(&self, compiler: &mut Command) -> PathBuf {
        let library = self.path("libkernels.so");
        compiler.args(["-std=c++17", "-shared", "-Iinclude", "-o"]).arg(&library);
        succeed(compiler.current_dir(self.0.path()));
        library
    }

    /// Also checks what holds for every run: one result a case, in order, with a reason unless it passed.
    pub(crate) fn run(&self, executor: Executor, library: &Path) -> Vec<CaseResult> {
        let mut results = Vec::new();
        run(executor, library, &[], &self.path("snapshots"), &mut |o| results.push(o.result))
            .unwrap();
        let names: Vec<_> = results.iter().map(|r| (r.kernel.clone(), r.case.clone())).collect();
        assert_eq!(names, cases());
        for result in &results {
            assert_eq!(result.executor, executor);
            assert_eq!(result.reason.is_none(), result.status == CaseStatus::Pass, "{result:?}");
            assert!(result.error_ratio.is_none_or(f64::is_finite), "{result:?}");
        }
        results
    }
}

#[track_caller]
pub(crate) fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?} failed:\n{text}");
    text
}

/// Asserts that there are results, and that each has this status and a reason with these words.
#[track_caller]
pub(crate) fn assert_all<'a>(
    results: impl IntoIterator<Item = &'a CaseResult>,
    status: CaseStatus,
    words: &str,
) {
    let (matching, others): (Vec<_>, Vec<_>) = results.into_iter().partition(|result| {
        result.status == status && result.reason.as_deref().unwrap_or_default().contains(words)
    });
    assert!(others.is_empty(), "not {status:?} with `{words}`: {others:#?}");
    assert!(!matching.is_empty(), "no case was selected");
}

/// The results whose `kernel/case` starts with `prefix`.
pub(crate) fn named<'a>(results: &'a [CaseResult], prefix: &str) -> Vec<&'a CaseResult> {
    results.iter().filter(|r| format!("{}/{}", r.kernel, r.case).starts_with(prefix)).collect()
}
