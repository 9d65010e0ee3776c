//! Release numbers.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::InputError;

/// A release number of one or more parts. A shorter one also stands for all that begin with it.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
pub struct Version(Vec<u32>);

impl Version {
    pub fn major(&self) -> u32 {
        self.0[0]
    }

    /// The first `parts` parts, and at least one.
    pub fn truncated(&self, parts: usize) -> Self {
        Self(self.0.iter().copied().take(parts.max(1)).collect())
    }

    /// Whether this is `prefix`, or one of its patches. Missing parts count as zero.
    pub fn is_in(&self, prefix: &Self) -> bool {
        prefix.0.iter().enumerate().all(|(i, part)| self.0.get(i).unwrap_or(&0) == part)
    }
}

impl FromStr for Version {
    type Err = InputError;

    /// Reads `2.6.0`, and the spellings `v2.6`, `2.6.*`, `2.6.0+cu124`, `cu129` and `rocm6.2`.
    fn from_str(text: &str) -> Result<Self, InputError> {
        let bad = || {
            let text = text.trim();
            let hint = match text.strip_suffix('+') {
                _ if text.contains(char::is_whitespace) => "; a list needs commas".to_owned(),
                Some(first) if !first.contains('+') && first.parse::<Self>().is_ok() => {
                    format!("; for that release and all later ones, write `{first}..`")
                }
                _ => String::new(),
            };
            InputError(format!("`{text}` is not a version such as 2.6 or 12.9.86{hint}"))
        };
        let lower = text.trim().to_ascii_lowercase();
        let public = match lower.split_once('+') {
            Some((public, label)) if is_local_label(label) => public,
            Some(_) => return Err(bad()),
            None => &lower,
        };
        let public = public.strip_suffix(".*").unwrap_or(public);
        let dotted = match public.strip_prefix("cu") {
            Some(tag) if tag.len() == 3 && tag.bytes().all(|b| b.is_ascii_digit()) => {
                format!("{}.{}", &tag[..2], &tag[2..])
            }
            _ => {
                let bare = ["v", "rocm"].iter().find_map(|prefix| public.strip_prefix(prefix));
                bare.unwrap_or(public).to_owned()
            }
        };
        let parts = dotted.split('.').map(|part| part.parse().map_err(|_| bad()));
        parts.collect::<Result<_, _>>().map(Self)
    }
}

/// Whether PEP 440 allows this after a `+`.
fn is_local_label(label: &str) -> bool {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|b| b.is_ascii_alphanumeric());
    label.split(['.', '-', '_']).all(is_word)
}

impl TryFrom<String> for Version {
    type Error = InputError;

    fn try_from(text: String) -> Result<Self, InputError> {
        text.parse()
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.iter().map(u32::to_string).collect::<Vec<_>>().join("."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn v(text: &str) -> Version {
        text.parse().unwrap()
    }

    #[test]
    fn parts_compare_as_numbers() {
        assert!(v("2.10") > v("2.9.1"));
        assert!(!v("2.10.0").is_in(&v("2.1")));
        assert!(v("2.1.2").is_in(&v("2.1")));
        assert!(v("2.28").is_in(&v("2.28.0")));
    }

    #[test]
    fn usual_spellings_are_understood() {
        for (text, plain) in [
            ("cu129", "12.9"),
            ("v2.6", "2.6"),
            ("2.6.0+cu124", "2.6.0"),
            (" 2.6.* ", "2.6"),
            ("rocm6.2", "6.2"),
        ] {
            assert_eq!(v(text).to_string(), plain);
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in [
            "", "2.", "2..6", "2.6rc1", "cu12", "-1", "2,6", "cué", "2.5+", "2+a+b", "2+a.",
            "2+a 3",
        ] {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
    }
}
