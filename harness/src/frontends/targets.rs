//! The build of a project that lists its `[[target]]`s.

use std::path::Path;

use anyhow::{Result, ensure};
use kernel_matrix_cells::{BackEnd, Target};

use super::{Built, Frontend, binaries, patterns, step};
use crate::{
    cell::{Findings, Outcome, Workspace},
    compile::{Builder, CompilerCommand, with_architectures},
    sys::{
        files::{self, normalize, text},
        stop::Stop,
    },
};

const SETUP: &str = include_str!("../../python/targets.py");

pub(super) struct Targets;

impl Frontend for Targets {
    fn build(&self, builder: &Builder<'_>) -> Outcome<Built> {
        Outcome::of(|findings| build(builder, findings))
    }

    fn has_known_inputs(&self) -> bool {
        true
    }
}

fn build(builder: &Builder<'_>, findings: &mut Findings) -> Result<Built, Stop> {
    let workspace = builder.workspace;
    let back_end = BackEnd::from(&workspace.cell.toolkit);
    let all = workspace.subject.config.targets.iter().cloned();
    let (mut targets, others): (Vec<_>, Vec<_>) =
        all.partition(|target| target.back_ends().contains(&back_end));
    if targets.is_empty() {
        return Err(Stop::Error("no target is built for this back end; see `back-ends`".into()));
    }
    let left =
        |target: &Target| format!("the target {} is not built for this back end", target.name);
    findings.notes.extend(others.iter().map(left));
    for target in &mut targets {
        target.sources = expand(workspace, target)?;
    }
    let (extensions, plain): (Vec<_>, Vec<_>) =
        targets.into_iter().partition(|target| target.torch);

    let out = workspace.folder.join("out");
    let libraries = out.join("lib");
    files::clear(&libraries)?;
    if let Some(extension) = extensions.first() {
        if workspace.toolchain.torch.is_none() {
            return Err(Stop::Error(format!("the target {} needs PyTorch", extension.name)));
        }
        let script = out.join("targets.py");
        files::create(&script, SETUP)?;
        let mut setup = workspace.build_command(workspace.python())?;
        setup.arg(script).args(["build_ext", "--force", "--build-lib"]).arg(&libraries);
        setup.arg("--build-temp").arg(out.join("objects"));
        setup.env("KERNEL_MATRIX_TARGETS", serde_json::to_string(&extensions)?);
        step::run(builder, "setup.py build_ext", &mut setup, findings)?;
    }
    let (mut compiles, mut links) = (Vec::new(), Vec::new());
    for (index, target) in plain.iter().enumerate() {
        let library = libraries.join(format!("{index}/{}.so", target.name.replace('/', "_")));
        let mut commands = commands(workspace, target, &library)?;
        links.extend(commands.pop());
        compiles.extend(commands);
    }
    builder.run_commands(&compiles, findings)?;
    builder.run_commands(&links, findings)?;
    Ok(Built { has_free_names: true, ..Built::new(workspace, binaries::below(&libraries)) })
}

/// A target's files, relative to the project.
fn expand(workspace: &Workspace<'_>, target: &Target) -> Result<Vec<String>> {
    let project = workspace.project();
    let mut sources = Vec::new();
    for pattern in &target.sources {
        let leaves = !normalize(&project.join(pattern)).starts_with(workspace.sources());
        ensure!(
            !leaves || Path::new(pattern).is_absolute(),
            "`{pattern}` of the target {} is outside the subject; name the folder above, as in \
                 PARENT#subdirectory=FOLDER",
            target.name
        );
        let found = patterns::expand(&project, pattern)?;
        ensure!(!found.is_empty(), "no file matches `{pattern}` of the target {}", target.name);
        for file in found {
            let name = text(file.strip_prefix(&project).unwrap_or(&file));
            if !sources.contains(&name) {
                sources.push(name);
            }
        }
    }
    Ok(sources)
}

/// The commands that build a target without PyTorch. The last one links `library`.
fn commands(
    workspace: &Workspace<'_>,
    target: &Target,
    library: &Path,
) -> Result<Vec<CompilerCommand>> {
    files::clear(library.parent().unwrap_or(library))?;
    let command = |mut argv: Vec<String>, output: &Path| {
        argv[0] = workspace.compiler(&argv[0]);
        argv.extend(["-o".to_owned(), text(output)]);
        CompilerCommand::parse(argv, workspace.project(), workspace.environment())
    };
    let gpu = workspace.toolchain.gpu.as_ref();
    let is_rocm = BackEnd::from(&workspace.cell.toolkit) == BackEnd::Rocm;
    let device_compiler = {
        let (start, own): (&[&str], _) = match is_rocm {
            true => (&["hipcc", "-fPIC"], &target.hipcc_flags),
            false => (&["nvcc", "-Xcompiler=-fPIC"], &target.nvcc_flags),
        };
        start
            .iter()
            .map(ToString::to_string)
            .chain(with_architectures(workspace.cell, own))
            .collect::<Vec<_>>()
    };

    let (mut commands, mut objects) = (Vec::new(), Vec::new());
    for (index, source) in target.sources.iter().enumerate() {
        let mut argv = match Path::new(source).extension().and_then(|e| e.to_str()) {
            Some("cu" | "hip") => {
                ensure!(gpu.is_some(), "{source} needs a GPU toolkit, and this cell has none");
                device_compiler.clone()
            }
            Some("c") => vec!["gcc".to_owned(), "-fPIC".to_owned()],
            _ => ["g++", "-fPIC"]
                .map(String::from)
                .into_iter()
                .chain(target.cxx_flags.clone())
                .collect(),
        };
        argv.extend(target.include_dirs.iter().map(|folder| format!("-I{folder}")));
        argv.extend(gpu.map(|gpu| format!("-I{}", text(&gpu.root.join("include")))));
        argv.extend(is_rocm.then(|| "-D__HIP_PLATFORM_AMD__".to_owned()));
        argv.extend(target.defines.iter().map(|define| format!("-D{define}")));
        let source = workspace.project().join(source);
        argv.extend(["-c".to_owned(), text(&source)]);
        let object = library.with_file_name(format!("{index}.o"));
        commands.push(command(argv, &object));
        objects.push(text(&object));
    }

    // nvcc links, so that relocatable device code gets its device link.
    let mut argv = if gpu.is_some() && !is_rocm { device_compiler } else { vec!["g++".to_owned()] };
    argv.push("-shared".to_owned());
    argv.extend(objects);
    argv.extend(
        gpu.iter().flat_map(|gpu| gpu.library_folders()).map(|f| format!("-L{}", text(&f))),
    );
    argv.extend(target.link_flags.iter().cloned());
    let libraries =
        target.libraries.iter().map(String::as_str).chain(is_rocm.then_some("amdhip64"));
    argv.extend(libraries.map(|library| format!("-l{library}")));
    commands.push(command(argv, library));
    Ok(commands)
}
