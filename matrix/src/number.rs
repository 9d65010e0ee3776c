//! The numbers that a `[[case]]` can name.

use kernel_matrix_tensors::Value;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A number as it is written, so that a large integer loses no bit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number")]
pub enum Number {
    Bool(bool),
    Int(i64),
    Float(f64),
}

impl From<Number> for Value {
    fn from(number: Number) -> Self {
        match number {
            Number::Bool(value) => Self::Int(value.into()),
            Number::Int(value) => Self::Int(value.into()),
            Number::Float(value) => Self::Float(value),
        }
    }
}

/// One value, or an array of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number, or an array of numbers, that fits this key")]
pub enum OneOrMore<T> {
    One(T),
    More(Vec<T>),
}

impl<T> OneOrMore<T> {
    pub fn as_slice(&self) -> &[T] {
        match self {
            Self::One(one) => std::slice::from_ref(one),
            Self::More(more) => more,
        }
    }
}
