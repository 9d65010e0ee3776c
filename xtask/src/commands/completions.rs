use anyhow::Result;
use clap::Command;
use clap_complete::Shell;
use kernel_matrix_cells::results::Verdict;

use super::say;
use crate::help;

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "Example:
  kernel-matrix completions bash > ~/.local/share/bash-completion/completions/kernel-matrix
  kernel-matrix completions fish > ~/.config/fish/completions/kernel-matrix.fish")]
pub(crate) struct Args {
    /// The shell to write it for
    shell: Shell,
}

pub(crate) fn run(Args { shell }: Args) -> Result<Verdict> {
    const NAME: &str = "kernel-matrix";
    // The generators offer hidden commands too.
    let whole = help::command_line();
    let mut shown = Command::new(NAME)
        .version(env!("CARGO_PKG_VERSION"))
        .args(whole.get_arguments())
        .subcommands(whole.get_subcommands().filter(|command| !command.is_hide_set()));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut shown, NAME, &mut script);
    // For bash, the generator spells a name with a hyphen in two ways, and so no command would match.
    say(&String::from_utf8(script)?.replace("kernel__subcmd__matrix", "kernel__matrix"));
    Ok(Verdict::AsExpected)
}
