//! The LIST syntax of flags and configuration: versions, ranges, `latest`, `none` and paths.

use std::{borrow::Cow, fmt, marker::PhantomData, path::PathBuf, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer, SeqAccess, Visitor};

use crate::{InputError, Version};

/// One item of a version list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    Latest,
    /// The axis does not apply: a CPU build, or one without PyTorch.
    None,
    /// The newest release that begins with these parts.
    Prefix(Version),
    /// Every series between two ends, both included. A missing end is open.
    Range(Option<Version>, Option<Version>),
    /// A toolchain that is already on this machine.
    Path(PathBuf),
}

impl Selector {
    /// Whether `version` is covered. `latest` and paths are meaningful only against a catalog.
    pub fn matches(&self, version: Option<&Version>) -> bool {
        match (self, version) {
            (Self::None, None) => true,
            (Self::Prefix(prefix), Some(version)) => version.is_in(prefix),
            (Self::Range(low, high), Some(version)) => {
                low.as_ref().is_none_or(|low| version >= low)
                    && high.as_ref().is_none_or(|high| version <= high || version.is_in(high))
            }
            _ => false,
        }
    }

    /// The releases meant, out of those `offered` in rising order. A series is told apart by its
    /// first `series` parts.
    pub fn pick(&self, offered: &[Version], series: usize) -> Vec<Version> {
        let mut covered = offered.iter().filter(|v| self.matches(Some(v)));
        match self {
            Self::Latest => offered.last().cloned().into_iter().collect(),
            Self::Range(..) => {
                let mut newest: Vec<_> = covered.rev().cloned().collect();
                newest.dedup_by_key(|version| version.truncated(series));
                newest.reverse();
                newest
            }
            _ => covered.next_back().cloned().into_iter().collect(),
        }
    }
}

impl FromStr for Selector {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        if text.contains('/') {
            return Ok(Self::Path(text.into()));
        }
        let text = text.to_ascii_lowercase();
        let end = |end: &str| match end.trim() {
            "" | "latest" => Ok(None),
            version => named(version).map(Some),
        };
        match (text.as_str(), text.split_once("..")) {
            ("latest", _) => Ok(Self::Latest),
            ("none", _) => Ok(Self::None),
            (_, None) => named(&text).map(Self::Prefix),
            (_, Some((low, high))) => {
                let (first, last): (Option<Version>, Option<Version>) = (end(low)?, end(high)?);
                let backwards =
                    matches!((&first, &last), (Some(a), Some(b)) if a > b && !a.is_in(b));
                if backwards || low.trim() == "latest" {
                    return Err(InputError(format!("the range `{text}` runs backwards")));
                }
                Ok(Self::Range(first, last))
            }
        }
    }
}

/// A version in a list. Its local label is dropped, so that must not be a second version.
fn named(text: &str) -> Result<Version, InputError> {
    let version = text.parse()?;
    let label = text.split_once('+').map(|(_, label)| label);
    let is_number = |part: &str| part.bytes().all(|b| b.is_ascii_digit() || b == b'.');
    match label.is_some_and(|label| label.split('-').any(is_number)) {
        true => Err(InputError(format!(
            "`{text}` is not one version; write a list as `2.5,2.6`, and a range as `2.4..2.8`"
        ))),
        false => Ok(version),
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let end = |end: &Option<Version>| end.as_ref().map(Version::to_string).unwrap_or_default();
        match self {
            Self::Latest => f.write_str("latest"),
            Self::None => f.write_str("none"),
            Self::Prefix(version) => write!(f, "{version}"),
            Self::Range(low, high) => write!(f, "{}..{}", end(low), end(high)),
            Self::Path(path) => write!(f, "{}", path.display()),
        }
    }
}

/// Items written as one string with commas, or as an array of such strings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct List<T>(pub Vec<T>);

impl<T: FromStr<Err = InputError>> FromStr for List<T> {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let items = text.split([',', ';']).map(str::trim).filter(|item| !item.is_empty());
        let items = items.map(str::parse).collect::<Result<Vec<_>, _>>()?;
        if items.is_empty() {
            return Err(InputError::new("the list is empty"));
        }
        Ok(Self(items))
    }
}

impl<'de, T: FromStr<Err = InputError>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ListVisitor(PhantomData))
    }
}

impl<T> JsonSchema for List<T> {
    fn schema_name() -> Cow<'static, str> {
        "List".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A string with commas, or an array. A version with a dot needs quotes.",
            "anyOf": [
                {"type": "string", "minLength": 1},
                {"type": "integer", "minimum": 0},
                {"type": "array", "items": generator.subschema_for::<Self>()},
            ],
        })
    }
}

struct ListVisitor<T>(PhantomData<T>);

impl<'de, T: FromStr<Err = InputError>> Visitor<'de> for ListVisitor<T> {
    type Value = List<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or an array of strings")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<List<T>, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<List<T>, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<List<T>, E> {
        Err(E::custom("put this version in quotes: as a number, 2.10 would be read as 2.1"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<List<T>, A::Error> {
        let mut items = Vec::new();
        while let Some(List(more)) = seq.next_element::<List<T>>()? {
            items.extend(more);
        }
        Ok(List(items))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn picked(list: &str) -> String {
        let offered = ["2.1.2", "2.5.0", "2.5.1", "2.6.0", "2.9.1", "2.10.0"];
        let offered = offered.map(|v| v.parse().unwrap());
        let List::<Selector>(selectors) = list.parse().unwrap();
        let versions = selectors.iter().flat_map(|s| s.pick(&offered, 2));
        versions.map(|v| v.to_string()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn lists_pick_the_newest_patch_of_each_series() {
        assert_eq!(picked("2.5, 2.5.0"), "2.5.1 2.5.0");
        assert_eq!(picked("2.1"), "2.1.2");
        assert_eq!(picked("2.4..2.9"), "2.5.1 2.6.0 2.9.1");
        assert_eq!(picked("..2.5.0"), "2.1.2 2.5.0");
        assert_eq!(picked("2.9..latest"), "2.9.1 2.10.0");
        assert_eq!(picked("latest"), "2.10.0");
        assert_eq!(picked("2.7"), "");
        assert_eq!(picked("2.5.0+cu124..2.7"), "2.5.1 2.6.0");
    }

    #[test]
    fn a_refusal_shows_the_spelling_that_was_meant() {
        for (text, hint) in [
            ("2.5+", "write `2.5..`"),
            ("2.6.0+cu124 2.7.0+cu126", "commas"),
            ("2.5.0+cu124-2.7", "`2.4..2.8`"),
        ] {
            let refusal = text.parse::<List<Selector>>().unwrap_err().0;
            assert!(refusal.contains(hint), "{refusal}");
        }
    }

    #[test]
    fn empty_and_backward_lists_are_refused() {
        for text in ["", " , ", "2.8..2.4", "latest..2.4", "2.4...2.8"] {
            assert!(text.parse::<List<Selector>>().is_err(), "{text}");
        }
    }
}
