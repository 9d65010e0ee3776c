//! YAML as conda's tools read it: every scalar is text, and the last of two equal keys counts.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScalarStyle};

use crate::InputError;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Node {
    #[default]
    Null,
    Text {
        text: String,
        quoted: bool,
        line: usize,
    },
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Node {
    pub(super) fn parse(text: &str) -> Result<Self, InputError> {
        // The collections that are still open: whether each is a map, its anchor, and its items.
        let mut open = vec![(false, 0, Vec::new())];
        let mut anchors: HashMap<usize, Self> = HashMap::new();
        for event in Parser::new_from_str(text) {
            let (event, span) = event.map_err(|error| {
                InputError(format!("line {}: {}", error.marker().line(), error.info()))
            })?;
            let (anchor, node) = match event {
                Event::Scalar(text, style, anchor, _) => {
                    let quoted = style != ScalarStyle::Plain;
                    match &*text {
                        "" | "~" | "null" if !quoted => (anchor, Self::Null),
                        _ => (
                            anchor,
                            Self::Text { text: text.into(), quoted, line: span.start.line() },
                        ),
                    }
                }
                Event::Alias(anchor) => (0, anchors.get(&anchor).cloned().unwrap_or_default()),
                Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                    open.push((matches!(event, Event::MappingStart(..)), anchor, Vec::new()));
                    continue;
                }
                Event::SequenceEnd | Event::MappingEnd => match open.pop().unwrap_or_default() {
                    (true, anchor, items) => (anchor, Self::map(items)),
                    (false, anchor, items) => (anchor, Self::List(items)),
                },
                _ => continue,
            };
            if anchor != 0 {
                anchors.insert(anchor, node.clone());
            }
            if let Some((_, _, items)) = open.last_mut() {
                items.push(node);
            }
        }
        let mut documents = open.pop().unwrap_or_default().2;
        documents.retain(|document| *document != Self::Null);
        match (documents.pop(), documents.is_empty()) {
            (None, _) => Ok(Self::Map(Vec::new())),
            (Some(map @ Self::Map(_)), true) => Ok(map),
            (Some(_), true) => Err(InputError::new("it is not a YAML mapping of keys to values")),
            (Some(_), false) => Err(InputError::new("it holds several YAML documents")),
        }
    }

    /// A map of alternating keys and values.
    fn map(items: Vec<Self>) -> Self {
        let (mut merged, mut own) = (Vec::new(), Vec::new());
        let mut items = items.into_iter();
        while let (Some(key), Some(value)) = (items.next(), items.next()) {
            match key.text().unwrap_or_default() {
                "<<" => merged.extend(value.items().iter().rev().flat_map(Self::entries).cloned()),
                key => own.push((key.to_owned(), value)),
            }
        }
        let mut entries: Vec<(String, Self)> = Vec::new();
        for (key, value) in merged.into_iter().chain(own) {
            entries.retain(|(earlier, _)| *earlier != key);
            entries.push((key, value));
        }
        Self::Map(entries)
    }

    /// The value at a path such as `build/script`, or null.
    pub(super) fn get(&self, path: &str) -> &Self {
        path.split('/').fold(self, |node, key| {
            let found = node.entries().iter().find(|(name, _)| name == key);
            found.map_or(&Self::Null, |(_, value)| value)
        })
    }

    /// The text under the first of these keys that has some.
    pub(super) fn first_text(&self, keys: &[&str]) -> Option<String> {
        keys.iter().find_map(|key| self.get(key).text()).map(str::to_owned)
    }

    pub(super) fn text(&self) -> Option<&str> {
        if let Self::Text { text, .. } = self { Some(text) } else { None }
    }

    pub(super) fn is_true(&self) -> bool {
        self.text().is_some_and(|text| ["true", "yes", "on", "1"].contains(&&*text.to_lowercase()))
    }

    pub(super) fn entries(&self) -> &[(String, Self)] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    /// The items of a list. Anything else but null stands for a list of itself.
    pub(super) fn items(&self) -> &[Self] {
        match self {
            Self::Null => &[],
            Self::List(items) => items,
            single => std::slice::from_ref(single),
        }
    }

    /// The items of a list that may hold nothing but text. `name` is its key, for the error.
    pub(super) fn texts(&self, name: &str) -> Result<Vec<String>, InputError> {
        let text = |item: &Self| {
            let hint = "quote an entry that has a colon";
            let bad = || InputError(format!("`{name}` must be text or a list of text; {hint}"));
            item.text().map(str::to_owned).ok_or_else(bad)
        };
        self.items().iter().filter(|item| **item != Self::Null).map(text).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scalars_stay_text_and_the_last_key_counts() {
        let node = Node::parse("a: &v [2.10, None, '3', ~]\nb: {x: 1, x: 2}\nc: *v\n").unwrap();
        assert_eq!(node.get("c").texts("c").unwrap(), ["2.10", "None", "3"]);
        assert_eq!(node.get("b/x").text(), Some("2"));
    }

    #[test]
    fn a_fault_is_given_with_its_line() {
        assert!(Node::parse("a: 1\nb: c: d\n").unwrap_err().0.starts_with("line 2: "));
    }
}
