//! The tensor core instructions that a single warp runs.

use super::Statement;
use super::builder::{Builder, Value};
use crate::code::{Access, Exchange, Members, Op, Spread};
use crate::lanes::{ALL, Row};
use crate::rounding::{self, Format, Mode, canonical};
use crate::syntax::lexer::Parsed;
use crate::syntax::types::Type;

impl<'a> Builder<'a> {
    pub(super) fn matrix(&mut self, s: &Statement<'a>) -> Parsed<()> {
        if s.name() == "mma" {
            return self.multiply(s);
        }
        let count = s.which(&["x1", "x2", "x4"]).map_or(1, |index| 1 << index);
        let transposed = s.has("trans");
        if s.name() == "movmatrix" {
            let fragment = self.read(s.operand(1)?, Type::B32)?;
            let exchange = rearrange(
                1,
                |_, row, column| in_fragment(0, row, column, true),
                |_, row, column| in_fragment(0, row, column, false),
            );
            let result = self.whole_warp(s, Spread::Bits, exchange, &[fragment], 1)[0];
            return self.write(s.operand(0)?, result, Type::B32);
        }
        // The first eight lanes for each matrix load or store one of its rows.
        let loads = s.name() == "ldmatrix";
        let (base, access) = self.address(s.operand(loads.into())?, s.space(), 16)?;
        let access = Access { lanes: ALL >> (32 - 8 * count), ..access };
        let fragments = s.vector((!loads).into(), count)?;
        let in_registers = move |matrix, row, column| in_fragment(matrix, row, column, transposed);
        let in_memory = |matrix, row, column| (column / 2, 8 * matrix + row, column % 2);
        if loads {
            let rows = self.temporaries(4);
            self.emit(Op::Load(access), &rows, &[base]);
            let exchange = rearrange(count as usize, in_memory, in_registers);
            let words = self.whole_warp(s, Spread::Bits, exchange, &rows, count);
            return self.write_vector(fragments, &words, Type::B32);
        }
        let words = self.read_vector(fragments, Type::B32)?;
        let exchange = rearrange(count as usize, in_registers, in_memory);
        let rows = self.whole_warp(s, Spread::Bits, exchange, &words, 4);
        self.emit(Op::Store(access), &[], &[&[base], &*rows].concat());
        Ok(())
    }

    fn whole_warp(
        &mut self,
        s: &Statement<'a>,
        spread: Spread,
        exchange: Exchange,
        inputs: &[Value],
        results: u32,
    ) -> Vec<Value> {
        let inputs = [inputs, &[self.word(ALL)]].concat();
        self.collective(s, Members::Warp, spread, exchange, &inputs, results)
    }

    fn multiply(&mut self, s: &Statement<'a>) -> Parsed<()> {
        let shapes = [(8, 4), (16, 4), (16, 8), (16, 16)];
        let (m, k) = shapes[s.which(&["m8n8k4", "m16n8k4", "m16n8k8", "m16n8k16"]).unwrap_or(0)];
        let product = Product { m, k, input: s.types[1], sum: s.types[0] };
        let register = |ty: Type| if ty.is_wide() { Type::F64 } else { Type::B32 };
        let registers =
            |ty: Type, elements: usize| elements as u32 * ty.bytes() / 32 / register(ty).bytes();
        let mut inputs = Vec::new();
        let operands = [(product.input, m * k), (product.input, 8 * k), (product.sum, 8 * m)];
        for (index, (ty, elements)) in operands.into_iter().enumerate() {
            inputs.extend(
                self.read_vector(s.vector(1 + index, registers(ty, elements))?, register(ty))?,
            );
        }
        let exchange =
            Box::new(move |inputs: &[Row], _, outputs: &mut [Row]| product.run(inputs, outputs));
        let words = m as u32 * product.sum.bytes() / 16;
        let words = self.whole_warp(s, Spread::Sums, exchange, &inputs, words);
        self.write_vector(
            s.vector(0, registers(product.sum, 8 * m))?,
            &words,
            register(product.sum),
        )
    }
}

/// The word, the lane and the half that hold an element of an 8 by 8 matrix.
type Position = (usize, usize, usize);

fn in_fragment(matrix: usize, row: usize, column: usize, transposed: bool) -> Position {
    let (row, column) = if transposed { (column, row) } else { (row, column) };
    (matrix, 4 * row + column / 2, column % 2)
}

/// Moves each 16-bit element of some matrices.
fn rearrange(
    matrices: usize,
    from: impl Fn(usize, usize, usize) -> Position,
    to: impl Fn(usize, usize, usize) -> Position,
) -> Exchange {
    let element = |index| (index / 64, index / 8 % 8, index % 8);
    let moves = (0..64 * matrices).map(element).map(|(m, r, c)| (from(m, r, c), to(m, r, c)));
    let moves: Vec<_> = moves.collect();
    Box::new(move |inputs, _, outputs| {
        outputs.fill([0; 32]);
        for &((word, lane, half), to) in &moves {
            outputs[to.0][to.1] |= (inputs[word][lane] >> (16 * half) & 0xffff) << (16 * to.2);
        }
        0
    })
}

/// `D = A * B + C`, where A has `m` rows and `k` columns, and B has 8 columns.
#[derive(Clone, Copy)]
struct Product {
    m: usize,
    k: usize,
    input: Type,
    sum: Type,
}

impl Product {
    /// Sums in `f64` and rounds once. PTX leaves the order and the rounding of the sum open.
    fn run(self, inputs: &[Row], outputs: &mut [Row]) -> u32 {
        let Self { m, k, input, sum } = self;
        let words = |elements: usize| elements * input.bytes() as usize / 128;
        let (a, rest) = inputs.split_at(words(m * k));
        let (b, c) = rest.split_at(words(8 * k));
        // Four lanes hold a run of columns of A or rows of B, each one or two of them.
        let each = if input.bytes() == 2 { 2 } else { 1 };
        let (mut left, mut right) = ([[0.0; 16]; 16], [[0.0; 8]; 16]);
        for step in 0..k {
            let (run, lane, half) = (step / (4 * each), step / each % 4, step % each);
            for (row, values) in left.iter_mut().enumerate().take(m) {
                let index = (run * m / 8 + row / 8) * each + half;
                values[step] = element(a, input, 4 * (row % 8) + lane, index);
            }
            for (column, value) in right[step].iter_mut().enumerate() {
                *value = element(b, input, 4 * column + lane, run * each + half);
            }
        }
        outputs.fill([0; 32]);
        for (row, factors) in left.iter().enumerate().take(m) {
            let place = |column: usize| (4 * (row % 8) + column / 2, row / 8 * 2 + column % 2);
            let mut sums: [f64; 8] =
                std::array::from_fn(|column| element(c, sum, place(column).0, place(column).1));
            accumulate(&mut sums, &factors[..k], &right);
            for (column, value) in sums.into_iter().enumerate() {
                let (lane, index) = place(column);
                match sum {
                    Type::F64 => {
                        outputs[2 * index][lane] = value.to_bits() as u32;
                        outputs[2 * index + 1][lane] = (value.to_bits() >> 32) as u32;
                    }
                    Type::F32 => outputs[index][lane] = canonical(value as f32).to_bits(),
                    _ => {
                        let bits = Format::of(sum).convert(value, Mode::Nearest) as u32;
                        outputs[index / 2][lane] |= bits << (16 * (index % 2));
                    }
                }
            }
        }
        0
    }
}

crate::lanes::vectorised! {
    fn accumulate(sums: &mut [f64; 8], factors: &[f64], rows: &[[f64; 8]]) {
        for (factor, row) in factors.iter().zip(rows) {
            for column in 0..8 {
                sums[column] = factor.mul_add(row[column], sums[column]);
            }
        }
    }
}

/// The element at `index` of those that a lane holds.
#[inline]
fn element(rows: &[Row], ty: Type, lane: usize, index: usize) -> f64 {
    let half = || rows[index / 2][lane] >> (16 * (index % 2));
    match ty {
        Type::F16 => rounding::from_f16(half()).into(),
        Type::Bf16 => f32::from_bits(half() << 16).into(),
        Type::Tf32 => f32::from_bits(rows[index][lane] & !0x1fff).into(),
        Type::F32 => f32::from_bits(rows[index][lane]).into(),
        _ => f64::from_bits(
            u64::from(rows[2 * index][lane]) | u64::from(rows[2 * index + 1][lane]) << 32,
        ),
    }
}
