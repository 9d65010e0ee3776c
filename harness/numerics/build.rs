//! Makes the emulated GPU's shared library, which the program carries.
//!
//! Cargo cannot give one package's shared library to another. So this runs rustc on the two crates
//! that it is made of, which depend on no other.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    let out = PathBuf::from(variable("OUT_DIR"));
    let executor = format!("kernel_matrix_ptx={}", out.join("libkernel_matrix_ptx.rlib").display());
    compile("kernel_matrix_ptx", &["--crate-type=rlib"]);
    compile(
        "kernel_matrix_gpu",
        &[
            "--crate-type=cdylib",
            "--extern",
            &executor,
            "-Cstrip=symbols",
            "-Clink-arg=-Wl,-soname,libkernel_matrix_gpu.so,-Bsymbolic",
        ],
    );
}

fn compile(name: &str, arguments: &[&str]) {
    let (sources, out) =
        (variable(&format!("DEP_{}_SOURCES", name.to_uppercase())), variable("OUT_DIR"));
    println!("cargo::rerun-if-changed={sources}");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args([&format!("{sources}/lib.rs"), "--crate-name", name, "--out-dir", &out]);
    rustc.args(["--edition=2024", "--cap-lints=allow", "--target", &variable("TARGET")]);
    rustc.arg(format!("--remap-path-prefix={sources}={name}")).args(arguments);
    match variable("PROFILE").as_str() {
        "release" => rustc.arg("-Copt-level=3"),
        _ => rustc.args(["-Copt-level=2", &format!("-Cincremental={out}/incremental")]),
    };
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    assert!(rustc.status().expect("rustc starts").success(), "rustc could not compile {name}");
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("cargo sets {name}: {error}"))
}
