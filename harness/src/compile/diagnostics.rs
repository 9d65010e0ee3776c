//! Reads the messages of nvcc, ptxas, gcc, clang and the linkers.

use kernel_matrix_cells::results::Severity;
use lazy_regex::{regex_captures, regex_is_match};

/// A place as the tool wrote it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Place {
    pub(super) file: String,
    pub(super) line: Option<u32>,
    pub(super) column: Option<u32>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Message {
    pub(super) severity: Severity,
    pub(super) place: Option<Place>,
    pub(super) text: String,
    /// The macro uses and template instantiations that led here, innermost first.
    pub(super) trail: Vec<Place>,
}

pub(super) fn parse(output: &str) -> Vec<Message> {
    let mut messages: Vec<Message> = Vec::new();
    // gcc names the instantiations before the message, and once for all the messages in them.
    let mut required_from = Vec::new();
    for line in output.lines() {
        if line.starts_with(' ') || regex_is_match!(r"^\d+ \|", line) {
            // Quoted source code may look like anything, but nvcc also indents what led to it.
            if let (Some(place), Some(last)) = (nvcc_trail(line), messages.last_mut()) {
                last.trail.push(place);
            }
        } else if let Some(message) = gcc(line) {
            messages.push(Message { trail: required_from.clone(), ..message });
        } else if let Some(message) = nvcc(line).or_else(|| linker(line)).or_else(|| tool(line)) {
            required_from.clear();
            messages.push(message);
        } else if regex_is_match!(r"^[^:]+:\d+:(?:\d+:)? note: ", line) {
            if let (Some(place), Some(last)) = (gcc_trail(line), messages.last_mut()) {
                let before_instantiations = last.trail.len().saturating_sub(required_from.len());
                last.trail.insert(before_instantiations, place);
            }
        } else if let Some((_, file, row, column)) = regex_captures!(
            r"^(.+?):(\d+):(?:(\d+):)?\s+(?:recursively )?required (?:from|by) ",
            line
        ) {
            required_from.push(place(file, row, column));
        } else if regex_is_match!(r"^\S.*: (In |At global scope)", line) {
            required_from.clear();
        }
    }
    messages
}

/// Also clang, which writes as gcc does.
fn gcc(line: &str) -> Option<Message> {
    let (_, file, row, column, severity, text) = regex_captures!(
        r"^([^:]+):(\d+):(?:(\d+):)? (?:fatal )?([Ee]rror|[Ww]arning): (.*)",
        line
    )?;
    Some(message(severity, Some(place(file, row, column)), text))
}

fn nvcc(line: &str) -> Option<Message> {
    let (_, file, row, severity, text) = regex_captures!(
        r"^([^:]+)\((\d+)\): (?:catastrophic |internal )?([Ee]rror|[Ww]arning)(?: #\d+(?:-D)?)?: (.*)",
        line
    )?;
    Some(message(severity, Some(place(file, row, "")), text))
}

fn linker(line: &str) -> Option<Message> {
    let from_linker = regex_captures!(r"^\S*\bld(?:\.bfd|\.gold)?: (.*)", line);
    let rest = from_linker.map_or(line, |(_, rest)| rest);
    if let Some((_, file, row, text)) = regex_captures!(
        r"^(?:([^:]*):)?(?:(\d+):)?(?:\(\.[^)]*\):)? ((?:undefined reference to|multiple definition of) .*)",
        rest
    ) {
        let text = text.split("; ").next().unwrap_or(text);
        let named = !file.is_empty() && !file.contains("tmpxft_") && !file.ends_with(".o");
        return Some(message("error", named.then(|| place(file, row, "")), text));
    }
    from_linker?;
    if regex_is_match!(r"in function .*:$|^final link failed: bad value|^(.*: )?(NOTE|note):", rest)
    {
        return None;
    }
    Some(match rest.split_once("warning: ") {
        Some((_, text)) => message("warning", None, text),
        None => message("error", None, rest.strip_prefix("error: ").unwrap_or(rest)),
    })
}

/// A message that names a program instead of a place.
fn tool(line: &str) -> Option<Message> {
    if let Some((_, tool, severity, text)) = regex_captures!(
        r"^(nvcc|ptxas|nvlink|fatbinary)\b(?:.*, line \d+;)? +(fatal|error|warning) *: (.*)",
        line
    ) {
        let only_counts = text.starts_with("Ptx assembly aborted");
        // conda-forge's nvcc package names a host compiler, and PyTorch then names one again.
        let routine = text.starts_with("incompatible redefinition for option 'compiler-bindir'");
        return (!only_counts && !routine)
            .then(|| message(severity, None, &format!("{tool}: {text}")));
    }
    let (_, severity, text) =
        regex_captures!(r"^(?:[^\s:]+: )?(?:fatal |[Cc]ommand-line )?(error|warning): (.*)", line)?;
    let only_counts =
        regex_is_match!(r"returned \d+ exit status|command failed with exit code", text);
    (!only_counts).then(|| message(severity, None, text))
}

/// A note after a message that tells what led to it.
fn gcc_trail(line: &str) -> Option<Place> {
    let (_, file, row, column) = regex_captures!(
        r"^([^:]+):(\d+):(?:(\d+):)? note: (?:in expansion of macro|in instantiation of)",
        line
    )?;
    Some(place(file, row, column))
}

fn nvcc_trail(line: &str) -> Option<Place> {
    // Most lines quote source code, and this spares them the pattern.
    let line = Some(line).filter(|line| line.contains(" at line "))?;
    let (_, row, file) =
        regex_captures!(r"(?:instantiation|generation) of .* at line (\d+) of (.+)$", line)?;
    Some(place(file.trim().trim_matches('"'), row, ""))
}

fn place(file: &str, line: &str, column: &str) -> Place {
    Place { file: file.to_owned(), line: line.parse().ok(), column: column.parse().ok() }
}

fn message(severity: &str, place: Option<Place>, text: &str) -> Message {
    let is_warning = severity.eq_ignore_ascii_case("warning");
    let severity = if is_warning { Severity::Warning } else { Severity::Error };
    Message { severity, place, text: text.trim_end().to_owned(), trail: Vec::new() }
}

#[cfg(test)]
mod properties;

#[cfg(test)]
mod tests {
    use super::*;

    /// Compares messages, written as `severity place text <- trail`.
    #[track_caller]
    fn check(output: &str, expected: &[&str]) {
        let at = |place: &Place| format!("{}:{}", place.file, place.line.unwrap_or(0));
        let show = |message: &Message| {
            let place = message.place.as_ref().map_or("-".to_owned(), at);
            let trail: Vec<_> = message.trail.iter().map(|p| format!(" <- {}", at(p))).collect();
            format!("{:?} {place} {}{}", message.severity, message.text, trail.concat())
        };
        assert_eq!(parse(output).iter().map(show).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn nvcc_and_its_tools() {
        check(
            "a b/k.cu(12): error: identifier \"x\" is undefined\n    x = 1; // error: no\n    ^\n\
             t.h(7): warning #177-D: variable \"y\" was declared but never referenced\n\
             \x20         detected during instantiation of \"void f(T) [with T=int]\" at line 30 of k.cu\n\
             1 error detected in the compilation of \"k.cu\".\n\
             nvcc fatal   : Unsupported gpu architecture 'compute_70'\n\
             ptxas /tmp/k.ptx, line 40; error   : Feature 'wgmma' requires .target sm_90\n\
             ptxas fatal   : Ptx assembly aborted due to errors\n\
             ptxas info    : Used 8 registers\n",
            &[
                "Error a b/k.cu:12 identifier \"x\" is undefined",
                "Warning t.h:7 variable \"y\" was declared but never referenced <- k.cu:30",
                "Error - nvcc: Unsupported gpu architecture 'compute_70'",
                "Error - ptxas: Feature 'wgmma' requires .target sm_90",
            ],
        );
    }

    #[test]
    fn gcc_and_clang() {
        check(
            "In file included from k.cpp:1:\n\
             t.h: In instantiation of 'void f(T) [with T = int]':\n\
             k.cpp:9:4:   required from here\n\
             t.h:3:5: error: no match\n    3 |     M(x); // a.c:1: error: no\n\
             m.h:2:1: note: in expansion of macro 'M'\n\
             t.h:1:1: note: declared here\n\
             k.cpp: In function 'int g()':\n\
             k.cpp:20:1: warning: 'h' is deprecated [-Wdeprecated-declarations]\n\
             k.cpp:2:10: fatal error: no.h: No such file or directory\n\
             g++: error: unrecognized command-line option '-fnope'\n\
             clang-19: error: amdgcn-link command failed with exit code 1 (use -v to see invocation)\n",
            &[
                "Error t.h:3 no match <- m.h:2 <- k.cpp:9",
                "Warning k.cpp:20 'h' is deprecated [-Wdeprecated-declarations]",
                "Error k.cpp:2 no.h: No such file or directory",
                "Error - unrecognized command-line option '-fnope'",
            ],
        );
    }

    #[test]
    fn linkers() {
        check(
            "/x/bin/ld: a.o: in function `f()':\n\
             a.cpp:(.text+0x5): undefined reference to `g()'\n\
             /x/bin/ld: a.cpp:14:(.text+0x9): undefined reference to `h()'\n\
             /x/bin/ld: b.o:(.bss+0x0): multiple definition of `n'; a.o:(.bss+0x0): first defined here\n\
             /x/bin/ld: cannot find -lnope: No such file or directory\n\
             /x/bin/ld: warning: creating DT_TEXTREL\n\
             ld.lld: error: undefined hidden symbol: k\n\
             collect2: error: ld returned 1 exit status\n",
            &[
                "Error a.cpp:0 undefined reference to `g()'",
                "Error a.cpp:14 undefined reference to `h()'",
                "Error - multiple definition of `n'",
                "Error - cannot find -lnope: No such file or directory",
                "Warning - creating DT_TEXTREL",
                "Error - undefined hidden symbol: k",
            ],
        );
    }
}
