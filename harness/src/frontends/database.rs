//! The build that a `compile_commands.json` lists.
//!
//! Its commands were written for one machine, so every compiler, and every folder of a toolkit,
//! PyTorch or Python that they name, is exchanged for the cell's own.

use std::path::PathBuf;

use kernel_matrix_cells::BackEnd;

use super::{Built, Frontend};
use crate::{
    cell::{Outcome, Workspace},
    compile::{Builder, CompilerCommand, with_architectures},
    subject::database::{Database, Flag, Headers},
    sys::{
        files::{self, text},
        stop::Stop,
    },
};

impl Frontend for Database {
    fn build(&self, builder: &Builder<'_>) -> Outcome<Built> {
        Outcome::of(|findings| {
            builder.run_commands(&commands(builder.workspace, self)?, findings)?;
            let why = "compile_commands.json has no link commands, so link and import did not run";
            Ok(Built { no_links: Some(why), ..Built::new(builder.workspace, Vec::new()) })
        })
    }
}

fn commands(workspace: &Workspace<'_>, database: &Database) -> Result<Vec<CompilerCommand>, Stop> {
    if database.back_end() != BackEnd::from(&workspace.cell.toolkit) {
        return Err(Stop::Error("compile_commands.json was written for another back end".into()));
    }
    let folder = workspace.folder.join("out");
    files::clear(&folder)?;
    let mut commands = Vec::new();
    for (index, entry) in database.0.iter().enumerate() {
        let mut argv = Vec::new();
        for flag in &entry.flags {
            argv.extend(arguments(workspace, flag)?);
        }
        if ["nvcc", "hipcc"].contains(&entry.compiler) {
            argv = with_architectures(workspace.cell, &argv);
        }
        let (cwd, output) =
            (workspace.sources().join(&entry.directory), folder.join(format!("{index}.o")));
        fs_err::create_dir_all(&cwd)?;
        argv.extend(["-o".to_owned(), text(&output)]);
        argv.insert(0, workspace.compiler(entry.compiler));
        commands.push(CompilerCommand::parse(argv, cwd, workspace.environment()));
    }
    Ok(commands)
}

fn arguments(workspace: &Workspace<'_>, flag: &Flag) -> Result<Vec<String>, Stop> {
    let in_copy = |word: &str| {
        let (root, copy) = (text(&workspace.subject.root), text(&workspace.sources()));
        let word = word.replace(&format!("{root}/"), &format!("{copy}/"));
        word.strip_suffix(&root).map_or(word.clone(), |start| format!("{start}{copy}"))
    };
    let below = |root: Option<&PathBuf>, rest: &str, what: &str| match root {
        Some(root) => Ok(format!("{}/include{rest}", text(root))),
        None => {
            Err(Stop::Error(format!("compile_commands.json uses {what}, and this cell has none")))
        }
    };
    let (option, headers) = match flag {
        // The ABI is that of the cell's PyTorch, not of the one that the file was written for.
        Flag::Plain(word) => {
            return Ok(vec![match &workspace.toolchain.torch {
                Some(torch) if word.starts_with("-D_GLIBCXX_USE_CXX11_ABI") => {
                    format!("-D_GLIBCXX_USE_CXX11_ABI={}", u8::from(torch.cxx11_abi()?))
                }
                _ => in_copy(word),
            }]);
        }
        Flag::Include(option, headers) => (option, headers),
    };
    let folder = match headers {
        Headers::Torch(rest) => {
            below(workspace.toolchain.torch.as_ref().map(|t| &t.root), rest, "PyTorch")?
        }
        Headers::Toolkit(rest) => {
            below(workspace.toolchain.gpu.as_ref().map(|g| &g.root), rest, "a toolkit")?
        }
        Headers::Python => text(&workspace.toolchain.python_headers(&workspace.cell.python)),
        Headers::Other(folder) => in_copy(folder),
    };
    Ok(vec![option.clone(), folder])
}
