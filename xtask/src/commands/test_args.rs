//! The flags that ask for a subject's own tests.

use std::num::NonZeroU64;

use kernel_matrix_cells::TestRequest;

#[derive(clap::Args)]
pub(super) struct TestArgs {
    /// Also run the project's own tests, on an emulated GPU: pytest, CTest or Meson's
    #[arg(long)]
    pub(super) test: bool,
    /// A line for the shell to run as the tests; it implies --test
    #[arg(long, value_name = "COMMAND", value_parser = command)]
    test_command: Option<String>,
    /// The time limit of one test, after which it counts as not run [default: 600]
    #[arg(long, value_name = "SECONDS")]
    test_timeout: Option<NonZeroU64>,
}

impl TestArgs {
    pub(super) fn request(&self) -> TestRequest {
        TestRequest {
            is_wanted: self.test,
            command: self.test_command.clone(),
            timeout: self.test_timeout,
        }
    }
}

fn command(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() {
        return Err("give a line for the shell, such as `pytest tests`");
    }
    Ok(text.to_owned())
}
