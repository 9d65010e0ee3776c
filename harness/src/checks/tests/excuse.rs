//! The exceptions that are no failure of the subject's.

use kernel_matrix_cells::Axis;
use lazy_regex::{regex_captures, regex_is_match};

use crate::sys::sandbox;

const TRITON: &str = "it needs Triton, which is not emulated";

#[derive(Debug, PartialEq)]
pub(super) enum Excuse {
    /// The test needs what a cell cannot have.
    NotRun(String),
    /// It needs what the user can supply, so the cell is not checked until they do.
    Missing(String),
    /// It depends on the speed or the memory of this machine.
    Resources(String),
}

impl Excuse {
    /// For an exception as Python prints it, without its module.
    pub(super) fn of(exception: &str, toolkit: Option<Axis>) -> Option<Self> {
        let has_gpu = toolkit.is_some();
        let line = exception.lines().next()?;
        let (kind, message) = line.split_once(": ").unwrap_or((line, ""));
        let module = regex_captures!(r"^No module named '(\w+)'$", message).map(|found| found.1);
        let because = |why: &str| format!("{line}; {why}");
        match (kind, module) {
            ("AssertionError", _) if has_gpu => None,
            // The absence of these, as of a part of any package, is a release's doing.
            (_, Some("pkg_resources" | "imp" | "distutils")) => None,
            ("TritonMissing", _) | (_, Some("triton")) => Some(Self::NotRun(TRITON.to_owned())),
            _ if message.contains("Cannot find a working triton") => {
                Some(Self::NotRun(TRITON.to_owned()))
            }
            (_, Some("torch")) if toolkit == Some(Axis::Rocm) => {
                Some(Self::NotRun(because("the emulated GPU does not run PyTorch for ROCm")))
            }
            (_, Some("torch")) => Some(Self::Missing(because("name a PyTorch with --torch"))),
            (_, Some(module)) => Some(Self::Missing(because(&format!(
                "name its package with --requires, as in --requires {module}"
            )))),
            ("FixtureLookupError", _) if message.starts_with("there is no fixture") => {
                Some(Self::Missing(because("if a plugin has it, name that with --requires")))
            }
            ("DeadlineExceeded" | "TimeoutExpired", _) => {
                Some(Self::Resources(because("a faster machine may meet that limit")))
            }
            ("MemoryError" | "OutOfMemoryError", _) => Some(Self::Resources(line.to_owned())),
            _ if message.contains("the cell refuses downloads")
                || sandbox::shows_refused_connection(line.trim_end_matches('>')) =>
            {
                Some(Self::NotRun(because("a test has no network without --allow-network")))
            }
            _ if !has_gpu && tells_of_no_gpu(message) => {
                Some(Self::NotRun("it needs a GPU, and this cell has no toolkit".to_owned()))
            }
            _ => None,
        }
    }
}

pub(super) fn tells_of_no_gpu(text: &str) -> bool {
    regex_is_match!(r"not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|no CUDA-capable", text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exception_is_excused_only_if_it_is_no_fault_of_the_subjects() {
        for (exception, has_gpu, expected) in [
            ("ModuleNotFoundError: No module named 'scipy'", true, "--requires scipy"),
            ("ModuleNotFoundError: No module named 'triton'", true, "NotRun"),
            ("ModuleNotFoundError: No module named 'torch._six'", true, "None"),
            ("ModuleNotFoundError: No module named 'imp'", true, "None"),
            ("URLError: <urlopen error [Errno 13] Permission denied>", true, "--allow-network"),
            ("PermissionError: [Errno 13] Permission denied: 'a'", true, "None"),
            ("AssertionError: Torch not compiled with CUDA enabled", false, "NotRun"),
            ("AssertionError: Torch not compiled with CUDA enabled", true, "None"),
            ("TimeoutExpired: Command 'a' timed out", true, "Resources"),
        ] {
            let excuse = format!("{:?}", Excuse::of(exception, has_gpu.then_some(Axis::Cuda)));
            assert!(excuse.contains(expected), "{exception}: {excuse}");
        }
        let no_torch = "ModuleNotFoundError: No module named 'torch'";
        assert!(matches!(Excuse::of(no_torch, Some(Axis::Cuda)), Some(Excuse::Missing(_))));
        assert!(matches!(Excuse::of(no_torch, Some(Axis::Rocm)), Some(Excuse::NotRun(_))));
    }
}
