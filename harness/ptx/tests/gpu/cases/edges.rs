//! Inputs: the edges of each type, and seeded noise.

use kernel_matrix_ptx::Type;

/// SplitMix64.
pub(crate) struct Noise(pub(crate) u64);

impl Noise {
    pub(crate) fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub(crate) fn words(count: usize) -> Vec<u64> {
        let mut noise = Self(1);
        (0..count).map(|_| noise.next()).collect()
    }

    /// Any bits, or as often a number of moderate size.
    pub(crate) fn value(&mut self, ty: Type) -> u64 {
        if ty.element() != ty {
            return self.value(ty.element()) & 0xffff | self.value(ty.element()) << 16;
        }
        let (bits, choice) = (self.next(), self.next());
        match Format::of(ty) {
            _ if choice & 1 == 0 => bits,
            Some(format) => {
                format.encode((bits as i64 as f64) / (1u64 << (57 + choice / 2 % 7)) as f64)
            }
            None => (bits as i64 >> (choice / 2 % 64)) as u64,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub(crate) bits: u32,
    pub(crate) fraction: u32,
}

impl Format {
    pub(crate) fn of(ty: Type) -> Option<Self> {
        let (bits, fraction) = match ty.element() {
            Type::F16 => (16, 10),
            Type::Bf16 => (16, 7),
            Type::F32 | Type::Tf32 => (32, 23),
            Type::F64 => (64, 52),
            _ => return None,
        };
        Some(Self { bits, fraction })
    }

    fn sign(self) -> u64 {
        1 << (self.bits - 1)
    }

    pub(crate) fn infinity(self) -> u64 {
        self.sign() - (1 << self.fraction)
    }

    fn bias(self) -> i64 {
        (self.infinity() >> (self.fraction + 1)) as i64
    }

    /// Truncates a number. What is below the normal range becomes zero.
    pub(crate) fn encode(self, value: f64) -> u64 {
        let bits = value.abs().to_bits();
        let exponent = (bits >> 52) as i64 - 1023 + self.bias();
        let magnitude =
            (exponent.max(0) as u64) << self.fraction | bits << 12 >> (64 - self.fraction);
        let magnitude = if exponent > 0 { magnitude.min(self.infinity()) } else { 0 };
        magnitude | if value < 0.0 { self.sign() } else { 0 }
    }

    pub(crate) fn decode(self, bits: u64) -> f64 {
        let magnitude = bits & (self.sign() - 1);
        let (field, fraction) = (magnitude >> self.fraction, magnitude % (1 << self.fraction));
        let significand =
            (fraction | field.min(1) << self.fraction) as f64 / (1u64 << self.fraction) as f64;
        let value = match magnitude.cmp(&self.infinity()) {
            std::cmp::Ordering::Less => {
                significand
                    * f64::from_bits(((field.max(1) as i64 - self.bias() + 1023) as u64) << 52)
            }
            std::cmp::Ordering::Equal => f64::INFINITY,
            std::cmp::Ordering::Greater => f64::NAN,
        };
        if bits & self.sign() == 0 { value } else { -value }
    }
}

/// The values at which instructions on a type go wrong, the most telling first.
pub(crate) fn of(ty: Type) -> Vec<u64> {
    if ty.element() != ty {
        let halves = of(ty.element());
        let other = |index: usize| halves[(7 * index + 3) % halves.len()];
        return halves
            .iter()
            .enumerate()
            .map(|(index, low)| low & 0xffff | other(index) << 16)
            .collect();
    }
    match (ty, Format::of(ty)) {
        (Type::Pred, _) => vec![0, 1],
        (Type::E4m3x2 | Type::E5m2x2, _) => (0..256).map(|low| low | (255 - low) << 8).collect(),
        (_, Some(format)) => floats(format),
        _ => integers(8 * ty.bytes()),
    }
}

fn integers(bits: u32) -> Vec<u64> {
    let (top, minus) = (1 << (bits - 1), u64::wrapping_neg);
    let mut values =
        vec![0, 1, minus(1), top, top - 1, 5, 31, 32, 33, 8, 0x8765_4321_fedc_ba98, 64];
    values.extend([
        2,
        3,
        15,
        16,
        17,
        63,
        65,
        top + 1,
        minus(2),
        minus(7),
        minus(129),
        minus(32769),
    ]);
    // The limits of narrower integers, and ties between floating-point numbers.
    for bit in [7, 8, 11, 15, 16, 23, 24, 31, 32, 53] {
        values.extend([(1 << bit) - 1, 1 << bit, (1 << bit) + 1, (1 << bit) + 3]);
    }
    values
}

fn floats(format: Format) -> Vec<u64> {
    let (normal, infinity, one) = (1 << format.fraction, format.infinity(), format.encode(1.0));
    let half_ulp = one - u64::from(format.fraction + 1) * normal;
    let mut magnitudes = vec![0, one, infinity, 1, normal, infinity - 1, one - 1, one + 1];
    magnitudes.extend([
        format.sign() - 1,
        infinity + 1,
        normal - 1,
        normal + 1,
        half_ulp,
        half_ulp + 1,
    ]);
    let power = |exponent: i64| f64::from_bits(((1023 + exponent) as u64) << 52);
    let mut numbers = vec![0.5, 1.5, 2.5, 3.0, 0.1, 127.5, 255.5, 448.0, 464.0, 32767.5, 57344.0];
    numbers.extend([65504.0, 65519.0, 65520.0, 65535.5, 1.5 * power(127), power(128) - power(103)]);
    numbers.extend([31, 32, 63, 64, -10, -14, -17, -24, -25, -126, -127, -149, -150].map(power));
    // Ties of narrower formats.
    numbers.extend(
        [3, 4, 8, 11, 24].into_iter().flat_map(|bit| [1.0, 3.0].map(|odd| 1.0 + odd * power(-bit))),
    );
    numbers.extend([power(-126) - power(-150), power(-126) - power(-152), power(-14) - power(-25)]);
    magnitudes.extend(numbers.into_iter().map(|number| format.encode(number)));
    let mut values = Vec::new();
    for value in magnitudes.into_iter().flat_map(|magnitude| [magnitude, magnitude | format.sign()])
    {
        if !values.contains(&value) {
            values.push(value);
        }
    }
    values
}

/// Rows of one value of each type: every combination of the first edges, then edges and noise.
pub(crate) fn rows(types: &[Type], count: usize) -> Vec<Vec<u64>> {
    let edges: Vec<_> = types.iter().map(|&ty| of(ty)).collect();
    let combinations =
        |depth: usize| edges.iter().map(|edges| edges.len().min(depth)).product::<usize>();
    let depth =
        (1..=256).take_while(|&depth| combinations(depth) <= count * 3 / 4).last().unwrap_or(1);
    let mut noise = Noise(2);
    let row = |index: usize| {
        let mut digits = index;
        let mut value = |(edges, &ty): (&Vec<u64>, &Type)| {
            let base = edges.len().min(depth);
            let digit = digits % base;
            digits /= base;
            match index.checked_sub(combinations(depth)) {
                None => edges[digit],
                Some(_) if noise.next().is_multiple_of(4) => {
                    edges[noise.next() as usize % edges.len()]
                }
                Some(_) => noise.value(ty),
            }
        };
        edges.iter().zip(types).map(&mut value).collect()
    };
    (0..count).map(row).collect()
}
