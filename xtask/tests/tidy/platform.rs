//! Only `Platform` spells the name of a processor or of a conda subdirectory.

use proc_macro2::{Delimiter, TokenTree};

use crate::{is, sources, tokens};

/// The names and literals that spell a platform, outside comments and `#[cfg(test)]` modules.
fn mentions(mut code: &[TokenTree]) -> Vec<String> {
    let mut found = Vec::new();
    loop {
        code = match code {
            [] => return found,
            [TokenTree::Group(attribute), word, _name, _body, rest @ ..]
                if attribute.stream().to_string().replace(' ', "") == "cfg(test)"
                    && is(word, "mod") =>
            {
                rest
            }
            [TokenTree::Group(group), rest @ ..] => {
                let inner = tokens(group.stream());
                let is_comment = group.delimiter() == Delimiter::Bracket
                    && inner.first().is_some_and(|word| is(word, "doc"));
                if !is_comment {
                    found.extend(mentions(&inner));
                }
                rest
            }
            [token, rest @ ..] => {
                let text = token.to_string();
                if text.contains("x86_64") || text.contains("linux-64") {
                    found.push(text);
                }
                rest
            }
        };
    }
}

#[test]
fn only_one_file_spells_the_platform() {
    let mut found = Vec::new();
    for folder in ["harness/src", "matrix/src"] {
        for (file, text) in sources(folder) {
            let file = format!("{folder}/{file}");
            if file != "matrix/src/platform.rs" {
                let mentions = mentions(&tokens(text.parse().unwrap()));
                found.extend(mentions.iter().map(|text| format!("{file}: {text}")));
            }
        }
    }
    assert!(found.is_empty(), "take these from `Platform`:\n{}", found.join("\n"));
}

#[test]
fn made_up_mentions_are_found() {
    let text = r#"//! linux-64
        /// x86_64
        fn f() { format!("gcc_linux-64"); } // x86_64
        #[cfg(test)] mod tests { const A: &str = "linux-64"; }
        use std::arch::x86_64;"#;
    assert_eq!(mentions(&tokens(text.parse().unwrap())), ["\"gcc_linux-64\"", "x86_64"]);
}
