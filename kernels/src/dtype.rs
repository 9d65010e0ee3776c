//! Element types: their bytes and their precision.

use std::fmt;

use half::{bf16, f16};

use crate::bindings::abi;

/// The element type of an array. Every value in a case, integers included, is held as an `f64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dtype {
    F16,
    Bf16,
    F32,
    F64,
    I64,
    U8,
}

impl Dtype {
    /// Bytes an element.
    pub fn size(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 | Self::I64 => 8,
        }
    }

    /// The value of one element, from its `size()` bytes.
    pub fn decode(self, bytes: &[u8]) -> f64 {
        fn whole<const N: usize>(bytes: &[u8]) -> [u8; N] {
            bytes.try_into().expect("the bytes of exactly one element")
        }
        match self {
            Self::F16 => f16::from_ne_bytes(whole(bytes)).to_f64(),
            Self::Bf16 => bf16::from_ne_bytes(whole(bytes)).to_f64(),
            Self::F32 => f32::from_ne_bytes(whole(bytes)).into(),
            Self::F64 => f64::from_ne_bytes(whole(bytes)),
            Self::I64 => i64::from_ne_bytes(whole(bytes)) as f64,
            Self::U8 => u8::from_ne_bytes(whole(bytes)).into(),
        }
    }

    /// Panics if a value would be rounded: the snapshot would then be that of other inputs.
    pub(crate) fn encode(self, values: &[f64]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(values.len() * self.size());
        for &value in values {
            let start = bytes.len();
            match self {
                Self::F16 => bytes.extend_from_slice(&f16::from_f64(value).to_ne_bytes()),
                Self::Bf16 => bytes.extend_from_slice(&bf16::from_f64(value).to_ne_bytes()),
                Self::F32 => bytes.extend_from_slice(&(value as f32).to_ne_bytes()),
                Self::F64 => bytes.extend_from_slice(&value.to_ne_bytes()),
                Self::I64 => bytes.extend_from_slice(&(value as i64).to_ne_bytes()),
                Self::U8 => bytes.push(value as u8),
            }
            let stored = self.decode(&bytes[start..]);
            assert!(stored == value || value.is_nan(), "{self} cannot hold the input {value:e}");
        }
        bytes
    }

    /// The `km_dtype`, or 0, which every operation refuses, for an integer type.
    pub(crate) fn code(self) -> i32 {
        (match self {
            Self::F16 => abi::KM_F16,
            Self::Bf16 => abi::KM_BF16,
            Self::F32 => abi::KM_F32,
            Self::F64 => abi::KM_F64,
            Self::I64 | Self::U8 => 0,
        }) as i32
    }

    /// The type that kernels compute in when their data has this one.
    pub(crate) fn arithmetic(self) -> Self {
        if self == Self::F64 { Self::F64 } else { Self::F32 }
    }

    /// The largest relative error of rounding to nearest; 0 for integers, which must be exact.
    pub(crate) fn unit_roundoff(self) -> f64 {
        let significant_bits = match self {
            Self::Bf16 => 8,
            Self::F16 => f16::MANTISSA_DIGITS,
            Self::F32 => f32::MANTISSA_DIGITS,
            Self::F64 => f64::MANTISSA_DIGITS,
            Self::I64 | Self::U8 => return 0.0,
        };
        1.0 / (1u64 << significant_bits) as f64
    }

    pub(crate) fn smallest_normal(self) -> f64 {
        match self {
            Self::F16 => f16::MIN_POSITIVE.to_f64(),
            Self::Bf16 | Self::F32 => f32::MIN_POSITIVE.into(),
            Self::F64 => f64::MIN_POSITIVE,
            Self::I64 | Self::U8 => 1.0,
        }
    }

    /// The gap between a floating-point type's neighbouring values, at a finite `value`.
    pub(crate) fn ulp(self, value: f64) -> f64 {
        const EXPONENT: u64 = 0x7ff << 52;
        let power_of_two = f64::from_bits(value.to_bits() & EXPONENT);
        power_of_two.max(self.smallest_normal()) * (2.0 * self.unit_roundoff())
    }

    /// The nearest value that all of these floating-point types hold exactly.
    pub(crate) fn round_for_all(dtypes: &[Self], value: f64) -> f64 {
        let step = dtypes.iter().map(|dtype| dtype.ulp(value)).fold(0.0, f64::max);
        (value / step).round_ties_even() * step
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::I64 => "i64",
            Self::U8 => "u8",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Dtype::{self, Bf16, F16, F32, F64};
    use super::{bf16, f16};

    #[test]
    fn ulp_is_the_gap_to_the_next_value() {
        for bits in 0..f16::MAX.to_bits() {
            let [value, next] = [bits, bits + 1].map(|bits| f16::from_bits(bits).to_f64());
            assert_eq!(F16.ulp(-value), next - value);
        }
        for bits in 0..bf16::MAX.to_bits() {
            let [value, next] = [bits, bits + 1].map(|bits| bf16::from_bits(bits).to_f64());
            assert_eq!(Bf16.ulp(value), next - value);
        }
        assert_eq!(F32.ulp(1.5), f32::EPSILON.into());
        assert_eq!(F64.ulp(1.5), f64::EPSILON);
    }

    #[test]
    fn rounds_to_what_the_coarsest_type_holds() {
        assert_eq!(Dtype::round_for_all(&[F32, F64], 0.1), 0.1f32.into());
        assert_eq!(Dtype::round_for_all(&[F16, Bf16], 0.1), 205.0 / 2048.0);
        assert_eq!(Dtype::round_for_all(&[F16, Bf16], 1e-7), f16::from_bits(2).to_f64());
    }

    #[test]
    #[should_panic(expected = "bf16 cannot hold the input")]
    fn refuses_to_round_an_input() {
        Bf16.encode(&[0.1]);
    }
}
