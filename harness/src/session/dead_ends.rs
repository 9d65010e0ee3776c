//! What to try next, when a build has failed or has built nothing.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use kernel_matrix_cells::{Stage, results::Severity};
use lazy_regex::{Regex, regex_captures, regex_is_match};

use super::progress::Progress;
use crate::{
    cell::{Findings, Workspace},
    compile::{Builder, Record},
    sys::{files::text, stop::Stop},
};

const MOST_VARIABLES: usize = 5;

/// The error of a build that checked nothing, with all that may get it further.
pub(super) fn with_hints(workspace: &Workspace<'_>, why: &str, findings: &Findings) -> Stop {
    let script = std::fs::read(workspace.project().join("setup.py")).unwrap_or_default();
    let hints = [
        Some(why.to_owned()),
        variables_hint(&findings.unset_variables, &String::from_utf8_lossy(&script)),
        submodules_hint(&workspace.subject.empty_submodules()),
        workspace.subject.subfolder_hint(),
    ];
    Stop::Error(Vec::from_iter(hints.into_iter().flatten()).join("; "))
}

/// A build that stopped for want of a submodule's files says nothing of the subject.
pub(super) fn explain(builder: &Builder<'_>, stop: Stop, progress: &mut Progress) -> Stop {
    let (workspace, records) = (builder.workspace, builder.records());
    let findings = &mut progress.findings;
    let (Stop::Fail(reason) | Stop::Error(reason)) = &stop else { return stop };
    // The package was imported only because its installation had compiled nothing.
    if progress.stage == Some(Stage::Import) && records.iter().all(|record| record.is_probe) {
        let why = format!("the build compiled nothing, and {reason}");
        match (&stop, with_hints(workspace, &why, findings)) {
            (Stop::Error(_), error) => return error,
            (_, Stop::Error(hints)) if hints != why => findings.notes.push(hints),
            _ => {}
        }
        return stop;
    }

    let empty = workspace.subject.empty_submodules();
    let errors = findings.diagnostics().iter().filter(|found| found.severity == Severity::Error);
    let mut messages: Vec<_> = errors.map(|error| error.message.as_str()).collect();
    if messages.is_empty() {
        messages.push(reason);
    }
    let is_cause = |submodule: &PathBuf, message: &str| {
        let is_searched = records.iter().any(|record| searches(record, submodule));
        is_for_want_of(submodule, is_searched, message)
    };
    let mut causes = empty.clone();
    causes.retain(|submodule| messages.iter().any(|message| is_cause(submodule, message)));
    let is_explained = |message: &&str| causes.iter().any(|submodule| is_cause(submodule, message));
    match submodules_hint(&causes) {
        Some(hint) if messages.iter().all(is_explained) => {
            Stop::Error(format!("{hint}; without that: {}", messages[0]))
        }
        _ => {
            findings.notes.extend(submodules_hint(&empty));
            stop
        }
    }
}

/// Whether a command that failed names a path in the submodule.
fn searches(record: &Record, submodule: &Path) -> bool {
    !record.succeeded() && record.command.argv.iter().any(|word| word.contains(&text(submodule)))
}

/// Whether a message tells of something missing that the submodule may well hold.
fn is_for_want_of(submodule: &Path, is_searched: bool, message: &str) -> bool {
    let name = text(submodule.file_name().unwrap_or_default().as_ref()).to_lowercase();
    let is_named = |text: &str| {
        let is_separator = |c: char| !c.is_alphanumeric() && !"-_".contains(c);
        text.to_lowercase().split(is_separator).any(|word| word == name)
    };
    let header =
        regex_captures!(r"^'?([^\s']+?)(?:: No such file or directory|' file not found)", message);
    if let Some((_, header)) = header {
        let is_toolchains =
            regex_is_match!(r"^(ATen|c10|caffe2|torch|THC?|hip|thrust)/|^cuda\w*\.h$", header);
        return is_named(header) || (is_searched && !is_toolchains);
    }
    let is_missing = regex_is_match!(
        r"(?i)no such file|not found|does ?n.t (exist|contain)|(can ?not|could ?n.t|could not|unable to) (find|open)|missing|no module named|not an existing|non-?existent|is empty",
        message
    );
    regex_is_match!(r"(?i)\bsubmodules?\b", message)
        || (is_missing && (is_named(message) || message.contains(&text(submodule))))
}

fn submodules_hint(empty: &[PathBuf]) -> Option<String> {
    let names = Vec::from_iter(empty.iter().map(|folder| text(folder))).join(", ");
    let what = match empty.len() {
        0 => return None,
        1 => format!("the submodule {names} is empty"),
        _ => format!("the submodules {names} are empty"),
    };
    Some(format!("{what}, so run `git submodule update --init --recursive`"))
}

/// The variables that may switch a build on, the likeliest first, with values that `script` takes.
fn variables_hint(unset: &BTreeSet<String>, script: &str) -> Option<String> {
    let mut names: Vec<_> = unset.iter().filter(|name| may_be_switch(name)).collect();
    // A general switch has a shorter name than that of one part.
    names.sort_by_key(|name| (Reverse(likelihood(name)), name.len()));
    if names.first().is_some_and(|name| likelihood(name) > 0) {
        names.retain(|name| likelihood(name) > 0);
    }
    let flags = names.iter().take(MOST_VARIABLES);
    let flags = flags.map(|name| format!("--env {name}={}", value_that_enables(name, script)));
    let flags = Vec::from_iter(flags).join(", ");
    match names.len() {
        0 => None,
        1 => Some(format!("it read a variable that is not set, so try {flags}")),
        2..=MOST_VARIABLES => Some(format!("it read variables that are not set, so try {flags}")),
        all => Some(format!("it read {all} variables that are not set, so try {flags}")),
    }
}

/// Whether a name is of none of the kinds that only tune a build, or switch a part of it off.
fn may_be_switch(name: &str) -> bool {
    !regex_is_match!(
        r"(?i)(^|_)(SETUPTOOLS|SKIP|NO|DISABLE|WITHOUT|DEBUG|VERBOSE|VERSION|SUFFIX|NIGHTLY|ABI|JOBS|THREADS|PARALLEL|ARGS|\w*FLAGS|ARCH\w*|STRING|NAME|DEVICES|CI|CC|CXX)(_|$)",
        name
    )
}

fn is_folder(name: &str) -> bool {
    regex_is_match!(r"_(HOME|PATH|DIR|ROOT)$", name)
}

fn likelihood(name: &str) -> u8 {
    if is_folder(name) {
        return 0;
    }
    let is_gpus = regex_is_match!(r"(?i)CUDA|GPU|HIP|ROCM|NVCC", name);
    let is_of_code =
        regex_is_match!(r"(?i)(^|_)(EXT|EXTENSIONS?|OPS|KERNELS?|CPP|NATIVE)(_|$)", name);
    let is_order = regex_is_match!(r"(?i)BUILD|COMPILE|FORCE|ENABLE|(^|_)(WITH|USE)_", name);
    3 * u8::from(is_gpus) + 2 * u8::from(is_of_code) + u8::from(is_order)
}

/// What the script compares the variable with, if that is one of the words for yes.
fn value_that_enables<'a>(name: &str, script: &'a str) -> &'a str {
    if is_folder(name) {
        return "FOLDER";
    }
    let name = lazy_regex::regex::escape(name);
    let compared =
        format!(r#"['"]{name}['"].*?(?:==|!=| in)\s*[(\[{{]?\s*['"]((?i:1|true|on|yes|y))['"]"#);
    let found = Regex::new(&compared).ok().and_then(|compared| compared.captures(script)?.get(1));
    found.map_or("1", |value| value.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn switches_are_ranked_and_given_the_value_that_the_script_wants() {
        let names =
            "K_FORCE_BUILD K_KEEP_CUDA_BUILD K_SKIP_CUDA_BUILD K_LOCAL_VERSION NVCC_FLAGS USER";
        let unset = names.split(' ').map(String::from).collect();
        let hint =
            variables_hint(&unset, r#"on = os.getenv("K_KEEP_CUDA_BUILD", "FALSE") == "TRUE""#);
        assert!(hint.unwrap().ends_with("try --env K_KEEP_CUDA_BUILD=TRUE, --env K_FORCE_BUILD=1"));
        assert_eq!(variables_hint(&BTreeSet::from(["MAX_JOBS".to_owned()]), ""), None);
    }

    #[test]
    fn only_what_a_submodule_may_hold_is_put_down_to_it() {
        for (message, is_searched, expected) in [
            ("glm/glm.hpp: No such file or directory", false, true),
            ("'vec.h' file not found", true, true),
            ("vec.h: No such file or directory", false, false),
            ("THC/THC.h: No such file or directory", true, false),
            (
                "CMake Error: The source directory third/glm does not contain a CMakeLists.txt",
                false,
                true,
            ),
            ("RuntimeError: did you forget the submodules?", false, true),
            ("'glm' has not been declared", true, false),
        ] {
            let found = is_for_want_of("third/glm".as_ref(), is_searched, message);
            assert_eq!(found, expected, "{message}");
        }
    }
}
