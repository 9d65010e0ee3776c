//! Flags that take one of a few words, whose types belong to crates that do not know clap.

use std::ffi::OsStr;

use clap::{
    Arg, Command, Error,
    builder::{PossibleValue, TypedValueParser},
};
use serde::de::DeserializeOwned;

/// A parser, with the words that a shell completes for it.
#[derive(Clone)]
pub(super) struct OneOf<P>(pub(super) &'static [&'static str], pub(super) P);

impl<P: TypedValueParser> TypedValueParser for OneOf<P> {
    type Value = P::Value;

    fn parse_ref(&self, cmd: &Command, arg: Option<&Arg>, word: &OsStr) -> Result<P::Value, Error> {
        self.1.parse_ref(cmd, arg, word)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(self.0.iter().map(PossibleValue::new)))
    }
}

/// The value that a report spells so.
pub(super) fn as_in_reports<T: DeserializeOwned>(word: &str) -> serde_json::Result<T> {
    serde_json::from_value(word.into())
}
