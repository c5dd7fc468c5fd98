//! What stands in for the types that a core lacks: 64-bit integers on both, fp64 on a SHAVE, and
//! fp16 on the LEON.
//!
//! Short sequences are scheduled with the code around them. Longer ones are routines, whose lengths
//! are assumed. docs/myriad/schedule.md lists both.

use corefield_myriad_ir::{Binary, Lane, Operation, Type, Unary};
use smallvec::smallvec;

use super::{Lowering, Part, Parts};
use crate::{
    code::{Class, Op},
    target::Kind,
};

/// The integer operations of each routine.
const LONG_DIVIDE: u32 = 200;
const LONG_CONVERT: u32 = 40;
const DOUBLE_ADD: u32 = 60;
const DOUBLE_MULTIPLY: u32 = 70;
const DOUBLE_DIVIDE: u32 = 250;
const DOUBLE_ROOT: u32 = 400;
const DOUBLE_COMPARE: u32 = 15;
const DOUBLE_CONVERT: u32 = 25;
const HALF_WIDEN: u32 = 12;
const HALF_NARROW: u32 = 20;

const HALF: Type = Type::scalar(Lane::F16);
const SINGLE: Type = Type::scalar(Lane::F32);

impl Lowering<'_> {
    fn routine(
        &mut self,
        name: &'static str,
        count: u32,
        flops: u32,
        all: &[Part],
        to: Type,
    ) -> Parts {
        let results = self.new_value(to);
        self.push(Op { flops, ..self.target.routine(name, count, self.line) }, all, &results);
        results
    }

    /// Arithmetic on 64-bit integers. `all` has the low and the high half of each operand.
    pub(super) fn long(&mut self, operation: &Operation, all: &[Part]) -> Parts {
        use Binary::*;
        let binary = match *operation {
            Operation::Binary(binary, ..) => binary,
            Operation::Compare(..) => {
                let compared = self.compare_long(all);
                return smallvec![self.as_number(compared)];
            }
            Operation::Unary(Unary::Abs, _) => {
                return smallvec![self.sequence("abs", 3, all), self.sequence("abs", 3, all)];
            }
            _ => {
                let [low, high] =
                    [0, 1].map(|at| self.native(operation, Type::I32, Type::I32, &all[at..]));
                return smallvec![self.sequence("count", 2, &[low, high]), Part::number(0)];
            }
        };
        let (lows, highs) = ([all[0], all[2]], [all[1], all[3]]);
        match binary {
            And | Or | Xor => {
                [lows, highs].iter().map(|pair| self.binary(binary, Type::I32, pair)).collect()
            }
            Add | Sub => {
                let low = self.binary(binary, Type::I32, &lows);
                smallvec![low, self.integer("carry", &[low, all[1], all[3]])]
            }
            Mul => {
                let multiply = |pair: [Part; 2]| self.binary(Mul, Type::I32, &pair);
                let [low, carried, first, second] =
                    [lows, lows, [all[0], all[3]], [all[1], all[2]]].map(multiply);
                let crossed = self.integer("add", &[first, second]);
                smallvec![low, self.integer("add", &[carried, crossed])]
            }
            Shl | Shr | ShrUnsigned => {
                let count = if matches!(all[2], Part::Bits(..)) { 2 } else { 5 };
                smallvec![
                    self.sequence("shift", count, &all[..3]),
                    self.sequence("shift", count, &all[..3])
                ]
            }
            Min | Max | MinUnsigned | MaxUnsigned => {
                let compared = self.compare_long(all);
                let pick = |[a, b]: [Part; 2]| {
                    self.emit("select", Kind::Move, Type::I32, &[compared, a, b])
                };
                [lows, highs].map(pick).into()
            }
            MulHigh | MulHighUnsigned => {
                self.routine("mulhigh64", LONG_CONVERT, 0, all, Type::scalar(Lane::I64))
            }
            Div | DivUnsigned | Rem | RemUnsigned => {
                self.routine("div64", LONG_DIVIDE, 0, all, Type::scalar(Lane::I64))
            }
        }
    }

    fn compare_long(&mut self, all: &[Part]) -> Part {
        let low = self.integer("sub", &[all[0], all[2]]);
        let high = self.integer("carry", &[low, all[1], all[3]]);
        self.compare(Type::I32, &[high], Class::SCALAR)
    }

    /// Arithmetic on fp64 in a SHAVE's integer unit.
    pub(super) fn soft_double(&mut self, operation: &Operation, to: Type, all: &[Part]) -> Parts {
        let (name, count, flops) = match operation {
            Operation::Unary(Unary::Negate | Unary::Abs, _) => {
                return smallvec![all[0], self.integer("sign", &all[1..])];
            }
            Operation::Unary(..) => ("sqrt.f64", DOUBLE_ROOT, 1),
            Operation::Binary(Binary::Add | Binary::Sub, ..) => ("add.f64", DOUBLE_ADD, 1),
            Operation::Binary(Binary::Mul, ..) => ("mul.f64", DOUBLE_MULTIPLY, 1),
            Operation::Binary(Binary::Div, ..) => ("div.f64", DOUBLE_DIVIDE, 1),
            Operation::MulAdd(_) => ("mac.f64", DOUBLE_MULTIPLY + DOUBLE_ADD, 2),
            _ => ("compare.f64", DOUBLE_COMPARE, 0),
        };
        self.routine(name, count, flops, all, to)
    }

    /// Arithmetic on fp16 on the LEON, which widens the operands and narrows the result.
    pub(super) fn soft_half(&mut self, operation: &Operation, to: Type, all: &[Part]) -> Parts {
        if matches!(operation, Operation::Unary(Unary::Negate | Unary::Abs, _)) {
            return smallvec![self.integer("sign", all)];
        }
        let wide: Parts = all.iter().map(|&part| self.convert(HALF, SINGLE, &[part])[0]).collect();
        let result = self.native(operation, SINGLE, to, &wide);
        if to == HALF { self.convert(SINGLE, HALF, &[result]) } else { smallvec![result] }
    }

    /// A conversion of a number, between any two types.
    pub(super) fn convert(&mut self, from: Type, to: Type, all: &[Part]) -> Parts {
        let (is_leon, has) = (self.target.is_leon(), |lane| from.lane == lane || to.lane == lane);
        match (from.lane, to.lane) {
            _ if from == to => all.into(),
            (Lane::I64, Lane::I8 | Lane::I16 | Lane::I32) => smallvec![all[0]],
            (Lane::I8 | Lane::I16 | Lane::I32, Lane::I64) => {
                let low = self.convert_natively(from, Type::I32, all[0]);
                smallvec![low, self.integer("extend", &[low])]
            }
            _ if has(Lane::I64) => self.routine("convert64", LONG_CONVERT, 0, all, to),
            _ if has(Lane::F64) && !is_leon => {
                self.routine("convert.f64", DOUBLE_CONVERT, 0, all, to)
            }
            (Lane::F16, _) if is_leon => {
                let wide = self.routine("widen.f16", HALF_WIDEN, 0, all, SINGLE);
                self.convert(SINGLE, to, &wide)
            }
            (_, Lane::F16) if is_leon => {
                let wide = self.convert(from, SINGLE, all);
                self.routine("narrow.f16", HALF_NARROW, 0, &wide, to)
            }
            _ => smallvec![self.convert_natively(from, to, all[0])],
        }
    }
}
