//! Runs a build system's trials, so that it learns of the cell what it would of a real machine.

use anyhow::Result;
use lazy_regex::{bytes_regex_is_match, regex};

use super::{
    CompilerCommand, Driver,
    execute::{Executor, Streams},
};
use crate::sys::files::text;

pub(super) fn run(executor: Executor<'_>, probe: &CompilerCommand) -> Result<Streams> {
    let (stdout, mut finished) = executor.run(probe)?;
    if finished.succeeded()
        && let Some(link) = relink(probe)
    {
        executor.run(&link)?.1.checked()?;
    }
    // CMake takes this line for the toolkit's folder, whose nvcc has to be the shim.
    if let Some(toolkit) = executor.workspace.toolkit() {
        let line = |_: &lazy_regex::Captures<'_>| format!("#$ TOP={}", text(&toolkit));
        finished.output = regex!(r"(?m)^#\$ TOP=.*").replace(&finished.output, line).into_owned();
    }
    Ok((stdout, finished))
}

/// The link again of a program that asks for the machine's cards, now so that it loads the stand-in
/// runtime. The build is shown the first link's output, from which CMake learns nvcc's defaults.
fn relink(probe: &CompilerCommand) -> Option<CompilerCommand> {
    let is_own = |file: &std::path::PathBuf| {
        probe.sources.contains(file) || file.extension().is_some_and(|end| end == "o")
    };
    let asks = |bytes: Vec<u8>| bytes_regex_is_match!(r"cuda(GetDevice|DeviceGet)", &bytes);
    if !probe.links() || !probe.inputs().filter(is_own).flat_map(std::fs::read).any(asks) {
        return None;
    }
    let kept = probe.arguments.iter().flat_map(|one| &one.argv).map(|argument| {
        argument
            .replace("libcudart_static.a", "libcudart.so")
            .replace("-lcudart_static", "-lcudart")
    });
    // An old run path would lead to the toolkit's own runtime, whatever LD_LIBRARY_PATH says.
    let mut added = vec!["-Xlinker", "--enable-new-dtags"];
    if probe.driver == Driver::Nvcc {
        added.push("--cudart=shared");
    }
    Some(probe.with_arguments(kept.chain(added.into_iter().map(String::from))))
}
