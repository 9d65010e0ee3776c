//! What `bindgen` makes of the C headers.

#![allow(dead_code, non_camel_case_types, unreachable_pub)]

#[rustfmt::skip]
pub(crate) mod abi;
#[rustfmt::skip]
pub(crate) mod reference;

use crate::Dtype;

/// The `km_dtype`, or 0, which every operation refuses, for an integer type.
pub(crate) fn dtype_code(dtype: Dtype) -> i32 {
    (match dtype {
        Dtype::F16 => abi::KM_F16,
        Dtype::Bf16 => abi::KM_BF16,
        Dtype::F32 => abi::KM_F32,
        Dtype::F64 => abi::KM_F64,
        _ => 0,
    }) as i32
}
