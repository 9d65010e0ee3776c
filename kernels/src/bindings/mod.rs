//! What `bindgen` makes of the C headers.

#![allow(dead_code, non_camel_case_types, unreachable_pub)]

#[rustfmt::skip]
pub(crate) mod abi;
#[rustfmt::skip]
pub(crate) mod reference;
