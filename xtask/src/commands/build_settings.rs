//! The flags that add to the `[build]` table of a subject's configuration.

use kernel_matrix_cells::BuildSettings;

#[derive(clap::Args)]
pub(super) struct BuildSettingArgs {
    /// A Python package that the build needs, as pip names it; may be repeated
    #[arg(long, value_name = "REQUIREMENT")]
    requires: Vec<String>,
    /// An environment variable for the build, which sees none of yours; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    /// A system library or tool that the build needs, as conda-forge names it; may be repeated
    #[arg(long, value_name = "PACKAGE")]
    package: Vec<String>,
    /// A config setting for pip, or an argument for CMake or Meson; may be repeated
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    build_option: Vec<String>,
    /// A line for the shell that builds the project, such as `make`
    #[arg(long, value_name = "COMMAND")]
    build_command: Option<String>,
    /// Let the build open TCP connections
    #[arg(long)]
    allow_network: bool,
}

impl BuildSettingArgs {
    pub(super) fn settings(&self) -> BuildSettings {
        BuildSettings {
            requires: self.requires.clone(),
            env: self.env.iter().cloned().collect(),
            packages: self.package.clone(),
            options: self.build_option.clone(),
            command: self.build_command.clone(),
            network: self.allow_network,
            ..BuildSettings::default()
        }
    }
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write it as NAME=VALUE")
}
