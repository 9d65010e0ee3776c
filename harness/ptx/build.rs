//! Tells the packages that depend on this one where its sources are.

fn main() {
    let folder = std::env::var("CARGO_MANIFEST_DIR").expect("cargo sets CARGO_MANIFEST_DIR");
    println!("cargo::metadata=sources={folder}/src");
    println!("cargo::rerun-if-changed=build.rs");
}
