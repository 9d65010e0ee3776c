//! Keeps credentials out of messages, and out of the environment of a subject's code.

use lazy_regex::{Captures, regex, regex_captures, regex_is_match, regex_replace_all};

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

/// What a registry's client printed, with each address cut down to its host and a file's name.
/// Some registries take their token as a folder of the path, which nothing tells from the others.
pub(crate) fn without_registry_paths(text: &str) -> String {
    let text = without_credentials(text);
    let address = regex!(r#"(\w+)://(\S*[^\s,.:;)'">`])"#);
    let text = address.replace_all(&text, |found: &Captures<'_>| shortened(&found[1], &found[2]));
    // pip also names the path of a request alone, and an address that lacks its scheme.
    let path = regex!(r"(': |with url: )(/\S*)");
    let text = path.replace_all(&text, |at: &Captures<'_>| at[1].to_owned() + &file_of(&at[2]));
    let bare = regex!(r#"(Location '|index url "|Looking in indexes: )([^'"\n]*)"#);
    let text = bare.replace_all(&text, |found: &Captures<'_>| {
        let shown = found[2].split(", ").map(|one| if one.contains("://") { one } else { "***" });
        found[1].to_owned() + &Vec::from_iter(shown).join(", ")
    });
    text.into_owned()
}

fn shortened(scheme: &str, rest: &str) -> String {
    match regex_captures!(r"^((?:[\w.-]+|\[[\w:.]+\])(?::\d+)?)([/?#].*)?$", rest) {
        _ if scheme == "file" => format!("file://{rest}"),
        Some((_, host, path)) => format!("{scheme}://{host}{}", file_of(path)),
        None => format!("{scheme}://***"),
    }
}

/// The path of an address, with only the name of a package or an index left of it.
fn file_of(path: &str) -> String {
    let file = regex_captures!(
        r"^[^?#]*/([^/?#]+\.(?:whl|metadata|conda|zip|gz|bz2|zst|json))(?:[?#].*)?$",
        path
    );
    match file {
        Some((_, name)) => format!("/***/{name}"),
        None if path.len() > 1 => "/***".to_owned(),
        None => path.to_owned(),
    }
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

    #[test]
    fn a_registrys_address_keeps_only_its_host_and_a_files_name() {
        for (text, shown) in [
            (
                "Looking in indexes: http://me:pw@h:1/tok/simple, https://h/tok, h/tok\nnext",
                "Looking in indexes: http://h:1/***, https://h/***, ***\nnext",
            ),
            ("url (http://[::1]:1/tok/k.whl?s=x): no", "url (http://[::1]:1/***/k.whl): no"),
            ("broken by 'Error('no')': /tok/simple/k/", "broken by 'Error('no')': /***"),
            ("with url: /tok/k.whl (Caused by", "with url: /***/k.whl (Caused by"),
            ("Location 'h/tok/k/' is ignored: it", "Location '***' is ignored: it"),
            ("index url \"h/tok\" seems invalid", "index url \"***\" seems invalid"),
            ("at 'https://me:p/w@h/simple'.", "at 'https://***'."),
            ("k @ file:///a/b and /a/b", "k @ file:///a/b and /a/b"),
        ] {
            assert_eq!(without_registry_paths(text), shown);
        }
    }
}
