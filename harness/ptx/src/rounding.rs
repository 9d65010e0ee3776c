//! Correctly rounded arithmetic in every format and direction, which Rust has only for the nearest.

use crate::syntax::types::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Nearest,
    /// To the nearest, with ties away from zero.
    Away,
    Zero,
    Down,
    Up,
}

/// A binary floating-point format. An `f64` holds every number of each.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    exponent: u32,
    fraction: u32,
    /// The bits of the largest finite number.
    largest: u64,
}

impl Format {
    /// The format of one element of a type. That of tf32 has 19 bits.
    pub(crate) fn of(ty: Type) -> Self {
        let (exponent, fraction) = match ty.element() {
            Type::E4m3 | Type::E4m3x2 => return Self { exponent: 4, fraction: 3, largest: 0x7e },
            Type::E5m2 | Type::E5m2x2 => (5, 2),
            Type::F16 => (5, 10),
            Type::Bf16 => (8, 7),
            Type::Tf32 => (8, 10),
            Type::F32 => (8, 23),
            _ => (11, 52),
        };
        Self { exponent, fraction, largest: (((1 << exponent) - 1) << fraction) - 1 }
    }

    pub(crate) fn sign(self) -> u64 {
        1 << (self.exponent + self.fraction)
    }

    /// The exponent of the smallest subnormal number.
    fn least(self) -> i32 {
        2 - (1 << (self.exponent - 1)) - self.fraction as i32
    }

    /// The same precision with far more range.
    pub(crate) fn unbounded(self) -> Self {
        Self { exponent: 10, largest: (1023 << self.fraction) - 1, ..self }
    }

    /// The bits of the smallest normal number.
    pub(crate) fn smallest(self) -> u64 {
        1 << self.fraction
    }

    pub(crate) fn largest(self) -> f64 {
        self.value(self.largest)
    }

    /// The number in the low bits of `bits`.
    pub(crate) fn value(self, bits: u64) -> f64 {
        if self.exponent == 11 {
            return f64::from_bits(bits);
        }
        let magnitude = bits & (self.sign() - 1);
        let (field, fraction) = (magnitude >> self.fraction, magnitude % (1 << self.fraction));
        let value = if magnitude > self.largest {
            if fraction == 0 { f64::INFINITY } else { f64::NAN }
        } else {
            let exponent = self.least() + field.max(1) as i32 - 1;
            let scale = f64::from_bits(((1023 + exponent) as u64) << 52);
            (fraction | field.min(1) << self.fraction) as f64 * scale
        };
        if bits & self.sign() == 0 { value } else { -value }
    }

    /// Rounds `significand * 2^exponent`. Bit 0 may stand for lost bits if it is not the first lost.
    fn round(self, Exact { negative, significand, exponent }: Exact, mode: Mode) -> u64 {
        let sign = if negative { self.sign() } else { 0 };
        if significand == 0 {
            return sign;
        }
        let top = exponent + significand.ilog2() as i32;
        let unit = (top - self.fraction as i32).max(self.least());
        // Two bits below the result tell a half, and whether there is more.
        let extended = shift(significand, exponent - unit + 2);
        let (kept, rest) = (extended >> 2, extended & 3);
        let outward = mode == if negative { Mode::Down } else { Mode::Up };
        let up = match mode {
            Mode::Nearest => rest + (kept & 1) > 2,
            Mode::Away => rest >= 2,
            _ => outward && rest != 0,
        };
        let bits = (((unit - self.least()) as u128) << self.fraction) + kept + u128::from(up);
        let infinite = outward || matches!(mode, Mode::Nearest | Mode::Away);
        sign | bits.min((self.largest + u64::from(infinite)).into()) as u64
    }

    pub(crate) fn convert(self, value: f64, mode: Mode) -> u64 {
        if value.is_nan() {
            self.sign() - 1
        } else if value.is_infinite() {
            (self.largest + 1) | if value < 0.0 { self.sign() } else { 0 }
        } else {
            self.round(Exact::of(value), mode)
        }
    }

    pub(crate) fn integer(self, value: i128, mode: Mode) -> u64 {
        let exact = Exact { negative: value < 0, significand: value.unsigned_abs(), exponent: 0 };
        self.round(exact, mode)
    }

    pub(crate) fn mul(self, a: f64, b: f64, mode: Mode) -> u64 {
        if !a.is_finite() || !b.is_finite() {
            return self.convert(a * b, mode);
        }
        self.round(Exact::product(a, b), mode)
    }

    pub(crate) fn fma(self, a: f64, b: f64, c: f64, mode: Mode) -> u64 {
        if !(a.is_finite() && b.is_finite() && c.is_finite()) {
            return self.convert(a.mul_add(b, c), mode);
        }
        let (mut x, mut y) = (Exact::product(a, b).widened(125), Exact::of(c).widened(125));
        let size = |exact: &Exact| (exact.significand != 0, exact.exponent, exact.significand);
        if size(&x) < size(&y) {
            (x, y) = (y, x);
        }
        let smaller = shift(y.significand, (y.exponent - x.exponent).min(0));
        if x.negative == y.negative {
            x.significand += smaller;
        } else {
            x.significand -= smaller;
            if x.significand == 0 {
                x.negative = mode == Mode::Down;
            }
        }
        self.round(x, mode)
    }

    pub(crate) fn div(self, a: f64, b: f64, mode: Mode) -> u64 {
        if !a.is_finite() || !b.is_finite() || b == 0.0 {
            return self.convert(a / b, mode);
        }
        let (a, b) = (Exact::of(a).widened(125), Exact::of(b));
        let inexact = !a.significand.is_multiple_of(b.significand);
        let significand = (a.significand / b.significand) | u128::from(inexact);
        let negative = a.negative != b.negative;
        self.round(Exact { negative, significand, exponent: a.exponent - b.exponent }, mode)
    }

    pub(crate) fn sqrt(self, a: f64, mode: Mode) -> u64 {
        if !a.is_finite() || a <= 0.0 {
            return self.convert(a.sqrt(), mode);
        }
        let a = Exact::of(a).widened(124);
        let square = a.significand << (a.exponent & 1);
        let root = square.isqrt();
        let significand = root | u128::from(root * root != square);
        self.round(Exact { negative: false, significand, exponent: a.exponent >> 1 }, mode)
    }
}

/// A finite number: `significand * 2^exponent`.
#[derive(Clone, Copy)]
struct Exact {
    negative: bool,
    significand: u128,
    exponent: i32,
}

impl Exact {
    fn of(value: f64) -> Self {
        let (field, fraction) = (value.to_bits() >> 52 & 0x7ff, value.to_bits() % (1 << 52));
        Self {
            negative: value.is_sign_negative(),
            significand: (fraction | field.min(1) << 52).into(),
            exponent: field.max(1) as i32 - 1075,
        }
    }

    fn product(a: f64, b: f64) -> Self {
        let (a, b) = (Self::of(a), Self::of(b));
        Self {
            negative: a.negative != b.negative,
            significand: a.significand * b.significand,
            exponent: a.exponent + b.exponent,
        }
    }

    /// The same number, with its leading bit at `top`.
    fn widened(self, top: u32) -> Self {
        let by = top - self.significand.checked_ilog2().unwrap_or(top);
        Self { significand: self.significand << by, exponent: self.exponent - by as i32, ..self }
    }
}

/// Multiplies by `2^by`, and sets bit 0 if any bit is lost.
fn shift(value: u128, by: i32) -> u128 {
    if by >= 0 {
        return value << by;
    }
    let kept = value.unbounded_shr(by.unsigned_abs());
    kept | u128::from(kept.unbounded_shl(by.unsigned_abs()) != value)
}

// What follows has no branches, so that loops over it vectorise.

/// The NaN that the GPU's `f32` arithmetic returns.
#[inline(always)]
pub(crate) fn canonical(value: f32) -> f32 {
    if value.is_nan() { f32::from_bits(0x7fff_ffff) } else { value }
}

#[inline(always)]
pub(crate) fn flush(bits: u32) -> u32 {
    if bits & 0x7f80_0000 == 0 { bits & 0x8000_0000 } else { bits }
}

/// The bits of `a * b + c` rounded toward zero, and whether that is inexact.
#[inline(always)]
pub(crate) fn truncated_fma(a: f32, b: f32, c: f32) -> (u32, bool) {
    let (product, c) = (f64::from(a) * f64::from(b), f64::from(c));
    let sum = product + c;
    let share = sum - product;
    let lost = (product - (sum - share)) + (c - share);
    let near = canonical(sum as f32);
    let rest = (sum - f64::from(near)) + lost;
    let inexact = rest.abs() > 0.0;
    let too_large = inexact & (rest.is_sign_negative() != sum.is_sign_negative());
    (near.to_bits().wrapping_sub(too_large.into()), inexact)
}

#[inline(always)]
pub(crate) fn from_f16(bits: u32) -> f32 {
    let magnitude = (bits & 0x7fff) << 13;
    let normal = magnitude.wrapping_add(if magnitude >= 0x0f80_0000 { 224 } else { 112 } << 23);
    let subnormal = ((bits & 0x3ff) as i32 as f32 / 16_777_216.0).to_bits();
    let magnitude = if magnitude < 1 << 23 { subnormal } else { normal };
    f32::from_bits(magnitude | (bits & 0x8000) << 16)
}

#[inline(always)]
pub(crate) fn to_f16(value: f32) -> u32 {
    let bits = value.abs().to_bits();
    // Adding a half makes the processor round at the last place of a subnormal f16.
    let subnormal = (value.abs() + 0.5).to_bits() & 0x7ff;
    let normal = bits.wrapping_add(0xfff | 0xc8 << 24).wrapping_add(bits >> 13 & 1) >> 13;
    let magnitude = if bits < 113 << 23 { subnormal } else { normal.min(0x7c00) };
    if value.is_nan() { 0x7fff } else { magnitude | value.to_bits() >> 16 & 0x8000 }
}

#[inline(always)]
pub(crate) fn to_bf16(value: f32) -> u32 {
    let bits = value.to_bits();
    if value.is_nan() {
        0x7fff
    } else {
        bits.wrapping_add(0x7fff).wrapping_add(bits >> 16 & 1) >> 16
    }
}
