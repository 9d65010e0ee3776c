//! The tensor core instructions that a single warp runs.

use super::Statement;
use super::builder::{Builder, Value};
use super::product::{Layout, Product};
use crate::code::{Access, Exchange, Members, Op, Spread};
use crate::lanes::{ALL, Row};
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

    pub(super) fn whole_warp(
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
        let shape @ [m, n, k] = s.form.shape().ok_or("no shape")?;
        let layouts = [
            Layout::left(s.types[1], m, k),
            Layout::right(s.types[2], k),
            Layout::sum(s.types[3], m, n),
            Layout::sum(s.types[0], m, n),
        ];
        self.product_of_registers(s, Product::new(shape, layouts, s.has("satfinite")))
    }

    /// The operands are the registers of D, A, B and C.
    pub(super) fn product_of_registers(
        &mut self,
        s: &Statement<'a>,
        product: Product,
    ) -> Parsed<()> {
        let mut inputs = Vec::new();
        for (index, layout) in product.layouts[..3].iter().enumerate() {
            inputs.extend(self.read_fragment(s, 1 + index, layout)?);
        }
        inputs.push(self.word(1));
        self.product(s, product, &inputs)
    }

    /// Writes the first operand.
    pub(super) fn product(
        &mut self,
        s: &Statement<'a>,
        product: Product,
        inputs: &[Value],
    ) -> Parsed<()> {
        let (words, (count, ty)) = (product.layouts[3].words(), product.layouts[3].registers());
        let exchange =
            Box::new(move |inputs: &[Row], _, outputs: &mut [Row]| product.run(inputs, outputs));
        let words = self.whole_warp(s, Spread::Sums, exchange, inputs, words as u32);
        self.write_vector(s.vector(0, count)?, &words, ty)
    }

    pub(super) fn read_fragment(
        &mut self,
        s: &Statement<'a>,
        operand: usize,
        layout: &Layout,
    ) -> Parsed<Vec<Value>> {
        let (count, ty) = layout.registers();
        self.read_vector(s.vector(operand, count)?, ty)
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
