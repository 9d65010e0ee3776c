//! Lists what the executor lacks for the kernels in some PTX files.

use std::error::Error;
use std::process::ExitCode;

use kernel_matrix_ptx::Module;

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let mut code = ExitCode::SUCCESS;
    for path in std::env::args().skip(1) {
        let text = std::fs::read_to_string(&path).map_err(|error| format!("{path}: {error}"))?;
        let module = Module::parse(&text).map_err(|error| format!("{path}: {error}"))?;
        println!("{path}: {} kernels", module.kernels().count());
        for kernel in module.kernels() {
            for what in kernel.unsupported() {
                println!("  {}: {what}", kernel.name());
                code = ExitCode::FAILURE;
            }
        }
    }
    Ok(code)
}
