//! Gives a link the emulated GPU's runtime in place of `libcudart_static.a`, which would otherwise
//! look for a real driver.

use std::path::Path;

use anyhow::Result;
use lazy_regex::regex;

use super::{
    CompilerCommand, Driver,
    execute::{Executor, Streams},
};
use crate::sys::files::text;

/// Runs a command. If it links that archive, and the cell runs kernels, its output gets the other.
pub(super) fn run(executor: Executor<'_>, command: &CompilerCommand) -> Result<Streams> {
    let workspace = executor.workspace;
    let is_nvcc = command.driver == Driver::Nvcc;
    let may_link_it = command.links() && (is_nvcc || command.matches(regex!("cudart_static")));
    let (Some(archive), true) =
        (workspace.toolchain.static_runtime(), may_link_it && workspace.runs_kernels)
    else {
        return executor.run(command);
    };
    // The real one needs libraries that this one does not. nvcc adds them itself.
    if !is_nvcc {
        let streams = executor.run(command)?;
        if !streams.1.succeeded() {
            return Ok(streams);
        }
    }
    executor.run(&with_archive(command, &archive))
}

fn with_archive(command: &CompilerCommand, archive: &Path) -> CompilerCommand {
    let folder = format!("-L{}", text(archive.parent().unwrap_or(archive)));
    let by_path = regex!(r"(^|,)[^,:]*/libcudart_static\.a\b");
    let replace = |found: &lazy_regex::Captures<'_>| format!("{}{}", &found[1], text(archive));
    let arguments = command.arguments.iter().flat_map(|one| &one.argv);
    let arguments = arguments.map(|argument| by_path.replace_all(argument, replace).into_owned());
    command.with_arguments([folder].into_iter().chain(arguments))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compile::command::tests::parse;

    #[test]
    fn the_archive_is_replaced_however_it_is_named() {
        let link =
            parse("g++ a.o -lcudart_static /c/libcudart_static.a -Wl,-x,../libcudart_static.a");
        assert_eq!(
            with_archive(&link, "/s/libcudart_static.a".as_ref()).argv.join(" "),
            "g++ -L/s a.o -lcudart_static /s/libcudart_static.a -Wl,-x,/s/libcudart_static.a"
        );
    }
}
