//! One call of a compiler, whose arguments are parsed once.

use std::{
    collections::BTreeSet,
    env,
    path::{Path, PathBuf},
};

use lazy_regex::{Regex, regex, regex_captures, regex_is_match};

use crate::{
    sys::files::{normalize, text},
    toolchain::Environment,
};

/// The options of gcc, clang and nvcc whose value may be the next argument.
const WITH_VALUE: &str = "-o --output-file -x --x -I --include-path -L --library-path -l -D -U \
    -include --pre-include -imacros -isystem --system-include -iquote -idirafter -isysroot \
    --sysroot -MF --dependency-output -MT --dependency-target-name -MQ -Xlinker -Xassembler \
    -Xpreprocessor -Xclang -mllvm -T -u -z -B --param -ccbin --compiler-bindir -Xcompiler \
    --compiler-options --linker-options -Xptxas --ptxas-options -Xnvlink -Xcudafe -Xfatbin \
    -gencode --generate-code -arch --gpu-architecture -code --gpu-code --offload-arch \
    --amdgpu-target --cuda-gpu-arch --keep-dir -keep-dir --options-file -optf --threads -t \
    -std --std";
/// Those whose value may also follow with nothing between.
const JOINED: [&str; 12] =
    ["-isystem", "-iquote", "-idirafter", "-MF", "-MT", "-I", "-L", "-D", "-U", "-l", "-B", "-x"];
/// The variables whose words nvcc or hipcc adds to its arguments.
const ADDED_FLAGS: [&str; 3] =
    ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "HIPCC_COMPILE_FLAGS_APPEND"];
/// The options with which a compiler stops before the link.
const STOPS_EARLY: &str = "-c --compile -dc --device-c -dw --device-w -S -fsyntax-only -ptx --ptx \
    -cubin --cubin -fatbin --fatbin -cuda --cuda --genco";
const DEEPEST_RESPONSE_FILE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Driver {
    Gcc,
    Nvcc,
    Hipcc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    /// It stops before the link.
    Compile,
    /// It links, and first compiles any source that it names.
    Link,
    /// It preprocesses, or compiles its standard input.
    Filter,
    /// It names no input, as when it asks for the compiler's version.
    Query,
}

/// An option with its value, or an input, whose name is empty.
#[derive(Clone, Debug)]
pub(super) struct Argument {
    pub(super) name: String,
    pub(super) value: String,
    /// As it was written.
    pub(super) argv: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct CompilerCommand {
    pub(crate) driver: Driver,
    /// The real compiler, and its arguments.
    pub(crate) argv: Vec<String>,
    pub(crate) cwd: PathBuf,
    pub(crate) env: Environment,
    /// With the contents of response files in their place.
    pub(super) arguments: Vec<Argument>,
    /// Those that variables add.
    pub(super) added: Vec<Argument>,
    pub(super) has_response_file: bool,
    pub(super) action: Action,
    pub(crate) sources: Vec<PathBuf>,
}

impl CompilerCommand {
    pub(crate) fn parse(argv: Vec<String>, cwd: PathBuf, env: Environment) -> Self {
        let driver = match Path::new(&argv[0]).file_name().and_then(|name| name.to_str()) {
            Some("nvcc") => Driver::Nvcc,
            Some("hipcc") => Driver::Hipcc,
            _ => Driver::Gcc,
        };
        let written = split(&argv[1..]);
        let has_response_file = written.iter().any(|one| one.response_file().is_some());
        let arguments = expand(written, &cwd, DEEPEST_RESPONSE_FILE);
        let is_read = |name: &&&str| match driver {
            Driver::Gcc => false,
            Driver::Nvcc => name.starts_with("NVCC"),
            Driver::Hipcc => name.starts_with("HIPCC"),
        };
        let added = ADDED_FLAGS.iter().filter(is_read).filter_map(|name| env.get(*name));
        let added =
            added.flat_map(|flags| split(&shlex::split(flags).unwrap_or_default())).collect();
        let sources = sources(&arguments, &cwd);
        let action = action(&arguments, &sources);
        Self { driver, argv, cwd, env, arguments, added, has_response_file, action, sources }
    }

    /// The same command with other arguments.
    pub(super) fn with_arguments(&self, arguments: impl IntoIterator<Item = String>) -> Self {
        let argv = [self.argv[0].clone()].into_iter().chain(arguments).collect();
        Self::parse(argv, self.cwd.clone(), self.env.clone())
    }

    /// The same command with `flag` in place of all its options that have one of `names`.
    pub(super) fn replacing(&self, names: &[&str], flag: String) -> Self {
        let others = self.arguments.iter().filter(|one| !one.is(names));
        self.with_arguments(others.flat_map(|one| one.argv.clone()).chain([flag]))
    }

    pub(crate) fn extend(&mut self, more: impl IntoIterator<Item = String>) {
        *self = self.with_arguments(self.argv[1..].iter().cloned().chain(more));
    }

    /// The file that it compiles, or the first of them.
    pub(crate) fn source(&self) -> Option<&Path> {
        self.sources.first().map(PathBuf::as_path)
    }

    pub(crate) fn links(&self) -> bool {
        self.action == Action::Link
    }

    /// The file that it writes, if that is one file with a known name.
    pub(crate) fn output(&self) -> Option<PathBuf> {
        match (self.values(&["-o", "--output-file"]).last(), self.sources.as_slice()) {
            (Some("-"), _) => None,
            (Some(name), _) if name.starts_with("/dev/") => None,
            (Some(name), _) => Some(normalize(&self.cwd.join(name))),
            (None, _) if self.links() => Some(self.cwd.join("a.out")),
            (None, [source]) if self.makes_object() => {
                Some(self.cwd.join(source.file_name()?).with_extension("o"))
            }
            (None, _) => None,
        }
    }

    pub(super) fn makes_object(&self) -> bool {
        self.has(&["-c", "--compile", "-dc", "--device-c", "-dw", "--device-w"])
    }

    /// Whether nvcc could keep its intermediate files in one folder, where it names them by source.
    pub(crate) fn can_keep_files(&self) -> bool {
        let stems = BTreeSet::from_iter(self.sources.iter().map(|source| source.file_stem()));
        stems.len() == self.sources.len()
    }

    pub(crate) fn has(&self, names: &[&str]) -> bool {
        self.values(names).next().is_some()
    }

    /// The values of the options with any of these names.
    pub(crate) fn values<'a>(&'a self, names: &[&str]) -> impl Iterator<Item = &'a str> {
        let all = self.arguments.iter().chain(&self.added);
        all.filter(move |one| names.contains(&one.name.as_str())).map(|one| one.value.as_str())
    }

    /// Its arguments as they were written, and those that variables add.
    pub(super) fn all_argv(&self) -> impl Iterator<Item = &str> {
        self.arguments.iter().chain(&self.added).flat_map(|one| &one.argv).map(String::as_str)
    }

    pub(super) fn matches(&self, pattern: &Regex) -> bool {
        self.all_argv().any(|argument| pattern.is_match(argument))
    }

    /// Whether it runs a GPU's compiler, or links a GPU's runtime, its driver or NVRTC.
    pub(crate) fn uses_gpu(&self) -> bool {
        let runtime = regex!(r"(^-l|/lib)(cudart|amdhip64|(cuda|nvrtc)($|\.so))");
        self.driver != Driver::Gcc || (self.links() && self.matches(runtime))
    }

    /// The files that it names as inputs.
    pub(super) fn inputs(&self) -> impl Iterator<Item = PathBuf> {
        self.values(&[""]).map(|name| normalize(&self.cwd.join(name)))
    }

    /// The folders in which it looks for headers.
    pub(super) fn include_folders(&self) -> Vec<PathBuf> {
        let names =
            ["-I", "--include-path", "-isystem", "--system-include", "-iquote", "-idirafter"];
        self.values(&names).map(|folder| self.cwd.join(folder)).collect()
    }

    /// The folders that it names with `-L`, and those of the libraries that it names by path.
    pub(crate) fn library_folders(&self) -> Vec<PathBuf> {
        let named = self.values(&["-L", "--library-path"]).map(|folder| self.cwd.join(folder));
        let libraries = self.inputs().filter(|file| text(file).contains(".so"));
        named.chain(libraries.filter_map(|file| Some(file.parent()?.to_owned()))).collect()
    }

    /// The host compiler that nvcc would run.
    pub(super) fn host_compiler(&self) -> Option<PathBuf> {
        if self.driver != Driver::Nvcc {
            return None;
        }
        let named = self.values(&["-ccbin", "--compiler-bindir"]).last();
        let name = named.or(self.env.get("NVCC_CCBIN").map(String::as_str)).unwrap_or("gcc");
        if name.contains('/') {
            let path = self.cwd.join(name);
            return Some(if path.is_dir() { path.join("gcc") } else { path });
        }
        env::split_paths(self.env.get("PATH")?).map(|at| at.join(name)).find(|file| file.exists())
    }

    /// Whatever in its arguments, or in the variables that add folders, may name a file or folder.
    pub(super) fn paths(&self) -> Vec<PathBuf> {
        let searched = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"];
        let searched = searched.iter().filter_map(|name| self.env.get(*name)).map(String::as_str);
        let only_renames = |argument: &&str| regex_is_match!(r"^-f\w+-prefix-map=", argument);
        let pieces =
            self.all_argv().chain(searched).filter(|a| !only_renames(a)).flat_map(|argument| {
                // It is one name with a space in it, or several options for another program.
                let spaced = argument.contains(" -");
                argument.split(move |c| "=,:".contains(c) || (spaced && c == ' '))
            });
        let option = regex!(r#"^(-([ILT]|i[a-z]+|-?[\w-]+)|["<])"#);
        let names = pieces.map(|piece| option.replace(piece, "")).filter(|name| !name.is_empty());
        names.map(|name| normalize(&self.cwd.join(&*name))).collect()
    }
}

impl Argument {
    pub(super) fn is(&self, names: &[&str]) -> bool {
        names.contains(&self.name.as_str())
    }

    fn response_file(&self) -> Option<&str> {
        match self.name.as_str() {
            "--options-file" | "-optf" => Some(&self.value),
            "" => self.value.strip_prefix('@'),
            _ => None,
        }
    }
}

pub(super) fn split(argv: &[String]) -> Vec<Argument> {
    let takes_value = |name: &str| {
        name.starts_with("-Xarch_") || WITH_VALUE.split(' ').any(|known| known == name)
    };
    let (mut arguments, mut argv) = (Vec::new(), argv.iter());
    while let Some(first) = argv.next() {
        let mut written = vec![first.clone()];
        let joined = || JOINED.iter().find_map(|name| Some((*name, first.strip_prefix(name)?)));
        let (name, value) = if first == "-" || !first.starts_with('-') {
            ("", first.as_str())
        } else if takes_value(first) {
            let value = argv.next();
            written.extend(value.cloned());
            (first.as_str(), value.map_or("", String::as_str))
        } else if let Some((_, name, value)) = regex_captures!(r"(?s)^([\w-]+)=(.*)", first)
            && takes_value(name)
        {
            (name, value)
        } else if first == "-lineinfo" || first == "-lib" {
            (first.as_str(), "")
        } else {
            joined().unwrap_or((first, ""))
        };
        arguments.push(Argument { name: name.to_owned(), value: value.to_owned(), argv: written });
    }
    arguments
}

/// A response file that cannot be read stays, for the compiler to complain of.
fn expand(arguments: Vec<Argument>, cwd: &Path, depth: usize) -> Vec<Argument> {
    let contents = |one: &Argument| {
        let argv = shlex::split(&std::fs::read_to_string(cwd.join(one.response_file()?)).ok()?)?;
        Some(expand(split(&argv), cwd, depth.checked_sub(1)?))
    };
    arguments.into_iter().flat_map(|one| contents(&one).unwrap_or_else(|| vec![one])).collect()
}

fn sources(arguments: &[Argument], cwd: &Path) -> Vec<PathBuf> {
    let (mut sources, mut has_language) = (Vec::new(), false);
    for argument in arguments {
        if argument.is(&["-x", "--x"]) {
            has_language = argument.value != "none";
        } else if argument.name.is_empty() {
            let file = normalize(&cwd.join(&argument.value));
            let is_source = regex_is_match!(
                r"\.(c|cc|cp|cpp|cxx|c\+\+|C|CPP|cu|hip|s|S|sx|i|ii)$",
                &argument.value
            );
            if is_source || (has_language && file.is_file()) {
                sources.push(file);
            }
        }
    }
    sources
}

fn action(arguments: &[Argument], sources: &[PathBuf]) -> Action {
    let has = |names: &str| arguments.iter().any(|a| names.split(' ').any(|name| a.name == name));
    let inputs: Vec<_> = arguments.iter().filter(|a| a.name.is_empty()).collect();
    if inputs.is_empty() || has("-### --dryrun -dryrun") {
        Action::Query
    } else if has("-E -M -MM --preprocess")
        || inputs.iter().any(|input| input.value == "-" || input.value.starts_with("/dev/"))
    {
        Action::Filter
    } else if !has("-dlink --device-link") && (!sources.is_empty() || has("-c")) && has(STOPS_EARLY)
    {
        Action::Compile
    } else {
        Action::Link
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub(in crate::compile) fn parse(line: &str) -> CompilerCommand {
        CompilerCommand::parse(shlex::split(line).unwrap(), "/x/y".into(), Environment::new())
    }

    #[test]
    fn a_command_tells_what_it_does_with_which_files() {
        for (line, action, source, output) in [
            (
                "g++ -MMD -MF a.d -I x.c -c a.cpp -o o/a.o",
                Action::Compile,
                "/x/y/a.cpp",
                "/x/y/o/a.o",
            ),
            ("gcc -c ../s/a.c", Action::Compile, "/x/s/a.c", "/x/y/a.o"),
            ("nvcc -dc k.cu --output-file=/k.o", Action::Compile, "/x/y/k.cu", "/k.o"),
            ("gcc -shared -include b.c a.c -o a.so", Action::Link, "/x/y/a.c", "/x/y/a.so"),
            ("nvcc -dlink k.o -o d.o", Action::Link, "", "/x/y/d.o"),
            ("gcc -x c -c - -o /dev/null", Action::Filter, "", ""),
            ("gcc -E a.c", Action::Filter, "/x/y/a.c", ""),
            ("g++ -Wl,--version -L lib", Action::Query, "", ""),
        ] {
            let command = parse(line);
            let (found, written) = (command.source().map(text), command.output().map(|o| text(&o)));
            let found = (command.action, found.unwrap_or_default(), written.unwrap_or_default());
            assert_eq!(found, (action, source.into(), output.into()), "{line}");
        }
    }

    #[test]
    fn response_files_and_variables_count() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("flags"), "-I 'a b' @flags k.cu").unwrap();
        let argv = ["nvcc", "--options-file", "flags", "-c"].map(String::from).to_vec();
        let env = Environment::from([("NVCC_PREPEND_FLAGS".into(), "-ccbin=/c/g++".into())]);
        let command = CompilerCommand::parse(argv, folder.path().to_owned(), env);
        assert_eq!(command.include_folders()[0], folder.path().join("a b"));
        assert_eq!(command.source(), Some(&*folder.path().join("k.cu")));
        assert_eq!(command.host_compiler(), Some("/c/g++".into()));
    }

    #[test]
    fn paths_are_found_in_any_option() {
        let command = parse("g++ -O2 '-I../a b' -isystem/c -Wl,-rpath,/d '-fPIC -I/e' '-DF=</f'");
        assert_eq!(command.paths(), ["/x/a b", "/c", "/d", "/e", "/f"].map(PathBuf::from));
    }
}
