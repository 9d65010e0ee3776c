//! The conventions of the source tree.

mod crates;
mod layers;
mod platform;

use std::{fs, path::PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use walkdir::WalkDir;

fn repository() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Each Rust file below a folder of the repository: its path from that folder, and its text.
fn sources(folder: &str) -> Vec<(String, String)> {
    let folder = repository().join(folder);
    let mut sources = Vec::new();
    for entry in WalkDir::new(&folder).sort_by_file_name() {
        let path = entry.unwrap().into_path();
        if path.extension().is_some_and(|ending| ending == "rs") {
            let name = path.strip_prefix(&folder).unwrap().display().to_string();
            sources.push((name, fs::read_to_string(path).unwrap()));
        }
    }
    assert!(!sources.is_empty(), "{} has no sources", folder.display());
    sources
}

/// The checks read tokens and not syntax, so that they see into the arguments of macros.
fn tokens(stream: TokenStream) -> Vec<TokenTree> {
    stream.into_iter().collect()
}

fn is(token: &TokenTree, text: &str) -> bool {
    match token {
        TokenTree::Ident(name) => name == text,
        TokenTree::Punct(sign) => text.chars().eq([sign.as_char()]),
        _ => false,
    }
}
