//! `wmma`. PTX leaves open which lane holds which element, but kernels rely on it all the same.

use std::collections::HashMap;

use super::Statement;
use super::builder::{Builder, Value};
use super::product::{Layout, Product};
use crate::code::{Access, Constant, Op, Spread};
use crate::lanes::binary;
use crate::syntax::lexer::Parsed;
use crate::syntax::types::Type;

/// One of the matrices of a product, as a warp holds it.
struct Fragment {
    ty: Type,
    /// Its rows and columns.
    size: [usize; 2],
    /// What each bit of a lane's number, and then of a position, adds to the row and the column.
    steps: Vec<[usize; 2]>,
}

impl Fragment {
    fn of(matrix: &str, shape: [usize; 3], ty: Type) -> Parsed<Self> {
        let [m, n, k] = shape;
        let (matrix, size) = match matrix {
            "a" => ("a", [m, k]),
            "b" => ("b", [k, n]),
            _ => ("c", [m, n]),
        };
        let shape = format!("m{m}n{n}k{k}");
        let rows =
            include_str!("fragments.txt").lines().map(|row| row.split_whitespace().collect());
        let is_wanted = |row: &Vec<&str>| {
            row.starts_with(&[matrix, &shape]) && row[2].split(',').any(|name| name == ty.name())
        };
        let row = rows.into_iter().find(is_wanted).ok_or("an unknown fragment")?;
        let step = |word: &&str| match *word.as_bytes() {
            [b'r', digit] => [1 << (digit - b'0'), 0],
            [b'c', digit] => [0, 1 << (digit - b'0')],
            _ => [0, 0],
        };
        Ok(Self { ty, size, steps: row[3..].iter().map(step).collect() })
    }

    fn positions(&self) -> usize {
        1 << (self.steps.len() - 5)
    }

    /// The row and the column of an element.
    fn place(&self, lane: usize, position: usize) -> [usize; 2] {
        let taken =
            self.steps.iter().enumerate().filter(|(bit, _)| (32 * position + lane) >> bit & 1 == 1);
        taken.fold([0, 0], |sum, (_, step)| [sum[0] + step[0], sum[1] + step[1]])
    }

    fn layout(&self) -> Layout {
        let distinct = self.size[0] * self.size[1] / 32;
        Layout::new(self.ty, self.positions(), self.size[1], |lane, position| {
            (position < distinct).then(|| self.place(lane, position).into())
        })
    }
}

impl<'a> Builder<'a> {
    pub(super) fn wmma(&mut self, s: &Statement<'a>) -> Parsed<()> {
        let shape = s.form.shape().ok_or("no shape")?;
        if s.has("mma") {
            let factor = if s.types.len() == 2 { Type::F16 } else { s.types[1] };
            let layout = |matrix, ty| Fragment::of(matrix, shape, ty).map(|it| it.layout());
            let layouts = [
                layout("a", factor)?,
                layout("b", factor)?,
                layout("c", s.ty())?,
                layout("d", s.types[0])?,
            ];
            return self.product_of_registers(s, Product::new(shape, layouts, s.has("satfinite")));
        }
        let matrices = ["a", "b", "c", "d"];
        let fragment = Fragment::of(matrices[s.which(&matrices).unwrap_or(0)], shape, s.ty())?;
        let layout = fragment.layout();
        // Its lanes meet before and after, so that none needs a `__syncwarp` to see another's part.
        self.whole_warp(s, Spread::Bits, Box::new(|_, _, _| 0), &[], 0);
        let pieces = self.pieces(s, &fragment)?;
        let size = pieces[0].1.size;
        if s.has("store") {
            let words = self.read_fragment(s, 1, &layout)?;
            let ty = [Type::B16, Type::B32, Type::B64][size as usize / 4];
            for (index, (base, access)) in pieces.into_iter().enumerate() {
                let value = self.element(&words, index, ty);
                self.emit(Op::Store(access), &[], &[base, value]);
            }
            self.whole_warp(s, Spread::Bits, Box::new(|_, _, _| 0), &[], 0);
            return Ok(());
        }
        let mut values = Vec::new();
        for (base, access) in pieces {
            let value = self.fresh(size == 8, true);
            self.emit(Op::Load(access), &[value], &[base]);
            values.push(value);
        }
        let mut words = self.pack(&values, 8 * size);
        words = words.repeat(layout.words() / words.len());
        self.whole_warp(s, Spread::Bits, Box::new(|_, _, _| 0), &[], 0);
        let (count, ty) = layout.registers();
        self.write_vector(s.vector(0, count)?, &words, ty)
    }

    /// The accesses of each lane, for its elements in order. Neighbours within a word go together.
    fn pieces(&mut self, s: &Statement<'a>, fragment: &Fragment) -> Parsed<Vec<(Value, Access)>> {
        // The axis along which the stride is taken, and the contiguous one.
        let (major, minor) = if s.has("row") { (0, 1) } else { (1, 0) };
        let bytes = fragment.ty.bytes() as usize;
        let mut run = 1;
        while run * bytes < 4 && fragment.place(0, run)[minor] == run {
            run *= 2;
        }
        let (base, access) =
            self.address(s.operand(s.has("load").into())?, s.space(), (run * bytes) as u32)?;
        let stride = match s.operands.get(2) {
            Some(stride) => self.read(stride, Type::S32)?,
            None => self.word(fragment.size[minor] as u32),
        };
        let starts: [_; 32] =
            std::array::from_fn(|lane| fragment.place(lane, 0).map(|at| (at * bytes) as u64));
        let inputs = [base, self.constant(Constant::Lane), stride];
        let own = self.scalar(true, &inputs, move |[base, lane, stride, _]| {
            let start = starts[lane as usize];
            base.wrapping_add(start[major].wrapping_mul(stride as i32 as u64))
                .wrapping_add(start[minor])
        });
        let mut lines = HashMap::from([(0, own)]);
        let distinct = fragment.size[0] * fragment.size[1] / 32;
        let piece = |position| {
            let place = fragment.place(0, position).map(|at| (at * bytes) as u64);
            let further = move |own: u64, stride: i32| {
                own.wrapping_add(place[major].wrapping_mul(stride as u64))
            };
            let line = *lines
                .entry(place[major])
                .or_insert_with(|| self.apply(binary(further), &[own, stride]));
            (line, Access { offset: access.offset.wrapping_add(place[minor]), ..access })
        };
        Ok((0..distinct).step_by(run).map(piece).collect())
    }
}
