//! A cell builds without pip's isolation, which hides what the build requirements leave out.

use anyhow::Result;

use crate::{
    cell::{Workspace, python},
    subject::Declared,
    sys::process::{self, HELPER_LIMIT},
};

const UNDECLARED_IMPORTS: &str = include_str!("../../python/undeclared_imports.py");

/// A warning if `setup.py` imports packages that the cell has, and an isolated build would not.
pub(super) fn undeclared_imports(workspace: &Workspace<'_>) -> Result<Option<String>> {
    let script = workspace.project().join("setup.py");
    if !script.is_file() {
        return Ok(None);
    }
    let Declared { build, setup, .. } = Declared::in_folder(&workspace.project());
    let mut command = workspace.build_command(workspace.python())?;
    command.args(["-I", "-B", "-c", UNDECLARED_IMPORTS, &serde_json::to_string(&(build, setup))?]);
    let finished = process::run(command.env(python::UNWATCHED, "1"), HELPER_LIMIT)?;
    // A script that cannot be parsed is for the build itself to tell of.
    let found = serde_json::from_str::<Vec<(String, u32)>>(&finished.output).unwrap_or_default();
    if found.is_empty() {
        return Ok(None);
    }
    let imports = found.iter().map(|(module, line)| format!("{module} (line {line})"));
    Ok(Some(format!(
        "{} imports {}, which `requires` in pyproject.toml's [build-system] does not name; \
         pip's build isolation breaks on that, so users need --no-build-isolation",
        workspace.paths.name(&script),
        Vec::from_iter(imports).join(", ")
    )))
}
