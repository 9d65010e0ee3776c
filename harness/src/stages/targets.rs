//! The setup stage of a project that lists its `[[target]]`s.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use kernel_matrix_cells::{Arch, BackEnd, Target};

use super::{
    Job, Stop, patterns,
    places::normalize,
    plan::{Artifact, Plan, Step},
};
use crate::{
    files::{self, text},
    process::shell_line,
};

const SETUP: &str = include_str!("../../python/targets.py");

impl Job<'_> {
    pub(super) fn plan_targets(&mut self) -> Result<Plan, Stop> {
        let back_end = BackEnd::from(&self.cell.toolkit);
        let all = self.shared.subject.config.targets.iter().cloned();
        let (mut targets, others): (Vec<_>, Vec<_>) =
            all.partition(|target| target.back_ends().contains(&back_end));
        if targets.is_empty() {
            return Err(Stop::Error(
                "no target is built for this back end; see `back-ends`".into(),
            ));
        }
        let left =
            |target: &Target| format!("the target {} is not built for this back end", target.name);
        self.report.notes.extend(others.iter().map(left));
        for target in &mut targets {
            target.sources = self.expand(target)?;
        }
        let (extensions, plain): (Vec<_>, Vec<_>) =
            targets.into_iter().partition(|target| target.torch);

        let mut plan = Plan::default();
        if let Some(extension) = extensions.first() {
            if self.toolchain.torch.is_none() {
                return Err(Stop::Error(format!("the target {} needs PyTorch", extension.name)));
            }
            let script = self.folder.join("targets.py");
            files::create(&script, SETUP)?;
            plan = self.capture(
                &script,
                &[("KERNEL_MATRIX_TARGETS", serde_json::to_string(&extensions)?)],
            )?;
        }
        for (index, target) in plain.iter().enumerate() {
            plan.artifacts
                .push(self.artifact(target, &self.folder.join(format!("out/target-{index}")))?);
        }
        Ok(plan)
    }

    /// A target's files, relative to the project.
    fn expand(&self, target: &Target) -> Result<Vec<String>> {
        let project = self.project();
        let mut sources = Vec::new();
        for pattern in &target.sources {
            let leaves = !normalize(&project.join(pattern)).starts_with(self.sources());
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

    /// The commands that build a target without PyTorch.
    fn artifact(&self, target: &Target, folder: &Path) -> Result<Artifact> {
        files::clear(folder)?;
        let step = |words: Vec<String>, source: Option<PathBuf>, output: PathBuf| Step {
            command: shell_line(words.into_iter().chain(["-o".to_owned(), text(&output)])),
            cwd: self.project(),
            env: self.environment(),
            source,
            output,
        };
        let gpu = self.toolchain.gpu.as_ref();
        let is_rocm = BackEnd::from(&self.cell.toolkit) == BackEnd::Rocm;
        let device_compiler = {
            let (start, own): (&[&str], _) = match is_rocm {
                true => (&["hipcc", "-fPIC"], &target.hipcc_flags),
                false => (&["nvcc", "-Xcompiler=-fPIC"], &target.nvcc_flags),
            };
            self.with_architectures(
                start.iter().map(ToString::to_string).chain(own.clone()).collect(),
            )
        };

        let mut steps = Vec::new();
        for (index, source) in target.sources.iter().enumerate() {
            let mut words = match Path::new(source).extension().and_then(|e| e.to_str()) {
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
            words.extend(target.include_dirs.iter().map(|folder| format!("-I{folder}")));
            words.extend(gpu.map(|gpu| format!("-I{}", text(&gpu.root.join("include")))));
            words.extend(is_rocm.then(|| "-D__HIP_PLATFORM_AMD__".to_owned()));
            words.extend(target.defines.iter().map(|define| format!("-D{define}")));
            let source = self.project().join(source);
            words.extend(["-c".to_owned(), text(&source)]);
            steps.push(step(words, Some(source), folder.join(format!("{index}.o"))));
        }

        // nvcc links, so that relocatable device code gets its device link.
        let mut words =
            if gpu.is_some() && !is_rocm { device_compiler } else { vec!["g++".to_owned()] };
        words.push("-shared".to_owned());
        words.extend(steps.iter().map(|step| text(&step.output)));
        words.extend(
            gpu.iter().flat_map(|gpu| gpu.library_folders()).map(|f| format!("-L{}", text(&f))),
        );
        words.extend(target.link_flags.iter().cloned());
        let libraries =
            target.libraries.iter().map(String::as_str).chain(is_rocm.then_some("amdhip64"));
        words.extend(libraries.map(|library| format!("-l{library}")));
        steps.push(step(words, None, folder.join("target.so")));
        Ok(Artifact { name: target.name.clone(), steps, standalone: true })
    }

    /// A device compiler's command with the user's architectures, or else its own, or the default.
    pub(super) fn with_architectures(&self, words: Vec<String>) -> Vec<String> {
        const FLAGS: [&str; 9] = [
            "-gencode",
            "--generate-code",
            "-arch",
            "--gpu-architecture",
            "-code",
            "--gpu-code",
            "--offload-arch",
            "--amdgpu-target",
            "--cuda-gpu-arch",
        ];
        let (mut rest, mut own) = (Vec::new(), Vec::new());
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            match word.split_once('=') {
                Some((flag, _)) if FLAGS.contains(&flag) => own.push(word),
                None if FLAGS.contains(&word.as_str()) => {
                    own.extend([word].into_iter().chain(words.next()))
                }
                _ => rest.push(word),
            }
        }
        // `native` means this machine's card, and it has none.
        if self.cell.arch.is_empty()
            && !own.is_empty()
            && !own.iter().any(|w| w.ends_with("native"))
        {
            rest.extend(own);
        } else {
            rest.extend(self.cell.architectures().iter().map(Arch::flag));
        }
        rest
    }
}
