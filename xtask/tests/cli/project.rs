//! A subject in a temporary folder, and runs of the binary on it.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;
use tempfile::TempDir;

/// A cell that many tests share, so that few toolchains are fetched.
pub(crate) const CELL: &str = "--torch 2.10.0 --cuda 12.9 --gcc 13";
/// The same without PyTorch.
pub(crate) const PLAIN_CELL: &str = "--cuda 12.9 --gcc 13";
pub(crate) const KERNEL: &str = "__global__ void fill(float* out) { out[threadIdx.x] = 1; }\n";
pub(crate) const TARGET: &str = "[[target]]\nname = 'k'\nsources = ['*.cu']";
/// The variable that fixes the releases on offer, so that a new one upstream changes no test.
pub(crate) const RELEASES: (&str, &str) =
    ("KERNEL_MATRIX_RELEASES", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/releases.json"));

pub(crate) struct Project {
    /// Holds the subject's folder, and the report's beside it.
    pub(crate) top: TempDir,
    pub(crate) root: PathBuf,
}

pub(crate) struct Run {
    code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    /// Null when none was written.
    pub(crate) report: Value,
}

impl Project {
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        let top = tempfile::tempdir().unwrap();
        let project = Self { root: top.path().canonicalize().unwrap().join("project"), top };
        fs::create_dir(&project.root).unwrap();
        files.iter().for_each(|(name, text)| project.write(name, text));
        project
    }

    /// A copy of a folder of this repository, given from the `xtask` package.
    pub(crate) fn copy_of(folder: &str) -> Self {
        let project = Self::new(&[]);
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
        project.shell(&format!("cp -R '{}/.' .", source.display()));
        project
    }

    pub(crate) fn case(name: &str) -> Self {
        Self::copy_of(&format!("tests/cases/{name}"))
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.root.join(name)).unwrap()
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Adds to each file a comment that no earlier run has compiled.
    pub(crate) fn make_new(&self, names: &str) {
        self.shell(&format!("for f in {names}; do [ ! -f $f ] || echo \"// $PWD\" >>$f; done"));
    }

    /// Makes the next run do the whole build, though it may still reuse each compile.
    pub(crate) fn build_again(&self) {
        self.shell("echo \"$PWD\" >>runs.txt");
    }

    /// As [`Self::replace`], and the file keeps its size and its modification time.
    #[track_caller]
    pub(crate) fn replace_unseen(&self, name: &str, old: &str, new: &str) {
        assert_eq!(old.len(), new.len());
        let time = self.root.join(name).metadata().unwrap().modified().unwrap();
        self.replace(name, old, new);
        fs::File::open(self.root.join(name)).unwrap().set_modified(time).unwrap();
    }

    #[track_caller]
    pub(crate) fn replace(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert!(text.contains(old), "{name} has no `{old}`");
        self.write(name, &text.replacen(old, new, 1));
    }

    /// Runs a shell command that must succeed, and gives what it printed.
    #[track_caller]
    pub(crate) fn shell(&self, script: &str) -> String {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).env(RELEASES.0, RELEASES.1);
        let output = command.current_dir(&self.root).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    /// Runs the binary in the subject's folder. Commands that write a report put it in `../out`,
    /// unless `--out` is given.
    pub(crate) fn run(&self, arguments: &str) -> Run {
        self.run_with(arguments, &[])
    }

    pub(crate) fn run_with(&self, arguments: &str, variables: &[(&str, &str)]) -> Run {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kernel-matrix"));
        command.args(arguments.split_whitespace()).current_dir(&self.root);
        if ["matrix", "blame", "fix", "merge"].iter().any(|name| arguments.starts_with(name))
            && !arguments.contains("--out ")
        {
            command.args(["--out", "../out"]);
        }
        // A test's failures are not those of the CI job that runs it.
        command
            .env_remove("GITHUB_ACTIONS")
            .env_remove("CI")
            .env_remove("TF_BUILD")
            .env(RELEASES.0, RELEASES.1)
            .envs(variables.iter().copied());
        // None of these may reach a build.
        command.envs([("CUDA_HOME", "/nowhere"), ("CXX", "false"), ("A_SECRET", "hidden")]);
        let output = command.output().unwrap();
        let report = fs::read(self.top.path().join("out/report.json"));
        Run {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
            report: report.map_or(Value::Null, |json| serde_json::from_slice(&json).unwrap()),
        }
    }
}

impl Run {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stderr, self.stdout);
        self
    }

    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        let said = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(said, "`{text}` is not in:\n{}\n{}", self.stderr, self.stdout);
        self
    }

    /// Compares each cell's outcome: `pass`, `unsupported`, `fail:STAGE` or `error:STAGE`.
    #[track_caller]
    pub(crate) fn outcomes(self, expected: &[&str]) -> Self {
        let outcome = |cell: &Value| {
            let parts = [&cell["status"], &cell["stage"]].into_iter().filter_map(Value::as_str);
            parts.collect::<Vec<_>>().join(":")
        };
        let found: Vec<_> = self.cells().iter().map(outcome).collect();
        assert_eq!(found, expected, "\n{}\n{}", self.stderr, self.stdout);
        self
    }

    /// Compares the numbers of sources that were compiled and reused, over all cells.
    #[track_caller]
    pub(crate) fn works(self, compiled: u64, reused: u64) -> Self {
        let sum = |key| self.cells().iter().map(|c| c["work"][key].as_u64().unwrap()).sum::<u64>();
        assert_eq!((sum("compiled"), sum("reused")), (compiled, reused), "\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub(crate) fn cells(&self) -> &[Value] {
        self.report["cells"].as_array().unwrap_or_else(|| panic!("no report:\n{}", self.stderr))
    }
}

/// A `setup.py` with `first` before a `CUDAExtension` of `k.cu`.
pub(crate) fn setup_py(first: &str) -> String {
    format!(
        "from setuptools import setup\n\
         from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension\n\
         extensions = [CUDAExtension('k', ['k.cu'])]\n\
         {first}\n\
         setup(name='k', ext_modules=extensions, cmdclass={{'build_ext': BuildExtension}})\n"
    )
}
