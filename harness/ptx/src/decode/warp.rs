//! Shuffles, votes, matches and reductions.

use super::Statement;
use super::builder::{Builder, Value};
use crate::code::{Collective, Exchange, Members, Op, Spread};
use crate::lanes::{self, Row, each, vectorised};
use crate::syntax::lexer::Parsed;
use crate::syntax::statement::Operand;
use crate::syntax::types::Type;

impl<'a> Builder<'a> {
    pub(super) fn warp(&mut self, s: &Statement<'a>) -> Parsed<()> {
        let (ty, named) = (s.ty(), s.has("sync"));
        let (types, spread, exchange): (&[Type], _, Exchange) = match s.name() {
            "activemask" => {
                let mask = self.fresh(false, true);
                self.emit(Op::ActiveMask, &[mask], &[]);
                return self.write(s.operand(0)?, mask, ty);
            }
            "bar" => {
                let mask = self.read(s.operand(0)?, Type::B32)?;
                self.collective(s, Members::Named, Spread::Bits, Box::new(|_, _, _| 0), &[mask], 0);
                return Ok(());
            }
            "shfl" => {
                let mode = s.which(&["up", "down", "bfly", "idx"]).unwrap_or(0);
                let exchange = move |inputs: &[Row], active, outputs: &mut [Row]| {
                    shuffle(mode, inputs, active, outputs)
                };
                (&[Type::B32; 3], Spread::Bits, Box::new(exchange))
            }
            "elect" => {
                let lowest = |_: &[Row], lane, members| {
                    let leader = lanes::first(members);
                    [leader as u32, (lane == leader).into()]
                };
                (&[], Spread::Bits, per_lane(lowest))
            }
            "vote" if s.has("uni") => (&[Type::Pred], Spread::Everything, vote(s)),
            "vote" => (&[Type::Pred], Spread::Bits, vote(s)),
            "match" => (&[ty], Spread::Everything, matching(s.has("all"))),
            _ => (&[ty], Spread::Everything, reduction(s)),
        };
        let mut inputs = Vec::new();
        for (index, &ty) in types.iter().chain(named.then_some(&Type::B32)).enumerate() {
            inputs.push(self.read(s.operand(1 + index)?, ty)?);
        }
        if !named {
            inputs.push(self.word(lanes::ALL));
        }
        let members = if named { Members::Named } else { Members::Active };
        let results = self.collective(s, members, spread, exchange, &inputs, 2);
        match *s.operand(0)? {
            Operand::Pair(value, predicate) => {
                self.write(&Operand::Name(value, 0), results[0], Type::B32)?;
                self.write(&Operand::Name(predicate, 0), results[1], Type::Pred)
            }
            ref value => self.write(value, results[0], Type::B32),
        }
    }

    /// Emits a collective whose last input is the mask of its members.
    pub(super) fn collective(
        &mut self,
        s: &Statement<'a>,
        members: Members,
        spread: Spread,
        exchange: Exchange,
        inputs: &[Value],
        results: u32,
    ) -> Vec<Value> {
        let results = self.temporaries(results);
        let collective = Collective { opcode: &s.form.opcode, members, spread, exchange };
        self.emit(Op::Collective(Box::new(collective)), &results, inputs);
        results
    }
}

vectorised! {
    fn shuffle(mode: usize, inputs: &[Row], active: u32, outputs: &mut [Row]) -> u32 {
        let ([values, distances, limits, masks], [results, found]) = (inputs, outputs) else {
            unreachable!("a shuffle has four inputs and two outputs")
        };
        let (mut sources, mut undefined) = ([0; 32], 0);
        for index in 0..32 {
            let (lane, by) = (index as i32, distances[index] as i32 & 31);
            let (clamp, segment) = (limits[index] as i32 & 31, limits[index] as i32 >> 8 & 31);
            let limit = lane & segment | clamp & !segment;
            let source = match mode {
                0 => lane.wrapping_sub(by),
                1 => lane.wrapping_add(by),
                2 => lane ^ by,
                _ => lane & segment | by & !segment,
            };
            let valid = if mode == 0 { source >= limit } else { source <= limit };
            sources[index] = (if valid { source } else { lane }) as u32 % 32;
            found[index] = valid.into();
            undefined |= (!(active & masks[index]) >> sources[index] & 1) << index;
        }
        for lane in 0..32 {
            results[lane] = values[sources[lane] as usize % 32];
        }
        undefined
    }
}

/// Gives each lane the two results of `function` of the inputs, the lane and its members.
fn per_lane(function: impl Fn(&[Row], usize, u32) -> [u32; 2] + Send + Sync + 'static) -> Exchange {
    Box::new(move |inputs, active, outputs| {
        let (masks, values) = inputs.split_last().expect("the last input is the mask");
        for lane in each(active) {
            [outputs[0][lane], outputs[1][lane]] = function(values, lane, masks[lane] & active);
        }
        0
    })
}

fn vote(s: &Statement<'_>) -> Exchange {
    let result: fn(u32, u32) -> u32 = match s.which(&["all", "any", "uni"]) {
        Some(0) => |ayes, members| (ayes == members).into(),
        Some(1) => |ayes, _| (ayes != 0).into(),
        Some(_) => |ayes, members| (ayes == 0 || ayes == members).into(),
        None => |ayes, _| ayes,
    };
    Box::new(move |inputs, active, outputs| {
        let ayes = lanes::nonzero(&inputs[0]) & active;
        outputs[0] = inputs[1].map(|mask| result(ayes & mask, active & mask));
        0
    })
}

fn matching(all: bool) -> Exchange {
    per_lane(move |rows, lane, members| {
        let same = rows.iter().fold(members, |same, row| same & lanes::equal(row, row[lane]));
        if all && same != members { [0, 0] } else { [same, 1] }
    })
}

fn reduction(s: &Statement<'_>) -> Exchange {
    let signed = s.ty().is_signed();
    let combine: fn(u32, u32) -> u32 = match s.which(&["add", "min", "max", "and", "or"]) {
        Some(0) => u32::wrapping_add,
        Some(1) if signed => |a, b| (a as i32).min(b as i32) as u32,
        Some(2) if signed => |a, b| (a as i32).max(b as i32) as u32,
        Some(1) => u32::min,
        Some(2) => u32::max,
        Some(3) => |a, b| a & b,
        Some(_) => |a, b| a | b,
        None => |a, b| a ^ b,
    };
    per_lane(move |rows, _, members| {
        [each(members).map(|lane| rows[0][lane]).reduce(combine).unwrap_or(0), 0]
    })
}
