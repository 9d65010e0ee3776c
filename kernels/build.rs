//! Compiles the references, and gathers the files that make up the `builtin` subject.

use std::fmt::Write as _;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const KERNELS: [&str; 3] = ["deform_attn", "sinkhorn", "normalize"];
const LOCK: &str = "kernel-matrix.lock";
const SOURCE_EXTENSIONS: [&str; 13] =
    ["c", "cpp", "cu", "cuh", "h", "hpp", "in", "md", "py", "pyi", "snap", "toml", "typed"];
/// `cargo package` adds the workspace's README, and every way to install must give one subject.
/// A name with a leading `/` is left out only at the top.
const NOT_THE_SUBJECT: [&str; 9] = [
    "Cargo.toml",
    "README.md",
    "__pycache__",
    "build",
    "dist",
    "kernel-matrix-out",
    "src",
    "target",
    "/tests",
];

fn main() -> io::Result<()> {
    // Optimised in every profile, because each cell's run evaluates them. Without fused
    // multiply-adds, they round alike on every processor.
    cc::Build::new()
        .files(KERNELS.map(|kernel| format!("{kernel}/reference.c")))
        .std("c11")
        .opt_level(2)
        .flag("-ffp-contract=off")
        .compile("km_reference");
    embed_subject(&PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")))
}

/// Writes the table behind `FILES`.
///
/// Runs rewrite the lock file, so neither cargo nor rustc may watch it, or the folder it is in:
/// the entries beside it are watched one by one, and the table includes copies. A new entry beside
/// it is picked up when any other changes.
fn embed_subject(out: &Path) -> io::Result<()> {
    let mut files = Vec::new();
    for entry in subject_entries(Path::new(""))? {
        println!("cargo::rerun-if-changed={}", entry.display());
        gather(entry, &mut files)?;
    }
    if Path::new(LOCK).is_file() {
        files.push(LOCK.into());
    }
    files.sort();

    let mut table = String::from("&[\n");
    for (index, file) in files.iter().enumerate() {
        let copy = format!("file-{index}");
        fs::write(out.join(&copy), fs::read(file)?)?;
        writeln!(table, "    ({file:?}, include_bytes!({copy:?})),").map_err(io::Error::other)?;
    }
    fs::write(out.join("files.rs"), table + "]\n")
}

fn gather(path: PathBuf, files: &mut Vec<PathBuf>) -> io::Result<()> {
    if !path.is_dir() {
        files.push(path);
        return Ok(());
    }
    subject_entries(&path)?.into_iter().try_for_each(|entry| gather(entry, files))
}

fn subject_entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(Path::new(".").join(folder))? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let path = folder.join(&name);
        let is_litter = name.starts_with('.') || name.ends_with(".egg-info");
        let is_source = path
            .extension()
            .is_some_and(|found| SOURCE_EXTENSIONS.iter().any(|wanted| found == *wanted));
        let names = [name.clone(), format!("/{}", path.display())];
        let is_left_out = names.iter().any(|name| NOT_THE_SUBJECT.contains(&name.as_str()));
        if !is_litter && !is_left_out && (is_source || path.is_dir()) {
            entries.push(path);
        }
    }
    Ok(entries)
}
