//! Keeps credentials out of messages, and out of the environment of a subject's code.

use lazy_regex::{regex_is_match, regex_replace_all};

/// Text without the user names, passwords and tokens of the addresses in it.
pub fn without_credentials(text: &str) -> String {
    // A name alone is a token over HTTP, and no secret over SSH.
    let text = regex_replace_all!(r"(\w+)://([^/\s]*)@", text, |_, scheme: &str, user: &str| {
        match user.split(':').next().filter(|_| scheme == "ssh") {
            Some(name) => format!("ssh://{name}@"),
            None => format!("{scheme}://"),
        }
    });
    let text = regex_replace_all!(r"(://[^/\s]+/t/)[^/\s]+", &text, "${1}***");
    regex_replace_all!(r#"(://[^\s?]+\?)[^\s#)'"]+"#, &text, "${1}***").into_owned()
}

/// Whether a variable's name says that it holds a secret.
pub(crate) fn is_secret(name: &str) -> bool {
    regex_is_match!(r"(?i)KEY|TOKEN|SECRET|PASSW|CREDENTIAL|AUTH", name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_keeps_all_but_its_credentials() {
        for (text, shown) in [
            ("git+https://me:p@ss@example.com/a@v1", "git+https://example.com/a@v1"),
            ("at 'https://token@example.com/a'", "at 'https://example.com/a'"),
            ("ssh://git@example.com/a", "ssh://git@example.com/a"),
            ("(http://example.com/t/ab-1/c?sig=x&y=z)", "(http://example.com/t/***/c?***)"),
            ("file:///a/b@c", "file:///a/b@c"),
        ] {
            assert_eq!(without_credentials(text), shown);
        }
    }
}
