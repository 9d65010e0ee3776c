//! The examples of `--help`, and the tests that hold them and the manual to the parser.

use clap::{Command, CommandFactory};

use crate::Cli;

pub(crate) const EXAMPLE: &str = "Example:
  kernel-matrix doctor            # what this machine can check
  kernel-matrix matrix builtin    # the built-in kernels, on the quick profile
  kernel-matrix matrix my-extension --torch 2.5..2.8 --cuda 12.9";

/// The whole command line. A nested command with no example gets those of its parent that name it,
/// or else its bare name.
pub(crate) fn command_line() -> Command {
    Cli::command().mut_subcommands(|outer| {
        let path = format!("kernel-matrix {}", outer.get_name());
        let shared = outer.get_after_help().map(ToString::to_string).unwrap_or_default();
        outer.mut_subcommands(|inner| {
            if inner.get_after_help().is_some() {
                return inner;
            }
            let start = format!("  {path} {}", inner.get_name());
            let lines: Vec<_> = shared.lines().filter(|line| line.starts_with(&start)).collect();
            let example = if lines.is_empty() { start } else { lines.join("\n") };
            inner.after_help(format!("Example:\n{example}"))
        })
    })
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use clap::{ArgMatches, FromArgMatches};

    use super::*;

    /// The arguments of each start of this program in a shell's line.
    fn starts(line: &str) -> Vec<Vec<String>> {
        let argv = shlex::split(line).unwrap_or_else(|| panic!("a shell cannot read: {line}"));
        let commands = argv.split(|word| ["&&", "||", "|", ">", ">>"].contains(&word.as_str()));
        let arguments = |command: &[String]| match command {
            [program, rest @ ..] if program == "kernel-matrix" => Some(rest.to_vec()),
            [cargo, alias, rest @ ..] if cargo == "cargo" && alias == "xtask" => {
                Some(rest.to_vec())
            }
            _ => None,
        };
        commands.filter_map(arguments).collect()
    }

    /// Parses as `main` does, and gives the names of the commands that were chosen.
    fn parse(arguments: &[String], place: &str) -> Vec<String> {
        let matches = command_line().no_binary_name(true).try_get_matches_from(arguments);
        let matches = matches.and_then(|matches| Cli::from_arg_matches(&matches).map(|_| matches));
        let matches = match matches {
            Err(help) if !help.use_stderr() => ArgMatches::default(),
            other => other.unwrap_or_else(|e| panic!("{place}: {}\n{e}", arguments.join(" "))),
        };
        let chosen = std::iter::successors(matches.subcommand(), |(_, inner)| inner.subcommand());
        chosen.map(|(name, _)| name.to_owned()).collect()
    }

    fn check_help(command: &Command, path: &[String], lacking: &mut Vec<String>) {
        let place = format!("kernel-matrix {} --help", path.join(" "));
        let help = command.clone().render_long_help().to_string();
        let lines = help.lines().skip_while(|line| !["Example:", "Examples:"].contains(line));
        let lines = lines.skip(1).take_while(|line| line.starts_with("  "));
        let chosen: Vec<_> = lines.flat_map(starts).map(|argv| parse(&argv, &place)).collect();
        if !chosen.iter().any(|names| names.starts_with(path)) {
            lacking.push(place);
        }
        for inner in command.get_subcommands().filter(|inner| !inner.is_hide_set()) {
            check_help(inner, &[path, &[inner.get_name().to_owned()]].concat(), lacking);
        }
    }

    #[test]
    fn every_help_has_an_example_of_its_command_that_parses() {
        let mut lacking = Vec::new();
        check_help(&command_line(), &[], &mut lacking);
        assert!(lacking.is_empty(), "these have no example: {lacking:#?}");
    }

    #[test]
    fn every_command_in_the_manuals_shell_blocks_parses() {
        let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        // A published crate has no manual.
        let Ok(docs) = fs::read_dir(top.join("docs")) else { return };
        let pages = docs.map(|entry| entry.unwrap().path()).chain([top.join("README.md")]);
        let mut parsed = 0;
        for page in pages.filter(|page| page.extension().is_some_and(|ending| ending == "md")) {
            let text = fs::read_to_string(&page).unwrap().replace("\\\n", "");
            let blocks = text.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
            for argv in blocks.flat_map(str::lines).flat_map(starts) {
                parse(&argv, &page.display().to_string());
                parsed += 1;
            }
        }
        assert!(parsed > 20, "only {parsed} commands were found");
    }
}
