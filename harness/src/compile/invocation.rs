//! A compile command, understood well enough to know all that it reads.

use std::path::{Path, PathBuf};

use lazy_regex::{regex, regex_is_match};

use super::{Driver, plan::Step};
use crate::sys::files::normalize;

pub(super) struct Invocation<'s> {
    pub(super) step: &'s Step,
    pub(super) driver: Driver,
    /// The program and its arguments, without `-c` and the files that it writes.
    pub(super) argv: Vec<String>,
    /// The folder in which nvcc is told to keep its intermediate files.
    pub(super) kept: Option<PathBuf>,
}

/// Options that name a file to write, in the next word.
const WRITTEN: [&str; 6] = ["-o", "-MF", "-MT", "-MQ", "--dependency-output", "--keep-dir"];
const DROPPED: [&str; 6] =
    ["-c", "-MMD", "-MD", "-MP", "--generate-dependencies-with-compile", "--keep"];
/// Variables that differ between cells, and that no compiler reads once its input is preprocessed.
const IGNORED_ENV_PREFIXES: [&str; 7] =
    ["PATH", "CUDA_HOME", "KERNEL_MATRIX_", "PYTHON", "PYTORCH_", "TORCH_", "FORCE_"];

impl<'s> Invocation<'s> {
    /// None unless it is one plain call of a known compiler, with no option that reads or writes
    /// more than its preprocessor shows.
    pub(super) fn parse(step: &'s Step) -> Option<Self> {
        if !step.command.is_plain() {
            return None;
        }
        let mut all = step.command.argv().iter().cloned();
        let (mut argv, mut kept) = (vec![all.next()?], None);
        let driver = Driver::of(&argv[0])?;
        while let Some(word) = all.next() {
            if WRITTEN.contains(&word.as_str()) {
                let name = all.next()?;
                kept = (word == "--keep-dir").then(|| step.cwd.join(name)).or(kept);
            } else if !DROPPED.contains(&word.as_str()) {
                argv.push(word);
            }
        }
        let invocation = Self { step, driver, argv, kept };
        let hides = regex!(
            r"(^|[ ,=])(@|-B|-M\b|-MM|-P\b|-E\b|-S\b|-C+\b|-+(f(plugin|profile|auto-profile|module|pch|directives|preprocessed|syntax|sanitize-\w*list)|specs|wrapper|coverage|options-file|optf|include-pch|mlink)|-+(gpu-architecture|arch|offload-arch)[= ]native)"
        );
        (!hides.is_match(&invocation.options().join(" "))).then_some(invocation)
    }

    /// Its arguments, and the variables that add to them.
    pub(super) fn options(&self) -> Vec<&str> {
        let variables = self.variables().into_iter();
        let adding = variables.filter(|(name, _)| regex_is_match!("FLAGS|PATH|PREFIX|^LD_", name));
        let argv = self.argv[1..].iter().map(String::as_str);
        argv.chain(adding.flat_map(|(_, value)| value.split_whitespace())).collect()
    }

    /// The variables that a compiler may read.
    pub(super) fn variables(&self) -> Vec<(&str, &str)> {
        let all = self.step.env.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        all.filter(|(name, _)| !IGNORED_ENV_PREFIXES.iter().any(|start| name.starts_with(start)))
            .collect()
    }

    /// Its words without those that only the preprocessor reads. nvcc's last pass includes headers
    /// of its own, so its `-I` stays.
    pub(super) fn compiler_argv(&self) -> Vec<&str> {
        let only_preprocessor: &[&str] = match self.driver {
            Driver::Gcc => &["-D", "-U", "-I", "-isystem", "-iquote", "-idirafter", "-include"],
            Driver::Nvcc | Driver::Hipcc => &["-D", "-U"],
        };
        let (mut argv, mut all) = (Vec::new(), self.argv.iter());
        while let Some(word) = all.next() {
            if only_preprocessor.contains(&word.as_str()) {
                all.next();
            } else if !only_preprocessor.iter().any(|option| word.starts_with(option)) {
                argv.push(word.as_str());
            }
        }
        argv
    }

    pub(super) fn is_source(&self, word: &str) -> bool {
        self.step.source.as_deref().map(normalize) == Some(normalize(&self.step.cwd.join(word)))
    }

    /// Whether a warning can fail it. Some warnings depend on comments, macros and optimisation.
    pub(super) fn is_strict(&self) -> bool {
        self.has(regex!(r"Werror|pedantic-errors|diag[-_]error|as-error|promote_warnings"))
    }

    pub(super) fn has(&self, option: &lazy_regex::Regex) -> bool {
        self.options().iter().any(|word| option.is_match(word))
    }

    /// The program, and the host compiler that nvcc is given or would find.
    pub(super) fn programs(&self) -> Vec<PathBuf> {
        let line = self.options().join(" ");
        let named = regex!(r"(?:-ccbin|--compiler-bindir)[= ](\S+)").captures_iter(&line);
        let hosts = named.map(|found| found[1].to_owned());
        let default = (self.driver == Driver::Nvcc).then(|| "gcc".to_owned());
        [self.argv[0].clone()]
            .into_iter()
            .chain(hosts)
            .chain(default)
            .filter_map(|name| self.step.find(&name))
            .collect()
    }
}

/// Whatever in some words may be the name of a file or folder.
pub(super) fn paths<'w>(argv: impl IntoIterator<Item = &'w str>, cwd: &Path) -> Vec<PathBuf> {
    let only_renames = |word: &&str| regex_is_match!(r"^-f\w+-prefix-map=", word);
    let pieces = argv.into_iter().filter(|word| !only_renames(word)).flat_map(|word| {
        // A word is one name with a space in it, or several options for another program.
        let spaced = word.contains(" -");
        word.split(move |c| "=,:".contains(c) || (spaced && c == ' '))
    });
    let names =
        pieces.map(|piece| regex!(r#"^(-([ILT]|i[a-z]+|-?[\w-]+)|["<])"#).replace(piece, ""));
    names.filter(|name| !name.is_empty()).map(|name| normalize(&cwd.join(&*name))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn understood(command: &str) -> Option<String> {
        let (cwd, env, output) = Default::default();
        let step = Step {
            command: command.to_owned().into(),
            cwd,
            env,
            source: None,
            output,
            is_measured: false,
        };
        Invocation::parse(&step).map(|invocation| invocation.compiler_argv().join(" "))
    }

    #[test]
    fn only_a_plain_call_of_a_compiler_is_understood() {
        let plain = r#"g++ -MMD -MF a.d -I x -DA='"$b;"' -O2 -c a.cpp -o a.o"#;
        assert_eq!(understood(plain).as_deref(), Some("g++ -O2 a.cpp"));
        for opaque in [
            "g++ -c a.cpp -o a.o && touch b",
            "g++ $FLAGS -c a.cpp",
            "g++ \"$(cat flags)\" -c a.cpp",
            "g++ @flags -c a.cpp",
            "g++ -fplugin=p -c a.cpp",
            "g++ -P -c a.cpp",
            "nvcc --options-file flags -c a.cu",
            "nvcc -Xcompiler -O2,@flags -c a.cu",
            "nvcc -arch native -c a.cu",
            "ccache g++ -c a.cpp",
        ] {
            assert_eq!(understood(opaque), None, "{opaque}");
        }
    }

    #[test]
    fn paths_are_found_in_any_option() {
        let argv = ["-O2", "-I../a b", "-isystem/c", "-Wl,-rpath,/d", "-fPIC -I/e", "-DF=</f"];
        assert_eq!(
            paths(argv, "/x/y".as_ref()),
            ["/x/a b", "/c", "/d", "/e", "/f"].map(PathBuf::from)
        );
    }
}
