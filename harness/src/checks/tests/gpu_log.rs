//! What the emulated GPU logged during one test.

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader, Cursor, Read},
    path::Path,
};

use anyhow::Result;

use crate::{cell::Workspace, checks::faults::Place};

/// The variable that names the log.
pub(super) const VARIABLE: &str = "KERNEL_MATRIX_GPU_LOG";

#[derive(Default)]
pub(super) struct GpuLog {
    pub(super) launches: u64,
    /// By their mangled names.
    pub(super) kernels: BTreeSet<String>,
    /// The first one. Any later one may be its consequence.
    pub(super) problem: Option<Problem>,
}

/// A fault of the subject's, or else something that the GPU lacks.
#[derive(Debug, PartialEq)]
pub(super) struct Problem {
    pub(super) is_fault: bool,
    pub(super) message: String,
    pub(super) kernel: String,
    pub(super) places: Vec<Place>,
    pub(super) python: Vec<Place>,
}

impl GpuLog {
    /// Reads and removes a log, which counts as following the lines in `inherited`.
    pub(super) fn take(workspace: &Workspace<'_>, file: &Path, inherited: &str) -> Result<Self> {
        if !file.is_file() {
            return Self::parse(inherited.as_bytes());
        }
        workspace.sandbox().within(|| {
            let lines = Cursor::new(inherited).chain(fs_err::File::open(file)?);
            let log = Self::parse(BufReader::new(lines))?;
            fs_err::remove_file(file)?;
            Ok(log)
        })
    }

    pub(super) fn parse(lines: impl BufRead) -> Result<Self> {
        let (mut log, mut has_failed, mut awaits_stack) = (Self::default(), false, false);
        for line in lines.split(b'\n') {
            let line = line?;
            let line = String::from_utf8_lossy(&line);
            match Vec::from_iter(line.split('\t'))[..] {
                ["launch", kernel] => {
                    log.launches += 1;
                    if !log.kernels.contains(kernel) {
                        log.kernels.insert(kernel.to_owned());
                    }
                }
                ["failed"] => has_failed = true,
                [kind @ ("fault" | "lack"), message, ref rest @ ..] => {
                    let is_fault = kind == "fault";
                    awaits_stack = log.problem.is_none() && (is_fault || !has_failed);
                    if awaits_stack {
                        let (kernel, rest) = rest.split_first().unwrap_or((&"", &[]));
                        log.problem = Some(Problem {
                            is_fault,
                            message: message.to_owned(),
                            kernel: (*kernel).to_owned(),
                            places: places(rest),
                            python: Vec::new(),
                        });
                    }
                }
                ["python", ref stack @ ..] if awaits_stack => {
                    log.problem.iter_mut().for_each(|problem| problem.python = places(stack));
                    awaits_stack = false;
                }
                _ => {}
            }
        }
        Ok(log)
    }
}

fn places(fields: &[&str]) -> Vec<Place> {
    let place = |pair: &[&str]| Some((pair[0].to_owned(), pair.get(1)?.parse().ok()?));
    fields.chunks(2).filter_map(place).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> GpuLog {
        GpuLog::parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn the_first_problem_counts_with_its_own_stack() {
        let log = parse(
            "launch\tk\nfault\toverrun\tk\ta.cuh\t3\tb.cu\t9\npython\tt.py\t4\n\
             launch\tk\nlack\tcuBLAS\npython\tt.py\t5\n",
        );
        let expected = Problem {
            is_fault: true,
            message: "overrun".into(),
            kernel: "k".into(),
            places: vec![("a.cuh".into(), 3), ("b.cu".into(), 9)],
            python: vec![("t.py".into(), 4)],
        };
        assert_eq!((log.launches, log.kernels.len(), log.problem), (2, 1, Some(expected)));
    }

    #[test]
    fn a_lack_excuses_only_a_later_failure() {
        assert!(!parse("lack\tcuBLAS\nfailed\nfault\tx\t\n").problem.unwrap().is_fault);
        assert_eq!(parse("failed\nlack\tcuBLAS\n").problem, None);
    }
}
