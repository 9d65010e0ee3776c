//! The product of matrices that are spread over the lanes of a warp.

use std::sync::LazyLock;

use crate::lanes::{Row, vectorised};
use crate::rounding::{self, Format, Mode, canonical};
use crate::syntax::types::Type;

/// Stands for an element that is no part of the matrix, or that is held elsewhere too.
const IGNORED: u16 = u16::MAX;

/// Which elements of a matrix each lane holds.
pub(super) struct Layout {
    ty: Type,
    /// For the first element of every lane, and then for the second, its index by rows.
    places: Vec<[u16; 32]>,
}

impl Layout {
    /// `place` takes a lane and the position among its elements, and gives the row and the column.
    pub(super) fn new(
        ty: Type,
        positions: usize,
        columns: usize,
        place: impl Fn(usize, usize) -> Option<(usize, usize)>,
    ) -> Self {
        let index = |(row, column)| (row * columns + column) as u16;
        let of_lanes = |at| std::array::from_fn(|lane| place(lane, at).map_or(IGNORED, index));
        Self { ty, places: (0..positions).map(of_lanes).collect() }
    }

    /// A of `mma`. Four lanes hold a run of a row, each a word of it.
    pub(super) fn left(ty: Type, m: usize, k: usize) -> Self {
        let each = 32usize.div_ceil(ty.bits() as usize);
        Self::new(ty, m * k / 32, k, |lane, at| {
            let (run, half) = (at / each / (m / 8), at / each % (m / 8));
            Some((8 * half + lane / 4, (4 * run + lane % 4) * each + at % each))
        })
    }

    /// B of `mma`, which has 8 columns.
    pub(super) fn right(ty: Type, k: usize) -> Self {
        let each = 32usize.div_ceil(ty.bits() as usize);
        Self::new(ty, k / 4, 8, |lane, at| {
            Some(((4 * (at / each) + lane % 4) * each + at % each, lane / 4))
        })
    }

    /// C or D of `mma` and `wgmma`. Four lanes hold 8 columns of a row.
    pub(super) fn sum(ty: Type, m: usize, n: usize) -> Self {
        Self::new(ty, m * n / 32, n, |lane, at| {
            let (run, half) = (at / 2 / (m / 8), at / 2 % (m / 8));
            Some((8 * half + lane / 4, 8 * run + lane % 4 * 2 + at % 2))
        })
    }

    pub(super) fn words(&self) -> usize {
        self.places.len() * self.ty.bits() as usize / 32
    }

    /// The number and the type of the registers that hold it.
    pub(super) fn registers(&self) -> (u32, Type) {
        let words = self.words() as u32;
        if self.ty.is_wide() { (words / 2, Type::F64) } else { (words, Type::B32) }
    }

    fn unpack(&self, rows: &[Row], matrix: &mut [f64]) {
        static BYTES: LazyLock<[[f64; 256]; 2]> = LazyLock::new(|| {
            [Type::E4m3, Type::E5m2]
                .map(|ty| std::array::from_fn(|bits| Format::of(ty).value(bits as u64)))
        });
        let ty = self.ty;
        for (at, places) in self.places.iter().enumerate() {
            let start = at * ty.bits() as usize;
            let bits = rows[start / 32].map(|word| word >> (start % 32));
            let values: [f64; 32] = match ty {
                Type::F16 => bits.map(|bits| rounding::from_f16(bits).into()),
                Type::Bf16 => bits.map(|bits| f32::from_bits(bits << 16).into()),
                Type::Tf32 => bits.map(|bits| f32::from_bits(bits & !0x1fff).into()),
                Type::F32 => bits.map(|bits| f32::from_bits(bits).into()),
                Type::E4m3 | Type::E5m2 => {
                    let table = &BYTES[usize::from(ty == Type::E5m2)];
                    bits.map(|bits| table[bits as usize % 256])
                }
                Type::F64 => std::array::from_fn(|lane| {
                    f64::from_bits(u64::from(rows[2 * at + 1][lane]) << 32 | u64::from(bits[lane]))
                }),
                _ => bits.map(|bits| ty.integer(bits.into()) as i64 as f64),
            };
            for (&place, value) in places.iter().zip(values) {
                if let Some(element) = matrix.get_mut(usize::from(place)) {
                    *element = value;
                }
            }
        }
    }

    fn pack(&self, matrix: &[f64], saturates: bool, rows: &mut [Row]) {
        rows.fill([0; 32]);
        for (at, places) in self.places.iter().enumerate() {
            let values = places.map(|place| matrix[usize::from(place)]);
            match self.ty {
                Type::F64 => {
                    rows[2 * at] = values.map(|value| value.to_bits() as u32);
                    rows[2 * at + 1] = values.map(|value| (value.to_bits() >> 32) as u32);
                }
                Type::F32 => rows[at] = values.map(|value| canonical(value as f32).to_bits()),
                Type::S32 if saturates => rows[at] = values.map(|value| value as i32 as u32),
                Type::S32 => rows[at] = values.map(|value| value as i64 as u32),
                half => {
                    for (word, value) in rows[at / 2].iter_mut().zip(values) {
                        *word |= (Format::of(half).convert(value, Mode::Nearest) as u32)
                            << (16 * (at % 2));
                    }
                }
            }
        }
    }
}

/// `D = A * B + C`.
pub(super) struct Product {
    /// The rows of A, the columns of B, and the terms of each sum.
    shape: [usize; 3],
    /// Of A, B, C and D.
    pub(super) layouts: [Layout; 4],
    saturates: bool,
    /// Whether it is `C - A * B`.
    pub(super) negates: bool,
}

impl Product {
    pub(super) fn new(shape: [usize; 3], layouts: [Layout; 4], saturates: bool) -> Self {
        Self { shape, layouts, saturates, negates: false }
    }

    /// The inputs are A, B, C, and whether to add C.
    ///
    /// Sums in `f64` and rounds once. PTX leaves the order and the rounding of the sum open.
    pub(super) fn run(&self, inputs: &[Row], outputs: &mut [Row]) -> u32 {
        let ([m, n, k], [a, b, c, d]) = (self.shape, &self.layouts);
        let mut room = vec![0.0; m * k + k * n + m * n];
        let (left, rest) = room.split_at_mut(m * k);
        let (right, sums) = rest.split_at_mut(k * n);
        a.unpack(inputs, left);
        b.unpack(&inputs[a.words()..], right);
        let rest = &inputs[a.words() + b.words()..];
        if rest[c.words()][0] != 0 {
            c.unpack(rest, sums);
        }
        if self.negates {
            left.iter_mut().for_each(|factor| *factor = -*factor);
        }
        accumulate(sums, left, right, n, k);
        d.pack(sums, self.saturates, outputs);
        0
    }
}

vectorised! {
    /// Takes four rows and eight columns at a time, which stay in the processor's registers.
    fn accumulate(sums: &mut [f64], left: &[f64], right: &[f64], n: usize, k: usize) {
        let (right, n) = (right.as_chunks::<8>().0, n / 8);
        for (sums, left) in sums.as_chunks_mut::<8>().0.chunks_mut(4 * n).zip(left.chunks(4 * k)) {
            for columns in 0..n {
                let mut tile = [0, 1, 2, 3].map(|row| sums[row * n + columns]);
                for step in 0..k {
                    let terms = right[step * n + columns];
                    for row in 0..4 {
                        let factor = left[row * k + step];
                        for column in 0..8 {
                            tile[row][column] = factor.mul_add(terms[column], tile[row][column]);
                        }
                    }
                }
                (0..4).for_each(|row| sums[row * n + columns] = tile[row]);
            }
        }
    }
}
